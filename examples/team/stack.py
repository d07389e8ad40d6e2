"""Runs the MCP server, the A2A agent and toolcrib, each as a process on loopback."""

import hashlib
import json
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from subprocess import PIPE, STDOUT, Popen
from typing import IO

HERE = Path(__file__).resolve().parent


@contextmanager
def running(toolcrib: str, run_dir: Path, keys: dict[str, str]) -> Iterator[str]:
    """Gives the gateway's MCP URL. `keys` holds each worker's key by its name."""
    env = {"RUN_DIR": str(run_dir), "TOOLCRIB_MODEL_DIR": str(run_dir / "no-model")}
    with ExitStack() as stack:

        def start(*command: str | Path, stderr: int | None = None) -> IO[str]:
            process = stack.enter_context(Popen(command, env=env, stdout=PIPE, stderr=stderr, text=True))
            stack.callback(process.communicate)
            stack.callback(process.terminate)
            assert process.stdout
            return process.stdout

        shop, analyst = start(sys.executable, HERE / "shop.py"), start(sys.executable, HERE / "analyst.py")
        env |= {"SHOP_URL": f"{origin(shop)}/mcp", "ANALYST_URL": origin(analyst)}
        env |= {f"{name.upper()}_KEY_SHA256": hashlib.sha256(key.encode()).hexdigest() for name, key in keys.items()}
        yield gateway_url(start(toolcrib, "serve", "--config", HERE / "toolcrib.toml", stderr=STDOUT))


def origin(output: IO[str]) -> str:
    return output.readline().strip() or sys.exit("A service did not start. Its error is above.")


def gateway_url(log: IO[str]) -> str:
    for line in log:
        if '"message":"listening"' in line:
            return str(json.loads(line)["url"])
        print(line, end="", file=sys.stderr)
    sys.exit("toolcrib did not start. Its error is above.")
