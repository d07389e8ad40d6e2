"""FastMCP's proxy with an API key, a rate limit and its fastest settings. It has no metrics of its own."""

import json
import sys
from contextlib import AsyncExitStack
from pathlib import Path

import uvloop
from fastmcp import Client, FastMCP
from fastmcp.server.auth.providers.jwt import StaticTokenVerifier
from fastmcp.server.middleware.caching import ResponseCachingMiddleware
from fastmcp.server.middleware.rate_limiting import RateLimitingMiddleware
from fastmcp.server.providers.proxy import ProxyProvider


async def serve(port: int, key: str, upstreams: dict[str, str]) -> None:
    gateway = FastMCP(
        "bench",
        auth=StaticTokenVerifier({key: {"client_id": "bench", "scopes": []}}),
        middleware=[
            RateLimitingMiddleware(max_requests_per_second=10_000_000),
            # Without it, each list asks every upstream.
            ResponseCachingMiddleware(call_tool_settings={"enabled": False}, max_item_size=64 << 20),
        ],
        # Schemas pass as they are, which is less work.
        dereference_schemas=False,
    )
    async with AsyncExitStack() as clients:
        for name, url in upstreams.items():
            gateway.add_provider(await connect(clients, url), namespace=name)
        await gateway.run_http_async(
            host="127.0.0.1",
            port=port,
            json_response=True,
            show_banner=False,
            log_level="warning",
            uvicorn_config={"http": "httptools", "access_log": False, "timeout_keep_alive": 3600},
        )


async def connect(clients: AsyncExitStack, url: str) -> ProxyProvider:
    """Shares one connected client among all calls. By default each call would connect and greet anew."""
    client = await clients.enter_async_context(Client(url))
    return ProxyProvider(lambda: client)


if __name__ == "__main__":
    uvloop.run(serve(**json.loads(Path(sys.argv[1]).read_text())))
