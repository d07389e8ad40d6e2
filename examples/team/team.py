"""A DeepAgents orchestrator and two workers that share one toolcrib."""

import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from deepagents import SubAgent, create_deep_agent
from deepagents.backends import FilesystemBackend
from fastmcp.client.transports import StreamableHttpTransport
from langchain.agents.middleware import AgentMiddleware, ToolCallRequest
from langchain_core._api import suppress_langchain_beta_warning
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import ToolMessage
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool
from langgraph.types import Command

with suppress_langchain_beta_warning():
    from langchain.mcp import MCPAdapter


@dataclass(frozen=True)
class Worker:
    name: str
    skill: str
    description: str


WORKERS = [
    Worker("collector", "collect-orders", "Exports a quarter's orders, and answers with their URI."),
    Worker("reporter", "analyse-orders", "Has orders analysed. Give it their URI."),
]


async def tools_of(worker: Worker, url: str, key: str, trace_id: str) -> list[BaseTool]:
    """The skill in the URL decides which tools the worker sees."""
    headers = {"Authorization": f"Bearer {key}", "traceparent": f"00-{trace_id}-{secrets.token_hex(8)}-01"}
    return await MCPAdapter(StreamableHttpTransport(f"{url}?skills={worker.skill}", headers)).list_tools()


def orchestrator(model: str | BaseChatModel, tools: dict[str, list[BaseTool]], skills: Path) -> Runnable[Any, Any]:
    """`tools` and the folders in `skills` go by the workers' names."""
    workers = [
        SubAgent(
            name=worker.name,
            description=worker.description,
            system_prompt="Read your skill, and follow it.",
            tools=tools[worker.name],
            skills=[f"/{worker.name}/"],
            middleware=[WithoutResultLinks()],
        )
        for worker in WORKERS
    ]
    return create_deep_agent(
        model,
        system_prompt="Have the collector get the data and the reporter analyse it. Hand data on only by its URI.",
        subagents=workers,
        backend=FilesystemBackend(skills),
    )


class WithoutResultLinks(AgentMiddleware):
    """LangChain makes a `resource_link` a file for the model's provider to fetch, which it cannot. The note that
    comes with the link holds the same URI."""

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolMessage | Command[Any]]]
    ) -> ToolMessage | Command[Any]:
        result = await handler(request)
        if isinstance(result, ToolMessage) and isinstance(result.content, list):
            result.content = [
                block
                for block in result.content
                if isinstance(block, str) or not str(block.get("url")).startswith("toolcrib://")
            ]
        return result
