"""Pigeon's HTTP API, on loopback, as a preview deploy would serve it."""

import json
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def serve_api(token: str) -> Iterator[str]:
    """Gives its URL."""

    class Api(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self._reply(200 if self.path == "/" else 404, {"docs": "https://docs.pigeon.example"})

        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if self.path != "/v1/messages":
                return self._reply(404, {"error": "There is no such endpoint."})
            if self.headers.get("Authorization") != f"Bearer {token}":
                return self._reply(401, {"error": "Send your token as a bearer token."})
            try:
                message = {field: json.loads(body)[field] for field in ("to", "text")}
            except (ValueError, KeyError, TypeError):
                return self._reply(422, {"error": "Send JSON with `to` and `text`."})
            return self._reply(201, {"id": f"msg_{secrets.token_hex(4)}", **message})

        def _reply(self, status: int, content: dict[str, str]) -> None:
            body = json.dumps(content).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            """The network log has it all."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Api) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
