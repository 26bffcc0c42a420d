"""Turns captured exchanges into recordings that are safe to commit."""

import hashlib
import mimetypes
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from firegoat_ci.redaction import Redactor
from firegoat_ci.worlds import names
from firegoat_ci.worlds.needs import carries_secret, is_telling_header
from firegoat_ci.worlds.recording import (
    Call,
    Captured,
    Recording,
    Reply,
    as_text,
    call_of,
    dump_json,
    fields_of,
    header,
    in_bulk,
    is_textual,
    parse_json,
    split_url,
)
from firegoat_ci.worlds.scrub import Scrubber

INLINE_JSON = 100_000
INLINE_TEXT = 500

# They describe one transfer, or change with every reply and would fill a diff.
_PASSING_HEADER = re.compile(
    r":.*|connection|keep-alive|transfer-encoding|content-(length|encoding|md5)|upgrade|trailer|date|age"
    r"|expires|via|alt-svc|server|server-timing|nel|report-to|reporting-endpoints|strict-transport-security"
    r"|content-security-policy.*|cf-.*|x-cache.*|x-amz-(cf-.*|id-2)|x-served-by|x-timer|x-runtime|proxy-.*"
    r"|.*(request|trace)-?id|traceparent|surrogate-key|x-.*cache-key"
)
# Clients check these against a hash that another reply gave them.
_CHECKSUMMED = re.compile(r"\.(metadata|mod|pom|module)$|/dists/.*Release|/(blobs|manifests)/sha256")


@dataclass
class Batch:
    recordings: list[Recording] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict)  # by `Reply.file`


@in_bulk()
def prepare(
    exchanges: Sequence[Captured], secrets: Mapping[str, str] = {}, patterns: Sequence[str] = ()
) -> Batch:
    scrubber = Scrubber()
    for secret in secrets.values():
        scrubber.remember(secret)
    for exchange in exchanges:  # only to learn the secrets
        _call(exchange, scrubber)
        _reply(exchange, scrubber, {})
    scrubber.finish_learning(Redactor(secrets, patterns))
    batch = Batch()
    for exchange in exchanges:
        request, response = _call(exchange, scrubber), _reply(exchange, scrubber, batch.files)
        batch.recordings.append(Recording(request=request, response=response))
    return batch


def body_id(body: bytes) -> str:
    return hashlib.sha256(body).hexdigest()[:20]


def _call(exchange: Captured, scrubber: Scrubber) -> Call:
    raw = call_of(exchange.method, exchange.url, exchange.request_headers, exchange.request_body)
    origin = split_url(exchange.url)[0]
    call = Call(method=raw["method"], url=origin + scrubber.url(exchange.url.removeprefix(origin)))
    headers = [
        (name, value)
        for name, value in scrubber.headers(exchange.request_headers)
        if is_telling_header(name) or carries_secret(name, value)
    ]
    if kept := [(name, value.partition("; boundary=")[0]) for name, value in headers if value != "*/*"]:
        call["headers"] = fields_of(sorted(kept, key=lambda pair: pair[0]))
    if "json" in raw:
        call["json"] = scrubber.value(raw["json"])
    elif "form" in raw:
        call["form"] = scrubber.value(raw["form"])
    elif "text" in raw:
        call["text"] = scrubber.text(raw["text"])
    elif "sha256" in raw:
        call["sha256"] = raw["sha256"]
    return call


def _reply(exchange: Captured, scrubber: Scrubber, files: dict[str, bytes]) -> Reply:
    reply, body = Reply(status=exchange.status), exchange.response_body
    lasting = [pair for pair in exchange.response_headers if not _PASSING_HEADER.fullmatch(pair[0].lower())]
    if headers := scrubber.headers(lasting):
        reply["headers"] = fields_of(sorted(headers, key=lambda pair: pair[0]))
    if body is None:
        reply["body_missing"] = True
    if not body:
        return reply
    path = split_url(exchange.url)[1]
    media_type = header(headers, "content-type").partition(";")[0].strip().lower()
    checksummed = _CHECKSUMMED.search(path)
    text = None if checksummed else as_text(body)
    if text is None and is_textual(media_type) and not checksummed and b"\0" not in body:
        # In another character set, what tells of a secret is still ASCII, and Latin-1 keeps every byte.
        body = scrubber.text(body.decode("latin-1")).encode("latin-1", "backslashreplace")
    elif text is None:
        body = scrubber.binary(body)
    elif "json" in media_type and isinstance(value := parse_json(text), dict | list):
        value = scrubber.value(value)
        if len(body) <= INLINE_JSON:
            reply["json"] = value
            return reply
        body = dump_json(value).encode()
    else:
        issues_token = names.meaning(path.rpartition("/")[2]) == "secret" or path.endswith("login")
        text = scrubber.url(text) if media_type == "application/x-www-form-urlencoded" else text
        text = scrubber.token_reply(text) if issues_token else scrubber.text(text)
        if len(text) <= INLINE_TEXT:
            reply["text"] = text
            return reply
        body = text.encode()
    extension = mimetypes.guess_extension(media_type) or (".bin" if text is None else ".txt")
    reply["file"] = f"bodies/{body_id(body)}{extension}"
    files[reply["file"]] = body
    return reply
