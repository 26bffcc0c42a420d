"""The small languages inside the definitions. Each parser raises `ValueError` with a message for people."""

import re
from collections.abc import Iterable
from contextlib import suppress
from fractions import Fraction
from urllib.parse import urlsplit

from firegoat_ci.text import one_line

_DECIMAL = r"(?:[0-9]{1,12}(?:\.[0-9]{0,18})?|\.[0-9]{1,18})"
_HOST = r"[a-z0-9_](?:[a-z0-9_-]{0,62})(?:\.[a-z0-9_][a-z0-9_-]{0,62}){0,20}"
_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "QUERY", "TRACE", "*")


def rate(text: str) -> Fraction:
    if match := re.fullmatch(rf"({_DECIMAL})\s*(%?)", text.strip()):
        value = Fraction(match[1]) / (100 if match[2] else 1)
        if value <= 1:
            return value
    raise ValueError(f"{_shown(text)} is not a pass rate. Write it as 80% or 0.8.")


def seconds(text: str) -> float:
    pattern = rf"(?:({_DECIMAL})\s*h)?\s*(?:({_DECIMAL})\s*m(?:in)?)?\s*(?:({_DECIMAL})\s*s)?"
    if match := re.fullmatch(pattern, " ".join(text.lower().split())):
        total = sum(float(part or 0) * unit for part, unit in zip(match.groups(), (3600, 60, 1), strict=True))
        if total:
            return total
    raise ValueError(f"{_shown(text)} is not a length of time. Write it with a unit, as 90s, 15m or 1h.")


def size(text: str) -> int:
    if match := re.fullmatch(rf"({_DECIMAL})\s*([kmgt])i?b?", text.strip().lower()):
        total = int(float(match[1]) * (1 << 10 * ("kmgt".index(match[2]) + 1)))
        if total:
            return total
    raise ValueError(f"{_shown(text)} is not a size. Write it with a unit, as 512MB or 4GB.")


def dollars(text: str) -> float:
    if match := re.fullmatch(rf"\$?({_DECIMAL}(?:e-[0-9]{{1,2}})?)", text.strip()):
        return float(match[1])
    raise ValueError(f"{_shown(text)} is not an amount of US dollars. Write it as 25 or 0.50.")


def budget(text: str) -> float | None:
    try:
        return None if text.strip().lower() == "none" else dollars(text)
    except ValueError as error:
        raise ValueError(f"{error} For no limit, write none.") from None


def identifier(text: str) -> str:
    """Safe in lane ids, commit statuses and file names."""
    if len(text) > 64 or not re.fullmatch(r"[A-Za-z0-9_][\w-]*(?:\.[\w-]+)*", text, re.ASCII):
        raise ValueError(
            f"{_shown(text)} cannot be an id. Use up to 64 letters, digits, `-`, `_` and inner dots, "
            "such as send-message."
        )
    return text


def distinct(names: Iterable[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if seen.setdefault(name.lower(), name) != name:
            raise ValueError(f"'{seen[name.lower()]}' and '{name}' differ only in letter case. Rename one.")


def env_name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", text):
        # The text is not repeated: it may be the secret itself.
        raise ValueError(
            "Give the name of an environment variable, such as ACME_TOKEN, with no `$` or value."
        )
    return text


def plain_value(text: str) -> str:
    if "${{" in text:
        raise ValueError(
            "GitHub does not fill in ${{ }} here. Set a variable in the job, and write {env: NAME}."
        )
    return text


def header_name(text: str) -> str:
    if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", text, re.ASCII):
        raise ValueError(f"{_shown(text)} is not the name of a header.")
    return text


def hostname(text: str) -> str:
    host = text.strip().lower().removesuffix(".")
    if not host.isascii():
        host = host.encode("idna").decode()
    if not re.fullmatch(_HOST, host) or host == "localhost" or host.replace(".", "").isdigit():
        raise ValueError(
            f"{_shown(text)} is not a production hostname. "
            "Write it as docs.acme.com, with no scheme, port, path or wildcard."
        )
    return host


def web_url(text: str) -> str:
    url = text.strip()
    try:
        parts = urlsplit(url)
        whole = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        whole = False
    if not whole or re.search(r"[\s{}<>\x00-\x1f]", url):
        given = "This is empty, not" if not url else "This is not"
        raise ValueError(f"{given} a full http(s) URL, such as https://preview.acme.dev.")
    return url


def target_url(text: str) -> str:
    parts = urlsplit(url := web_url(text))
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise ValueError("A target takes no password, query or fragment. Send credentials as `headers`.")
    return url


def allowed_address(text: str) -> str:
    match = re.fullmatch(rf"(?:(?:\*\.)?{_HOST}|\[[0-9a-f:.]+\]):([0-9]{{1,5}})", text.strip().lower())
    if not match or not 0 < int(match[1]) < 1 << 16:
        raise ValueError(f"{_shown(text)} is not HOST:PORT. Write it as db.acme.com:5432 or *.acme.com:8443.")
    return match[0]


def request_pattern(text: str) -> tuple[str, str, str]:
    """Method, host and path. With no path, any path matches."""
    match = re.fullmatch(r"(?:(\S+)\s+)?(?:https?://)?([\w*.-]+)(/\S*)?", text.strip(), re.I | re.ASCII)
    if not match or (match[1] or "*").upper() not in _METHODS or match[2].upper() in _METHODS[:-1]:
        raise ValueError(
            f"{_shown(text)} is not `METHOD host/path`. Write it as `POST api.acme.com/v1/*`, with no port."
        )
    if is_loopback(match[2].lower()):
        raise ValueError("The sandbox's own servers are not in the network log. Use a `run` check.")
    return (match[1] or "*").upper(), match[2].lower().removesuffix("."), match[3] or "/*"


def status(text: str) -> str:
    if not re.fullmatch(r"[1-5](?:[0-9][0-9x]|xx)", text.lower()):
        raise ValueError(f"{_shown(text)} is not an HTTP status. Write it as 201 or 2xx.")
    return text.lower()


def regular_expression(text: str) -> str:
    try:
        matches_nothing = re.fullmatch(text, "")
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"This is not a regular expression: {error}.") from None
    if matches_nothing:
        raise ValueError("This pattern matches empty text. Make it need at least one character.")
    return text


def model_id(text: str) -> str:
    if not re.fullmatch(r"\w[\w.:/@\[\]-]{0,99}", text, re.ASCII):
        raise ValueError(f"{_shown(text)} is not a model's id, such as claude-sonnet-5-6.")
    return text


def version(text: str) -> str:
    if not re.fullmatch(r"[0-9][\w.+-]{0,39}", text, re.ASCII):
        raise ValueError(f"{_shown(text)} is not an exact version, such as 2.1.0.")
    return text


def _shown(text: str) -> str:
    return f"'{one_line(text, 80)}'"


def is_loopback(host: str) -> bool:
    return host in ("localhost", "127.0.0.1", "0.0.0.0", "::1") or host.endswith(".localhost")


def is_in_sandbox(url: str) -> bool:
    with suppress(ValueError):
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and is_loopback(parts.hostname or "")
    return False
