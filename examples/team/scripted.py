"""A stand-in for a model. It knows only its messages and its tools, as a real one does."""

import re
import uuid
from collections.abc import Sequence
from typing import Any, Self

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult

URI = r"toolcrib://results/[\w-]+"


class ScriptedModel(BaseChatModel):
    tools: list[str] = []

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Sequence[Any], **_options: object) -> Self:
        return self.model_copy(update={"tools": [tool.name for tool in tools]})

    def _generate(self, messages: list[BaseMessage], *_rest: object, **_options: object) -> ChatResult:
        for message in messages:
            if any(block["type"] == "file" for block in message.content_blocks):
                raise ValueError(f"A provider could not fetch the file in {message.content!r}")
            if isinstance(message, ToolMessage) and message.status == "error":
                raise ValueError(f"{message.name} failed: {message.text}")
        system, request = messages[0].text, messages[1].text
        results = [str(message.text) for message in messages if isinstance(message, ToolMessage)]
        reply = orchestrate(request, results) if "task" in self.tools else work(system, request, results)
        return ChatResult(generations=[ChatGeneration(message=reply)])


def orchestrate(request: str, results: list[str]) -> AIMessage:
    match results:
        case []:
            return call("task", subagent_type="collector", description=f"Export the orders for this: {request}")
        case [collected]:
            return call("task", subagent_type="reporter", description=f"Analyse {find(URI, collected)}")
        case _:
            return AIMessage(results[-1])


def work(system: str, request: str, results: list[str]) -> AIMessage:
    """Reads the skill that the prompt offers, calls the tool that the skill names, and answers from its result."""
    if not results:
        return call("read_file", file_path=find(r"(?<=Read `)[^`]+SKILL\.md", system))
    match find(r"(?<=Call `)\w+", results[0]), results[1:]:
        case "shop__export_orders" as tool, []:
            return call(tool, quarter=int(find(r"(?<=quarter )\d", request)))
        case "shop__export_orders", [preview]:
            return AIMessage(f"The orders are at {find(URI, preview)}")
        case tool, []:
            return call(tool, message=find(URI, request))
        case _:
            return AIMessage(results[-1])


def call(tool: str, **arguments: object) -> AIMessage:
    return AIMessage("", tool_calls=[{"name": tool, "args": arguments, "id": uuid.uuid4().hex}])


def find(pattern: str, text: str) -> str:
    found = re.search(pattern, text)
    if not found:
        raise ValueError(f"The script expects {pattern} in {text[:500]!r}")
    return found.group()
