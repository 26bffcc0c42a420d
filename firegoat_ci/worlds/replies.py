"""Replies that a world makes up itself."""

from collections.abc import Mapping
from typing import Any

from multidict import CIMultiDict

from firegoat_ci.gateway.handler import Response
from firegoat_ci.worlds.recording import dump_json


def json_reply(status: int, value: Any, headers: Mapping[str, str] = {}) -> Response:
    response = Response(status, headers=CIMultiDict(headers), body=dump_json(value).encode())
    response.headers.setdefault("Content-Type", "application/json")
    return response


class Refusal(Exception):
    """The world's rules turn a request down. That is an answer, not a miss."""

    def __init__(self, status: int, kind: str, message: str, headers: Mapping[str, str] = {}) -> None:
        super().__init__(message)
        self.response = json_reply(status, {"error": {"type": kind, "message": message}}, headers)
