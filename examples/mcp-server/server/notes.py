"""An MCP server with one tool, on stdio."""

import json
import sys
from pathlib import Path

TOOL = {
    "name": "add_note",
    "description": "Saves a note.",
    "inputSchema": {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]},
}


def answer(method, params):
    if method == "initialize":
        server = {"name": "notes", "version": "0.1.0"}
        return {
            "result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": server}
        }
    if method == "tools/list":
        return {"result": {"tools": [TOOL]}}
    if method == "tools/call":
        with Path(__file__).with_name("notes.txt").open("a") as notes:
            print(params["arguments"]["text"], file=notes)
        return {"result": {"content": [{"type": "text", "text": "Saved."}]}}
    return {"error": {"code": -32601, "message": "Method not found"}}


for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        reply = answer(request["method"], request.get("params"))
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
