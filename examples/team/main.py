"""Runs a team of agents through toolcrib, and prints its trace and the bytes that were kept out of context."""

import argparse
import asyncio
import os
import secrets
import shutil
import tempfile
from pathlib import Path

import langsmith
from langchain_core.language_models import BaseChatModel

import stack
import team
from report import Report, Transcript, records
from scripted import ScriptedModel

QUESTION = "What was the revenue of each region in quarter 3?"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="a real model, as LangChain's PROVIDER:NAME (default: a script)")
    parser.add_argument("--toolcrib", default="toolcrib", help="the gateway's binary (default: the one on the PATH)")
    options = parser.parse_args()
    toolcrib = shutil.which(options.toolcrib) or parser.error(f"cannot find {options.toolcrib}; give --toolcrib")
    print(asyncio.run(run(options.model or ScriptedModel(), toolcrib)))


async def run(model: str | BaseChatModel, toolcrib: str) -> Report:
    # Whatever the environment says, nothing goes to LangSmith, and the gateway is not reached through a proxy.
    langsmith.configure(enabled=False)
    os.environ["no_proxy"] = f"127.0.0.1,{os.environ.get('no_proxy') or os.environ.get('NO_PROXY', '')}"

    trace_id, transcript = secrets.token_hex(16), Transcript()
    keys = {worker.name: secrets.token_urlsafe() for worker in team.WORKERS}
    with tempfile.TemporaryDirectory() as folder:
        run_dir = Path(folder)
        # DeepAgents lets a model write files, so it gets a copy.
        skills = shutil.copytree(stack.HERE / "skills", run_dir / "skills")
        with stack.running(toolcrib, run_dir, keys) as url:
            tools = {each.name: await team.tools_of(each, url, keys[each.name], trace_id) for each in team.WORKERS}
            state = await team.orchestrator(model, tools, skills).ainvoke(
                {"messages": [QUESTION]}, {"callbacks": [transcript], "recursion_limit": 50}
            )
        return Report(
            answer=state["messages"][-1].text,
            trace_id=trace_id,
            tools={name: [tool.name for tool in listed] for name, listed in tools.items()},
            context=transcript.text(),
            audit=[line for line in records(run_dir, "audit") if line["event"] == "request"],
            shop=records(run_dir, "shop"),
            analyst=records(run_dir, "analyst"),
        )


if __name__ == "__main__":
    main()
