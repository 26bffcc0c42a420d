"""A world's tools, over MCP's streamable HTTP, with no sessions and no streams."""

from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote, urlencode

from firegoat_ci.gateway.handler import Response
from firegoat_ci.text import one_line
from firegoat_ci.worlds.pattern import Incoming, fill, parse_pattern
from firegoat_ci.worlds.recording import Call, dump_json
from firegoat_ci.worlds.replies import Refusal, json_reply
from firegoat_ci.worlds.spec import Spec, Tool
from firegoat_ci.worlds.validation import validate

HOST = "tools.firegoat.test"
URL = f"https://{HOST}/mcp"
# Newer clients probe with `server/discover` first, and fall back to these when it is unknown.
_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")


class _RpcError(Exception):
    """Its arguments are the code and the message."""


class ToolServer:
    def __init__(self, spec: Spec, ask: Callable[[Incoming], Response]) -> None:
        self._spec = spec
        self._ask = ask
        self._missed = False

    def answer(self, request: Incoming) -> Response:
        if request.method != "POST":
            raise Refusal(405, "method_not_allowed", "This MCP server takes POST alone.", {"Allow": "POST"})
        message = request.call.get("json")
        if not isinstance(message, dict):
            error = {"code": -32600, "message": "Send one JSON-RPC message."}
            return json_reply(400, {"jsonrpc": "2.0", "id": None, "error": error})
        if "id" not in message or "method" not in message:
            return Response(202)
        self._missed = False
        params = message.get("params")
        try:
            outcome = {"result": self._result(message["method"], params if isinstance(params, dict) else {})}
        except _RpcError as failure:
            outcome = {"error": dict(zip(("code", "message"), failure.args, strict=True))}
        response = json_reply(200, {"jsonrpc": "2.0", "id": message["id"], **outcome})
        response.missed = self._missed
        return response

    def _result(self, method: Any, params: dict[str, Any]) -> dict[str, Any]:
        tools = self._spec.tools
        if method == "initialize":
            version = (
                params["protocolVersion"] if params.get("protocolVersion") in _VERSIONS else _VERSIONS[0]
            )
            server = {"name": "world", "version": "1"}
            return {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": server}
        if method == "ping":
            return {}
        if method == "tools/list":
            return {
                "tools": [
                    {
                        "name": name,
                        "description": tool.description,
                        "inputSchema": {"type": "object", **tool.input},
                    }
                    for name, tool in tools.items()
                ]
            }
        if method != "tools/call":
            raise _RpcError(-32601, "Method not found")
        if (name := str(params.get("name"))) not in tools:
            raise _RpcError(-32602, f"There is no tool '{one_line(name)}'.")
        try:
            text, failed = self._call(tools[name], params.get("arguments") or {})
        except Refusal as refusal:
            text, failed = str(refusal), True
        return {"content": [{"type": "text", "text": text}], "isError": failed}

    def _call(self, tool: Tool, arguments: Any) -> tuple[str, bool]:
        validate(arguments, {**tool.input, "type": "object"}, "the arguments")
        if tool.request is None:
            result = fill(tool.result, arguments)
            return result if isinstance(result, str) else dump_json(result), False
        response = self._ask(Incoming(self._request(tool, tool.request, arguments)))
        self._missed = response.missed
        body = response.body if isinstance(response.body, bytes) else b""
        return body.decode(errors="replace") or "Done.", response.status >= 400

    def _request(self, tool: Tool, request: str, arguments: Mapping[str, Any]) -> Call:
        """Arguments fill the path, and the rest become the query or the body."""
        pattern = parse_pattern(request, self._spec.host)
        if missing := [name for name in pattern.names if name not in arguments]:
            raise Refusal(422, "invalid_request", f"The argument {missing[0]} is required.")
        path = fill(pattern.path, {name: quote(str(arguments[name]), safe="") for name in pattern.names})
        rest = {name: value for name, value in arguments.items() if name not in pattern.names}
        headers: dict[str, str | list[str]] = {name.lower(): value for name, value in tool.headers.items()}
        call = Call(
            method=pattern.method.replace("*", "GET"), url=f"https://{pattern.host}{path}", headers=headers
        )
        if call["method"] not in ("GET", "DELETE"):
            headers["content-type"] = "application/json"
            call["json"] = rest
        elif rest:
            call["url"] += "?" + urlencode(
                {k: v if isinstance(v, str) else dump_json(v) for k, v in rest.items()}
            )
        return call
