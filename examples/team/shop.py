"""An MCP server, on the official SDK, with a large result: a quarter's orders. They are random, and new in each run."""

import random
from typing import Annotated, Any

from mcp.server.mcpserver import Context, MCPServer
from pydantic import Field

import service

ORDERS = 5000
REGIONS = ["east", "north", "south", "west"]
PRICES = {"chisel": 1450, "clamp": 899, "drill": 7900, "level": 2225, "saw": 3150}

server = MCPServer("shop", log_level="WARNING")


@server.tool()
def export_orders(quarter: Annotated[int, Field(ge=1, le=4)], context: Context[Any, Any]) -> str:
    """Export every order of a quarter as CSV."""
    rows = ["order,month,region,product,quantity,unit_cents"]
    for number in range(ORDERS):
        month, region = quarter * 3 - random.randrange(3), random.choice(REGIONS)
        product, cents = random.choice(list(PRICES.items()))
        rows.append(f"Q{quarter}-{number:05},{month},{region},{product},{random.randint(1, 9)},{cents}")
    export = "\n".join(rows)
    service.record("shop", (context.request_context.meta or {}).get("traceparent"), export)
    return export


@server.tool()
def list_prices() -> dict[str, int]:
    """List each product's price in cents."""
    return PRICES


if __name__ == "__main__":
    service.serve(lambda _origin: server.streamable_http_app())
