"""Calls a server, for `evals` and `firegoat-ci mcp`. It needs nothing from the `server` extra."""

import json
from collections.abc import Mapping
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

from firegoat_ci.errors import FiregoatError, UsageError
from firegoat_ci.text import one_line

DEFAULT_PORT = 8470
KEY_VARIABLE = "EVALS_API_KEY"
URL_VARIABLE = "EVALS_BASE_URL"
_PATIENCE_S = 120


class Unreachable(FiregoatError):
    pass


class Client:
    def __init__(self, environ: Mapping[str, str], url: str | None = None) -> None:
        url = (url or environ.get(URL_VARIABLE, "")).strip() or f"http://127.0.0.1:{DEFAULT_PORT}"
        if not url.lower().startswith(("http://", "https://")):
            raise UsageError(
                f"The server's address must be a whole URL, such as http://127.0.0.1:{DEFAULT_PORT}."
            )
        self._url = url.rstrip("/").removesuffix("/api/v1")
        self._key = environ.get(KEY_VARIABLE, "").strip()

    def get(self, path: str, **query: object) -> Any:
        given = urlencode({name: value for name, value in query.items() if value is not None})
        return self.send("GET", f"/api/v1{path}?{given}".rstrip("?"))

    def post(self, path: str, body: Mapping[str, object]) -> Any:
        return self.send("POST", f"/api/v1{path}", body)

    def send(self, method: str, path: str, body: Mapping[str, object] | None = None) -> Any:
        if not (self._key and self._key.isascii() and self._key.isprintable()):
            raise UsageError(
                f"Set {KEY_VARIABLE} to a key of the server. `firegoat-ci keys create` makes one."
            )
        headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
        data = None if body is None else json.dumps(body).encode()
        try:
            request = Request(self._url + path, data, headers, method=method)
            request.add_unredirected_header("Authorization", f"Bearer {self._key}")
            with urlopen(request, timeout=_PATIENCE_S) as response:
                return json.load(response)
        except HTTPError as error:
            raise self._refusal(error) from None
        except (OSError, HTTPException, ValueError) as error:
            raise Unreachable(
                f"No Firegoat CI server answers at {self._url}: {getattr(error, 'reason', error)}. "
                f"Start one with `firegoat-ci serve`, or set {URL_VARIABLE}."
            ) from None

    def _refusal(self, error: HTTPError) -> FiregoatError:
        try:
            reason = one_line(str(json.load(error)["error"]), 2000)
        except (ValueError, LookupError, TypeError):
            reason = f"{self._url} answered {error.code} {error.reason}."
        if error.code >= 500:
            return Unreachable(reason)
        return FiregoatError(reason) if error.code == 429 else UsageError(reason)
