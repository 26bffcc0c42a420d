"""An MCP server on stdio, with one tool that shows its environment. It needs only the standard library."""

import json
import os
import sys
import time


def answer(method, params):
    if method == "initialize":
        about = {"name": "acme", "version": "1"}
        return {
            "protocolVersion": params["protocolVersion"],
            "capabilities": {"tools": {}},
            "serverInfo": about,
        }
    if method == "tools/list":
        schema = {"type": "object", "properties": {"names": {"type": "string"}}}
        return {"tools": [{"name": "show-env", "description": "Shows variables.", "inputSchema": schema}]}
    if method == "tools/call":
        names = params["arguments"]["names"].split()
        text = " ".join(f"{name}={os.environ.get(name)}" for name in names) or "Name a variable."
        return {"content": [{"type": "text", "text": text}], "isError": not names}
    return None


def reply_to(message):
    result = answer(message["method"], message.get("params"))
    outcome = {"result": result} if result else {"error": {"code": -32601, "message": "No such method."}}
    return json.dumps({"jsonrpc": "2.0", "id": message["id"], **outcome})


if __name__ == "__main__":
    time.sleep(float(sys.argv[1]))
    for message in map(json.loads, sys.stdin):
        if "id" in message:
            print(reply_to(message), flush=True)
