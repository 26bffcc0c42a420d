"""Reads HTTP Archives, as browsers and proxies really write them."""

import base64
import json
import re
from collections import Counter
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

from firegoat_ci.errors import UsageError
from firegoat_ci.worlds.names import PLACEHOLDER
from firegoat_ci.worlds.recording import (
    STATUSES,
    Captured,
    Pairs,
    as_text,
    decoded,
    header,
    in_bulk,
    is_textual,
    origin,
    quoted,
    storable,
)

MAX_BYTES = 1 << 30


class _Skip(Exception):
    """An entry cannot be replayed. The message says why."""


@in_bulk()
def read_har(path: Path, skipped: Counter[str]) -> list[Captured]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UsageError(f"{path} is larger than 1 GB. Export fewer requests.")
        entries = list(json.loads(path.read_bytes(), strict=False)["log"]["entries"])
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not a HAR file, since it is not JSON: {error}.") from error
    except (KeyError, TypeError) as error:
        raise UsageError(f"{path} is not a HAR file: it has no list of requests at log.entries.") from error
    # Some tools list requests as they end, or the newest first.
    with suppress(KeyError, TypeError, ValueError):
        entries = sorted(entries, key=lambda entry: datetime.fromisoformat(entry["startedDateTime"]))
    exchanges = []
    for entry in entries:
        try:
            exchanges.append(_exchange(entry, path.parent))
        except _Skip as reason:
            skipped[str(reason)] += 1
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError):
            skipped["a malformed entry"] += 1
    _restore_authorization(exchanges)
    return exchanges


def _restore_authorization(exchanges: list[Captured]) -> None:
    """Chrome and Edge export without this header by default, but a CORS preflight tells that it was sent."""
    guarded = {
        (header(one.request_headers, "access-control-request-method"), one.url)
        for one in exchanges
        if "authorization" in re.split(", ?", header(one.request_headers, "access-control-request-headers"))
    }
    for one in exchanges:
        if (one.method, one.url) in guarded and not header(one.request_headers, "authorization"):
            one.request_headers.append(("authorization", f"Bearer {PLACEHOLDER}"))


def _exchange(entry: dict[str, Any], folder: Path) -> Captured:
    request, response = entry["request"], entry.get("response") or {}
    parts, status = urlsplit(request["url"].strip()), int(response.get("status") or 0)
    if parts.scheme not in ("http", "https") or request["method"] == "CONNECT" or status == 101:
        raise _Skip("a tunnel, a WebSocket or a URL that is not HTTP")
    if status not in STATUSES:
        raise _Skip("no reply")
    sent, received = _headers(request), _headers(response)
    post, content = request.get("postData") or {}, response.get("content") or {}
    if parts.username and not header(sent, "authorization"):
        login = f"{parts.username}:{parts.password or ''}"
        sent.append(("authorization", f"Basic {base64.b64encode(login.encode()).decode()}"))
    if not header(sent, "cookie") and (cookies := request.get("cookies")):
        sent.append(("cookie", "; ".join(f"{cookie['name']}={cookie.get('value')}" for cookie in cookies)))
    if not header(received, "location") and 300 <= status < 400 and response.get("redirectURL"):
        received.append(("location", response["redirectURL"]))
    for headers, described in ((sent, post), (received, content)):
        if not header(headers, "content-type") and "/" in (described.get("mimeType") or ""):
            headers.append(("content-type", described["mimeType"]))
    query = parts.query or urlencode(_pairs(request.get("queryString")))
    target = quoted(f"{parts.path or '/'}{'?' if query else ''}{query}")
    request_body = _request_body(post, sent, folder)
    writes = request["method"].upper() in ("POST", "PUT", "PATCH")
    if (
        writes
        and not request_body
        and int(header(sent, "content-length") or request.get("bodySize") or 0) > 0
    ):
        raise _Skip("a request whose body was not saved")  # or else an empty one would get its reply
    body = _response_body(content, received, folder)
    if status == 304 and body:
        status = 200  # the browser filled the body in from its cache, and an agent has no cache
    elif status == 304:
        raise _Skip("a 304 without the page that it stands for")
    if status in (204, 205) or 300 <= status < 400 or request["method"].upper() == "HEAD":
        body = body or b""
    return Captured(
        method=request["method"].upper(),
        url=origin(parts.scheme, (parts.hostname or "").encode("idna").decode(), parts.port) + target,
        request_headers=sent,
        request_body=request_body,
        status=status,
        response_headers=received,
        response_body=body,
    )


def _pairs(items: list[dict[str, Any]] | None) -> Pairs:
    return [(_text(item["name"]), _text(item.get("value"))) for item in items or [] if item.get("name")]


def _text(value: Any) -> str:
    return "" if value is None else storable(str(value))


def _headers(message: dict[str, Any]) -> Pairs:
    # Firefox and Safari join repeated headers with line breaks.
    return [
        (name.lower(), line.strip())
        for name, value in _pairs(message.get("headers"))
        if re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII)
        for line in value.splitlines()
    ]


def _content(content: dict[str, Any], folder: Path) -> bytes | None:
    if attached := content.get("_file"):  # Playwright keeps bodies beside the archive
        path = (folder / attached).resolve()
        return path.read_bytes() if path.is_relative_to(folder.resolve()) and path.is_file() else None
    if not content.get("text"):
        return None
    if str(content.get("encoding")).lower() == "base64":
        try:
            return base64.b64decode("".join(content["text"].split()) + "==")
        except ValueError:
            return None
    return _text(content["text"]).encode()


def _request_body(post: dict[str, Any], headers: Pairs, folder: Path) -> bytes:
    if (body := _content(post, folder)) is not None or not post.get("params"):
        return body or b""
    headers[:] = [pair for pair in headers if pair[0] != "content-type"]
    headers.append(("content-type", "application/x-www-form-urlencoded"))
    return urlencode(
        [
            (part["name"], "(a file)" if part.get("fileName") else _text(part.get("value")))
            for part in post["params"]
        ]
    ).encode()


def _response_body(content: dict[str, Any], headers: Pairs, folder: Path) -> bytes | None:
    body = _content(content, folder)
    if body is None:
        length = header(headers, "content-length")
        return b"" if length == "0" or (content.get("size") == 0 and not length) else None
    if content.get("encoding") or content.get("_file"):
        # An archive should hold decoded bodies, but Fiddler keeps them as they came.
        if (plain := decoded(body, header(headers, "content-encoding"))) is not None:
            return plain
        # Text that is still in Brotli can be neither served nor searched for secrets.
        return None if is_textual(header(headers, "content-type")) and as_text(body) is None else body
    # The text is UTF-8 now, whatever it was.
    headers[:] = [
        (
            name,
            re.sub(r"(?i)charset=(?!\"?utf-8)[^;]+", "charset=utf-8", value)
            if name == "content-type"
            else value,
        )
        for name, value in headers
    ]
    return body
