"""The errors that the model proxy itself sends."""

from contextlib import suppress

import orjson
from multidict import CIMultiDict

from firegoat_ci.gateway.handler import Response
from firegoat_ci.models.proxy_rules import Call, Refused
from firegoat_ci.text import one_line


def refusal_response(refusal: Refused) -> Response:
    """In a form that both vendors' clients read."""
    kind = {401: "authentication_error", 402: "billing_error", 404: "not_found_error"}.get(refusal.status)
    error = {
        "type": kind or "invalid_request_error",
        "message": f"Firegoat CI: {one_line(str(refusal), 500)}",
    }
    headers = CIMultiDict({"content-type": "application/json", "x-should-retry": "false"})
    body = orjson.dumps({"type": "error", "error": error})
    return Response(refusal.status, route="model", headers=headers, body=body)


def error_event(call: Call, body: bytes) -> bytes:
    """An error that came after the stream had begun."""
    error = {"type": "invalid_request_error", "message": body.decode(errors="replace")}
    with suppress(ValueError, LookupError, TypeError):
        error = orjson.loads(body)["error"]
    kind, event = (
        ("response.failed", {"response": {"error": error}})
        if call.api == "responses"
        else ("error", {"error": error})
    )
    return b"event: %s\ndata: %s\n\n" % (kind.encode(), orjson.dumps({"type": kind, **event}))
