"""What the MCP server and the A2A agent have in common."""

import json
import os
import socket
from collections.abc import Callable
from pathlib import Path

import uvicorn
from starlette.applications import Starlette


def serve(application: Callable[[str], Starlette]) -> None:
    """Listens on a free loopback port, and prints its origin."""
    listener = socket.create_server(("127.0.0.1", 0))
    origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
    print(origin, flush=True)
    config = uvicorn.Config(application(origin), log_level="warning", timeout_graceful_shutdown=1)
    uvicorn.Server(config).run([listener])


def record(name: str, traceparent: object, data: str) -> None:
    """Notes the trace and the data of one call, for the report."""
    trace_id = traceparent.split("-")[1] if isinstance(traceparent, str) else None
    with Path(os.environ["RUN_DIR"], f"{name}.jsonl").open("a", encoding="utf-8") as file:
        print(json.dumps({"trace_id": trace_id, "data": data}), file=file)
