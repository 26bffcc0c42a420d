"""The dashboard on loopback, read-only, with the reports of the runs that are on this machine."""

import mimetypes
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote, urlsplit

from firegoat_ci.report.dashboard.site import POLICY, Site
from firegoat_ci.store.history import History


class LocalServer(ThreadingHTTPServer):
    def __init__(self, history: History, out: Path, port: int) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self._history = history
        self._out = out
        self._lock = threading.Lock()
        self._built: tuple[object, Site] | None = None

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}/"

    def reports(self) -> dict[str, Path]:
        """By address."""
        return {f"runs/{quote(x.parent.name)}/report.html": x for x in self._out.glob("*/report.html")}

    def render(self, name: str) -> str | None:
        with self._lock:
            reports = {path.parent.name: address for address, path in self.reports().items()}
            revision = (self._history.revision(), reports)
            if not self._built or self._built[0] != revision:
                self._built = revision, Site(self._history, reports=reports)
            return self._built[1].render(name)


class _Handler(BaseHTTPRequestHandler):
    server: LocalServer

    def do_GET(self) -> None:
        name = urlsplit(self.path).path[1:] or "index.html"
        # A site whose name was pointed at loopback must not be able to read the traces.
        if self.headers.get("Host", "").partition(":")[0] not in ("127.0.0.1", "localhost"):
            self.send_error(421, "Open this page as localhost")
        elif report := self.server.reports().get(name):
            self._head(name, None)  # It carries its own policy.
            with report.open("rb") as file:
                shutil.copyfileobj(file, self.wfile)
        elif (text := self.server.render(name)) is not None:
            self._head(name, POLICY)
            self.wfile.write(text.encode())
        else:
            self.send_error(404)

    def _head(self, name: str, policy: str | None) -> None:
        self.send_response(200)
        self.send_header("Content-Type", f"{mimetypes.guess_type(name)[0]}; charset=utf-8")
        self.send_header("X-Content-Type-Options", "nosniff")
        if policy:
            self.send_header("Content-Security-Policy", policy)
        self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        """Requests are not news."""
