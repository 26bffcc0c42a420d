"""One recorded exchange, as it is stored, and how raw HTTP becomes one."""

import gc
import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Annotated, Any, NotRequired
from urllib.parse import parse_qsl, quote, unquote

from pydantic import ConfigDict, Field, with_config
from typing_extensions import TypedDict

from firegoat_ci.gateway.codings import inflate
from firegoat_ci.gateway.handler import Request, TooLarge
from firegoat_ci.gateway.wire import Broken

MAX_BODY = 256 << 20
MAX_REQUEST_BODY = 16 << 20
MAX_DEPTH = 100
STATUSES = range(200, 600)  # that can be replayed
NOT_JSON: Any = object()

Pairs = list[tuple[str, str]]
Fields = dict[str, str | list[str]]  # a name that is repeated has a list


@with_config(ConfigDict(extra="forbid", strict=True))
class Call(TypedDict):
    """A request. It has at most one kind of body."""

    method: str
    url: Annotated[str, Field(pattern=r"^https?://[^/?#]+/")]
    headers: NotRequired[Fields]
    json: NotRequired[Any]
    form: NotRequired[Fields]
    text: NotRequired[str]
    sha256: NotRequired[str]  # of a binary body


@with_config(ConfigDict(extra="forbid", strict=True))
class Reply(TypedDict):
    status: Annotated[int, Field(ge=200, le=599)]
    headers: NotRequired[Fields]
    json: NotRequired[Any]
    text: NotRequired[str]
    file: NotRequired[str]  # relative to the world's folder
    body_missing: NotRequired[bool]  # the source did not keep it


@with_config(ConfigDict(extra="forbid", strict=True))
class Recording(TypedDict):
    # A hash of what was imported. An exchange without it, or that no longer fits it, is the user's own.
    id: NotRequired[str]
    request: Call
    response: Reply


@dataclass(kw_only=True)
class Captured:
    """An exchange as some source saw it, secrets and all. Bodies have no content encoding."""

    method: str
    url: str
    request_headers: Pairs = field(default_factory=list)
    request_body: bytes = b""
    status: int
    response_headers: Pairs = field(default_factory=list)
    response_body: bytes | None = b""


@contextmanager
def in_bulk() -> Iterator[None]:
    """For making many lasting objects, which the collector would walk again and again."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():  # the server's own freeze must last
            gc.freeze()  # these two move them to the oldest generation, with no walk
            gc.unfreeze()
        if collecting:
            gc.enable()


def fields_of(pairs: Iterable[tuple[str, str]]) -> Fields:
    grouped: dict[str, list[str]] = {}
    for name, value in pairs:
        grouped.setdefault(name, []).append(value)
    return {name: values[0] if len(values) == 1 else values for name, values in grouped.items()}


def pairs_of(fields: Fields) -> Pairs:
    return [(name, one) for name, all in fields.items() for one in ([all] if isinstance(all, str) else all)]


def header(pairs: Iterable[tuple[str, str]], name: str) -> str:
    return next((value for key, value in pairs if key.lower() == name), "")


def parse_query(query: str) -> Fields:
    return fields_of(parse_qsl(query, keep_blank_values=True))


def origin(scheme: str, host: str, port: int | None) -> str:
    usual = port in (None, 443 if scheme == "https" else 80)
    return f"{scheme}://{host}" if usual else f"{scheme}://{host}:{port}"


def split_url(url: str) -> tuple[str, str, str]:
    """The origin, path and query of a stored URL."""
    address, _, query = url.partition("?")
    slash = address.index("/", 8)
    return address[:slash], address[slash:], query


def path_of(url: str) -> str:
    """Decoded, but for `%2F` and `%25`: `a%2Fb` is one segment, and `a/b` is two."""
    path = split_url(url)[1]
    return unquote(re.sub("%2[Ff5]", lambda it: f"%25{it[0][1:].upper()}", path)) if "%" in path else path


def host_of(url: str) -> str:
    return re.sub(r":\d+$", "", split_url(url)[0].partition("://")[2]).lower()


def as_text(body: bytes) -> str | None:
    """Nothing for a binary body."""
    with suppress(UnicodeDecodeError):
        return None if b"\0" in body else body.decode()
    return None


def is_textual(content_type: str) -> bool:
    return bool(re.match(r"text/|[^;]*(json|[/+]xml|javascript|urlencoded)", content_type, re.IGNORECASE))


def parse_json(text: str | bytes) -> Any:
    """The value, or `NOT_JSON`. Unlike orjson, this keeps integers of any size whole."""
    try:
        value = json.loads(text, parse_constant=int)  # `int` refuses NaN and Infinity
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()  # lone surrogates cannot be stored
    except (ValueError, RecursionError):
        return NOT_JSON
    level = [value]
    for _ in range(MAX_DEPTH):
        nested = [part for part in level if isinstance(part, dict | list)]
        if not nested:
            return value
        level = [child for part in nested for child in (part.values() if isinstance(part, dict) else part)]
    return NOT_JSON


def dump_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def decoded(body: bytes, encoding: str, limit: int = MAX_BODY) -> bytes | None:
    """The body without its content encoding. Nothing if it is broken, too large or of another kind."""
    if not body or encoding.lower() in ("", "identity"):
        return body
    with suppress(Broken, TooLarge):
        return inflate(body, limit)
    return None


def quoted(target: str) -> str:
    """As a careful client would send it."""
    return quote(target, safe="!#$%&'()*+,/:;=?@[]~", errors="surrogateescape")


def storable(text: str) -> str:
    """With no lone surrogates, as bytes that are not UTF-8 leave behind."""
    return text.encode(errors="replace").decode()


async def read_request(request: Request, limit: int) -> tuple[str, Pairs, bytes]:
    """Its URL, headers and decoded body."""
    body = await request.read(limit)
    return (
        f"{origin(request.scheme, request.host, request.port)}/{quoted(request.target.removeprefix('/'))}",
        [(name, storable(value)) for name, value in request.headers.items()],
        decoded(body, request.headers.get("content-encoding", ""), MAX_REQUEST_BODY) or body,
    )


def call_of(method: str, url: str, headers: Pairs, body: bytes) -> Call:
    call = Call(method=method.upper(), url=url, headers=fields_of((k.lower(), v) for k, v in headers))
    content_type, text = header(headers, "content-type"), as_text(body)
    if not body:
        return call
    if content_type.lower().startswith("multipart/form-data") and (form := _multipart(content_type, body)):
        call["form"] = form
    elif text is None:
        call["sha256"] = hashlib.sha256(body).hexdigest()
    elif isinstance(value := parse_json(text), dict | list):
        call["json"] = value
    elif "x-www-form-urlencoded" in content_type.lower():
        call["form"] = parse_query(text)
    else:
        call["text"] = text
    return call


def _multipart(content_type: str, body: bytes) -> Fields:
    """The parts by name. An upload is its file's name, whatever it holds."""
    from email.parser import BytesParser

    pairs = []
    with suppress(RecursionError):
        message = BytesParser().parsebytes(f"Content-Type: {content_type}\r\n\r\n".encode() + body)
        for part in message.walk():
            name, content = (
                part.get_param("name", header="content-disposition"),
                part.get_payload(decode=True),
            )
            if isinstance(name, str) and isinstance(content, bytes):
                upload = part.get_filename() is not None
                pairs.append((name, "(a file)" if upload else content.decode(errors="replace")))
    return fields_of(pairs)
