"""Makes a recorded reply speak of the request that it now answers."""

import re
from pathlib import Path
from typing import Any

from multidict import CIMultiDict

from firegoat_ci.gateway.handler import Response
from firegoat_ci.worlds import names
from firegoat_ci.worlds.recording import dump_json, pairs_of, parse_json
from firegoat_ci.worlds.replay import Entry
from firegoat_ci.worlds.shape import Place, Shape
from firegoat_ci.worlds.store import inside

# What a recorded value, as text, was sent as: its place, and the value that is there now.
Changes = dict[str, list[tuple[Place, Any]]]


def answer(entry: Entry, shape: Shape, folder: Path) -> Response:
    reply, recorded = entry.recording["response"], entry.shape
    response = Response(reply["status"], headers=CIMultiDict(pairs_of(reply.get("headers", {}))))
    changes: Changes = {}
    for place, old in recorded.values.items():
        if shape.values.get(place, old) != old:
            changes.setdefault(str(old), []).append((place, shape.values[place]))
    rpc_ids = dict(zip(recorded.rpc_ids, shape.rpc_ids, strict=False))

    def adapt(value: Any) -> str:
        return dump_json(_with_rpc_ids(_echo(value, "", changes) if changes else value, rpc_ids))

    def adapt_text(found: re.Match[bytes]) -> bytes:
        return adapt(value).encode() if isinstance(value := parse_json(found[0]), dict | list) else found[0]

    if "json" in reply:
        response.headers.setdefault("content-type", "application/json")
        response.body = adapt(reply["json"]).encode()
    elif reply.get("body_missing"):
        response.missed = True
        response.headers["x-firegoat-world"] = "The recording has no body."
    else:
        body = (
            inside(folder, reply["file"]).read_bytes() if "file" in reply else reply.get("text", "").encode()
        )
        # JSON-RPC replies come as server-sent events too.
        response.body = (
            re.sub(rb"(?ms)(?<=^data:)[^\r\n]+|\A\s*[\[{].*", adapt_text, body) if rpc_ids else body
        )
    return response


def _with_rpc_ids(message: Any, ids: dict[Any, Any]) -> Any:
    if ids and isinstance(message, list):
        return [_with_rpc_ids(one, ids) for one in message]
    if isinstance(message, dict) and isinstance(message.get("id"), str | int) and message["id"] in ids:
        return {**message, "id": ids[message["id"]]}
    return message


def _echo(value: Any, name: str, changes: Changes) -> Any:
    if isinstance(value, dict):
        rpc = "jsonrpc" in value
        return {
            key: item if rpc and key == "id" else _echo(item, key, changes) for key, item in value.items()
        }
    if isinstance(value, list):
        return [_echo(item, name, changes) for item in value]
    for place, new in changes.get(str(value), ()):
        # A short value may be there by chance, unless its field says otherwise.
        is_id = place[0] == "path" and names.meaning(name) in ("id", "own id")
        if is_id or place[-1] == name or len(str(value)) >= 8:
            if isinstance(value, str):
                return str(new)
            return int(new) if isinstance(new, str) and re.fullmatch(r"[0-9]{1,30}", new) else new
    return value
