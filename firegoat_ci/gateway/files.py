"""A file on disk as a response."""

from collections.abc import AsyncIterator
from pathlib import Path

from multidict import CIMultiDict

from firegoat_ci.gateway.handler import Response

_PIECE_BYTES = 256 << 10


def file_response(path: Path, content_type: str, status: int = 200) -> Response:
    size = path.stat().st_size
    headers = CIMultiDict({"Content-Type": content_type, "Content-Length": str(size)})
    return Response(
        status, headers=headers, body=path.read_bytes() if size <= _PIECE_BYTES else _pieces(path)
    )


async def _pieces(path: Path) -> AsyncIterator[bytes]:
    with path.open("rb") as file:
        while piece := file.read(_PIECE_BYTES):
            yield piece
