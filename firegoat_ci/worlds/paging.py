"""Cuts a list into pages, in the ways that APIs do."""

import re
from math import ceil
from urllib.parse import urlencode

from firegoat_ci.gateway.handler import Response
from firegoat_ci.worlds.pattern import Incoming
from firegoat_ci.worlds.replies import Refusal, json_reply
from firegoat_ci.worlds.spec import Item, Paging

_CURSOR_BASE = 0x5EED000


def parameters(paging: Paging) -> tuple[str, str]:
    """The names of the position and of the size."""
    numbered = paging.style in ("page", "link")
    return "page" if numbered else paging.style, paging.size_parameter or (
        "per_page" if numbered else "limit"
    )


def page(paging: Paging, items: list[tuple[int, Item]], request: Incoming) -> Response:
    """Each item comes with its rank in order of creation, so that a cursor outlives a delete."""
    position, size_name = parameters(paging)
    size = min(_number(request, size_name, paging.size, least=1), paging.max_size)
    if paging.style == "cursor":
        cursor = str(request.query.get(position, ""))
        if cursor and not re.fullmatch(r"c[0-9a-f]{7}", cursor):
            raise Refusal(400, "invalid_request", "That cursor is not a next_cursor of this list.")
        after = int(cursor[1:], 16) - _CURSOR_BASE if cursor else -1
        rest = [(rank, item) for rank, item in items if rank > after]
        following = f"c{_CURSOR_BASE + rest[size - 1][0]:x}" if len(rest) > size else None
        shown = [item for _, item in rest[:size]]
        return json_reply(200, {paging.items: shown, "has_more": bool(following), "next_cursor": following})
    if paging.style == "offset":
        start = _number(request, position, 0, least=0)
        shown = [item for _, item in items[start : start + size]]
        return json_reply(200, {paging.items: shown, "offset": start, "total": len(items)})
    number, pages = _number(request, position, 1, least=1), ceil(len(items) / size)
    shown = [item for _, item in items[(number - 1) * size : number * size]]
    if paging.style == "page":
        return json_reply(200, {paging.items: shown, "page": number, "total_pages": pages})
    query = urlencode({**request.query, position: number + 1}, doseq=True)
    link = f'<{request.call["url"].partition("?")[0]}?{query}>; rel="next"'
    return json_reply(200, shown, {"Link": link} if number < pages else {})


def _number(request: Incoming, name: str, default: int, *, least: int) -> int:
    text = str(request.query.get(name, default))
    if not re.fullmatch(r"[0-9]{1,9}", text) or int(text) < least:
        raise Refusal(400, "invalid_request", f"{name} must be a whole number, from {least}.")
    return int(text)
