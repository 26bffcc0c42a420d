"""Keeps a target's secret headers out of what it sends back."""

import base64
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress

from firegoat_ci.definitions.plan import Env, Secret
from firegoat_ci.gateway.http1 import decode, encode
from firegoat_ci.redaction import DISTINCTIVE_LENGTH, encodings_of, parts_of, spellings_of
from firegoat_ci.urlmap.edits import Edit

_CREDENTIAL = re.compile("auth|bypass|cookie|key|password|secret|token", re.IGNORECASE)


def secret_values(declared: Env, headers: Mapping[str, str]) -> list[str]:
    """Those read from the environment, and credentials written out. A plain `true` is neither."""
    return [
        value
        for name, value in headers.items()
        if isinstance(declared.get(name), Secret)
        or (_CREDENTIAL.search(name) and len(value) > len("samesitenone"))
    ]


def _pieces(value: str) -> set[str]:
    """What a server may echo alone: a scheme's token, a cookie's value, a Basic password."""
    pieces = set(re.findall(r"(?:^[A-Za-z]+ +|\w=)([^\s;]+)", value))
    if value.lower().startswith("basic "):
        with suppress(ValueError):
            user, _, password = decode(base64.b64decode(value[6:])).partition(":")
            pieces.add(password or user)
    return parts_of(value) | {piece for piece in pieces if len(piece) >= DISTINCTIVE_LENGTH}


def mask_for(secrets: Iterable[str]) -> Edit | None:
    """It keeps every length, so binary framing and Content-Length stay right."""
    pieces = {piece for value in secrets for piece in _pieces(value) if piece}
    forms = {encode(form) for piece in pieces for form in spellings_of(piece) | encodings_of(piece)}
    # Masking a form spoils any longer one that holds it, and each needle costs a pass over the body.
    needles = sorted(form for form in forms if not any(other in form for other in forms - {form}))

    def mask(data: bytes) -> bytes:
        for needle in needles:
            if needle in data:
                data = data.replace(needle, b"*" * len(needle))
        return data

    return Edit(mask, needles) if needles else None
