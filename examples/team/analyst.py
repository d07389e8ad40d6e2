"""An A2A agent, on the official SDK, that adds up the orders in the message that it gets."""

import csv
from collections import Counter

from a2a.helpers import new_task_from_user_message, new_text_part
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill
from a2a.utils.errors import InvalidParamsError, TaskNotCancelableError
from starlette.applications import Starlette

import service


class Analyst(AgentExecutor):
    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        if context.message is None:
            raise InvalidParamsError("Send a message.")
        task, text = new_task_from_user_message(context.message), context.get_user_input()
        service.record("analyst", context.call_context.state["headers"].get("traceparent"), text)
        await event_queue.enqueue_event(task)
        updater = TaskUpdater(event_queue, task.id, task.context_id)
        try:
            report = analyse(text)
        except (KeyError, TypeError, ValueError):
            why = "The message must be only CSV, with the columns region, quantity and unit_cents."
            await updater.reject(updater.new_agent_message([new_text_part(why)]))
            return
        await updater.add_artifact([new_text_part(report)], name="report")
        await updater.complete()

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        raise TaskNotCancelableError


def analyse(export: str) -> str:
    orders = list(csv.DictReader(export.splitlines()))
    if not orders:
        raise ValueError("no orders")
    cents: Counter[str] = Counter()
    for order in orders:
        cents[order["region"]] += int(order["quantity"]) * int(order["unit_cents"])
    regions = ", ".join(f"{region} ${total / 100:,.2f}" for region, total in cents.most_common())
    return f"{len(orders):,} orders brought ${cents.total() / 100:,.2f}: {regions}."


def application(origin: str) -> Starlette:
    card = AgentCard(
        name="Analyst",
        description="Analyses orders that it is sent as CSV.",
        version="1.0.0",
        supported_interfaces=[AgentInterface(url=f"{origin}/rpc", protocol_binding="JSONRPC", protocol_version="1.0")],
        capabilities=AgentCapabilities(streaming=True),
        default_input_modes=["text/plain"],
        default_output_modes=["text/plain"],
        skills=[AgentSkill(id="revenue", name="Revenue", description="Adds up revenue by region", tags=["orders"])],
    )
    handler = DefaultRequestHandler(Analyst(), InMemoryTaskStore(), card)
    return Starlette(routes=[*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/rpc")])


if __name__ == "__main__":
    service.serve(application)
