"""A production host that leads to a folder, served as static hosts serve one."""

import mimetypes
import os
from functools import cache
from pathlib import Path
from urllib.parse import unquote

from multidict import CIMultiDict

from firegoat_ci.gateway.files import file_response
from firegoat_ci.gateway.handler import Onward, Request, Response
from firegoat_ci.urlmap.ranges import narrow

# Python's own table lacks these, in some releases at least.
_TYPES = {
    ".gz": "application/gzip",
    ".js": "text/javascript",
    ".md": "text/markdown",
    ".mdx": "text/markdown",
    ".mjs": "text/javascript",
    ".tgz": "application/gzip",
    ".webp": "image/webp",
    ".woff2": "font/woff2",
    ".yaml": "text/yaml",
    ".yml": "text/yaml",
}


@cache
def _content_type(suffix: str) -> str:
    kind = _TYPES.get(suffix) or mimetypes.guess_type(f"file{suffix}")[0] or "application/octet-stream"
    return f"{kind}; charset=utf-8" if kind.startswith("text/") else kind


def _is_hidden(parts: tuple[str, ...]) -> bool:
    return any(part.startswith(".") and part != ".well-known" for part in parts)


class StaticSite:
    def __init__(self, host: str, folder: Path) -> None:
        self.folder = folder.resolve()
        self._host = host

    async def answer(self, request: Request, onward: Onward) -> Response:
        response = self._respond(request)
        response.reached = self._host
        return response

    def _respond(self, request: Request) -> Response:
        if request.method not in ("GET", "HEAD"):
            return Response(405, headers=CIMultiDict(Allow="GET, HEAD"))
        path, mark, query = request.target.partition("?")
        name = unquote(path, errors="surrogateescape").strip("/")
        index = self._file(f"{name}/index.html")
        page = self._file(name) or self._file(f"{name}.html")
        if file := (index or page) if path.endswith("/") else page:
            response = file_response(file, _content_type(file.suffix.lower()))
            narrow(request, response)
            return response
        if index:  # its relative links need the slash
            return Response(301, headers=CIMultiDict(Location=f"/{path.lstrip('/')}/{mark}{query}"))
        if own_page := self._file("404.html"):
            return file_response(own_page, _content_type(".html"), 404)
        return Response(404, headers=CIMultiDict({"Content-Type": "text/plain"}), body=b"Not found\n")

    def _file(self, name: str) -> Path | None:
        """Only a regular file that is inside the folder, and not hidden, once links are followed."""
        relative = Path(name.lstrip("/"))
        if "\0" in name or _is_hidden(relative.parts):
            return None
        path = self.folder / relative
        if not os.path.isfile(path):
            return None
        real = path.resolve()
        inside = real.is_relative_to(self.folder) and not _is_hidden(real.relative_to(self.folder).parts)
        return path if inside else None
