"""Measures a run from four records: the models' messages, the audit log, and what each service noted."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from langchain_core.outputs import LLMResult


class Transcript(BaseCallbackHandler):
    """Every message that any model of the team reads or writes."""

    def __init__(self) -> None:
        self.messages: list[BaseMessage] = []

    def on_chat_model_start(self, serialized: dict[str, Any], messages: list[list[BaseMessage]], **_: object) -> None:
        self.messages += [message for prompt in messages for message in prompt]

    def on_llm_end(self, response: LLMResult, **_: object) -> None:
        self.messages += [
            reply.message for batch in response.generations for reply in batch if hasattr(reply, "message")
        ]

    def text(self) -> str:
        return "".join(f"{message.text}{getattr(message, 'tool_calls', '')}" for message in self.messages)


@dataclass(frozen=True)
class Report:
    answer: str
    trace_id: str
    tools: dict[str, list[str]]
    context: str
    audit: list[dict[str, Any]]
    shop: list[dict[str, Any]]
    analyst: list[dict[str, Any]]

    def exported_bytes(self) -> int:
        return sum(len(call["data"].encode()) for call in self.shop)

    def bytes_in_context(self) -> int:
        """A row counts whole if its first field is anywhere in the context."""
        rows = [row for call in self.shop for row in call["data"].splitlines(keepends=True)]
        return sum(len(row.encode()) for row in rows if row.split(",")[0] in self.context)

    def __str__(self) -> str:
        exported, seen = self.exported_bytes(), self.bytes_in_context()
        return "\n".join(
            [
                *(f"The {name} sees {', '.join(tools)}" for name, tools in self.tools.items()),
                f"\nAnswer: {self.answer}\n",
                f"{self.trace_id}  sent by the workers",
                *(
                    f"{line['trace_id']}  audit log: {line['caller']} {line.get('name')} {line['outcome']}"
                    for line in self.audit
                ),
                *(f"{call['trace_id']}  reached the MCP server" for call in self.shop),
                *(f"{call['trace_id']}  reached the A2A agent" for call in self.analyst),
                f"\n{exported:>9,} bytes left the MCP server",
                f"{sum(len(call['data'].encode()) for call in self.analyst):>9,} bytes reached the A2A agent",
                f"{seen:>9,} bytes of them were in a model's context",
                f"{exported - seen:>9,} bytes were kept out of context",
            ]
        )


def records(run_dir: Path, name: str) -> list[dict[str, Any]]:
    """Empty for a service that the models never called."""
    file = run_dir / f"{name}.jsonl"
    return [json.loads(line) for line in file.read_text("utf-8").splitlines()] if file.exists() else []
