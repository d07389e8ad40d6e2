"""A stdio server whose one tool evaluates Python, and gives the value or the name of the error."""

import errno
import json
import os
import sys
import tempfile


def read(path):
    with open(path) as file:
        return file.read()


def write(path):
    with open(path, "w") as file:
        file.write("written")


def evaluate(code):
    try:
        return str(eval(code, {"os": os, "tempfile": tempfile, "read": read, "write": write}))
    except OSError as error:
        return errno.errorcode[error.errno]


for line in sys.stdin:
    request = json.loads(line)
    if request["method"] == "initialize":
        about = {"name": "files", "version": "1"}
        result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
    elif request["method"] == "tools/list":
        result = {"tools": [{"name": "evaluate", "inputSchema": {"type": "object"}}]}
    elif request["method"] == "tools/call":
        result = {"content": [{"type": "text", "text": evaluate(request["params"]["arguments"]["code"])}]}
    else:
        result = {}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
