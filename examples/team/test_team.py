"""Runs the example once with its scripted model. TOOLCRIB_BIN names the gateway's binary."""

import asyncio
import os
import select
import socket
import unittest

from langchain_core.tracers.langchain import wait_for_all_tracers

from main import run
from report import Report
from scripted import ScriptedModel


class TeamTest(unittest.TestCase):
    report: Report
    outside: socket.socket

    @classmethod
    def setUpClass(cls) -> None:
        cls.outside = cls.enterClassContext(socket.create_server(("127.0.0.1", 0)))
        outside = f"http://127.0.0.1:{cls.outside.getsockname()[1]}"
        os.environ.update(LANGSMITH_TRACING="true", LANGSMITH_API_KEY="unused", LANGSMITH_ENDPOINT=outside)
        os.environ.update(http_proxy=outside, https_proxy=outside, no_proxy="", NO_PROXY="")
        cls.report = asyncio.run(asyncio.wait_for(run(ScriptedModel(), os.environ["TOOLCRIB_BIN"]), 120))
        print(cls.report)

    def test_each_worker_sees_only_the_tools_of_its_skill(self) -> None:
        self.assertEqual(
            self.report.tools,
            {"collector": ["shop__export_orders", "read_result"], "reporter": ["analyst__send", "read_result"]},
        )

    def test_the_answer_is_computed_from_the_whole_export(self) -> None:
        [exported], [analysed] = self.report.shop, self.report.analyst
        self.assertTrue(exported["data"] == analysed["data"])
        rows = [row.split(",") for row in exported["data"].splitlines()[1:]]
        self.assertEqual({row[1] for row in rows}, {"7", "8", "9"})
        for region in ["east", "north", "south", "west"]:
            cents = sum(int(row[4]) * int(row[5]) for row in rows if row[2] == region)
            self.assertIn(f"{region} ${cents // 100:,}.{cents % 100:02}", self.report.answer)

    def test_one_trace_id_covers_it_all(self) -> None:
        self.assertEqual(
            [(line["caller"], line["name"], line["outcome"]) for line in self.report.audit],
            [("key:collector", "shop__export_orders", "ok"), ("key:reporter", "analyst__send", "ok")],
        )
        seen = [record["trace_id"] for record in self.report.audit + self.report.shop + self.report.analyst]
        self.assertEqual(seen, [self.report.trace_id] * 4)

    def test_only_the_preview_is_in_context(self) -> None:
        self.assertGreater(self.report.exported_bytes(), 100_000)
        self.assertIn(self.report.bytes_in_context(), range(1500, 2200))

    def test_nothing_goes_to_langsmith_or_through_a_proxy(self) -> None:
        wait_for_all_tracers()
        self.assertEqual(select.select([self.outside], [], [], 0)[0], [])
