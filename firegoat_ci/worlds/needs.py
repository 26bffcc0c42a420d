"""What a recording asks of a request's headers: the same kind of credentials, and the same operation."""

import base64
import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache

from firegoat_ci.worlds import names
from firegoat_ci.worlds.recording import Call, pairs_of

# Headers that choose what the server does.
_OPERATION = ("range", "soapaction", "x-amz-target", "x-http-method-override")
# What an unset variable, or an example copied from the docs, leaves behind.
_NO_VALUE = re.compile(
    r"(bearer|basic|token|undefined|null|none|nil|\$\w+|\$?\{+[\w. ]+\}+|<[\w -]+>|your[_-][a-z_-]+)?",
    re.IGNORECASE,
)


@lru_cache(maxsize=1024)
def is_telling_header(name: str) -> bool:
    return (
        name in ("accept", "content-type", "cookie", *_OPERATION)
        or _names_version(name)
        or names.is_credential_header(name)
    )


def _names_version(name: str) -> bool:
    return name.endswith("version") and not re.search("stainless|sec-|client|sdk|app|lib|runtime", name)


def carries_secret(name: str, value: str) -> bool:
    """A header whose name says nothing was a credential if all of its value was a secret."""
    return name not in ("cookie", "proxy-authorization") and value.rpartition(" ")[2] == names.PLACEHOLDER


def needs_credentials(call: Call) -> bool:
    """Of a stored request."""
    return names.PLACEHOLDER in f"{call['url']} {call.get('headers')}"


def is_given(credential: str) -> bool:
    return not _NO_VALUE.fullmatch(credential.strip())


@dataclass(frozen=True)
class Needs:
    credentials: frozenset[tuple[str, str]]  # a header, and its scheme or nothing
    cookies: frozenset[str]  # any one will do
    operation: frozenset[tuple[str, str]]
    versions: frozenset[tuple[str, str]]
    sends_json: bool
    accept: str
    present: frozenset[str] = field(compare=False)  # every header that has a value

    @classmethod
    def of(cls, call: Call, ignored: frozenset[str]) -> "Needs":
        pairs = [(name.lower(), value) for name, value in pairs_of(call.get("headers", {}))]
        headers = {name: value for name, value in pairs if name not in ignored and is_telling_header(name)}
        jar = names.cookies_of(";".join(value for name, value in pairs if name == "cookie"))
        schemes = {name: _scheme(name, headers[name]) for name in headers if names.is_credential_header(name)}
        schemes = {name: "" for name, v in pairs if carries_secret(name, v) and name not in ignored} | schemes
        return cls(
            credentials=frozenset((name, scheme) for name, scheme in schemes.items() if scheme is not None),
            cookies=frozenset(
                name
                for name in jar
                if is_given(jar[name]) and "cookie" in headers and not names.is_idle(name)
            ),
            operation=frozenset((name, headers[name]) for name in _OPERATION if name in headers),
            versions=frozenset(pair for pair in headers.items() if _names_version(pair[0])),
            sends_json="json" in call and "json" in headers.get("content-type", "").lower(),
            accept=headers.get("accept", ""),
            present=frozenset(name for name, value in pairs if is_given(value)),
        )

    def lacking_in(self, given: "Needs") -> list[str]:
        """The credentials that the recording had and the request has not."""
        lacking = [
            f"it has no {f'{scheme.title()} ' if scheme else ''}credentials in the header {name}"
            for name, scheme in sorted(self.credentials - given.credentials)
            if names.is_credential_header(name) or name not in given.present
        ]
        cookies = names.identifying_cookies(sorted(self.cookies))
        by_header = any(not re.search("[cx]srf", name) for name, _ in self.credentials)
        if cookies and not by_header and given.cookies.isdisjoint(cookies):
            lacking.append(f"it has no cookie {' or '.join(cookies[:3])}")
        return lacking

    def unmet_by(self, given: "Needs") -> list[str]:
        unmet = self.lacking_in(given)
        wanted, sent = dict(self.operation | self.versions), dict(given.operation | given.versions)
        # Most APIs have a default version, so only another version is a difference.
        for name in sorted(
            {name for name, _ in self.operation | given.operation} | (wanted.keys() & sent.keys())
        ):
            if wanted.get(name) != sent.get(name):
                unmet.append(
                    f"the header {name} is {sent.get(name, 'absent')}, not {wanted.get(name, 'absent')}"
                )
        if self.sends_json and not given.sends_json:
            unmet.append("it does not send JSON with Content-Type: application/json")
        return unmet


def _scheme(name: str, value: str) -> str | None:
    """Nothing where the header holds no credential."""
    scheme, _, rest = (
        value.strip().rpartition(" ") if name != "authorization" else value.strip().partition(" ")
    )
    if not rest:
        scheme, rest = "", scheme
    if scheme.lower() == "basic":
        with suppress(ValueError):
            rest = base64.b64decode(rest).decode().strip(":")
    return (scheme.lower() if name == "authorization" else "") if is_given(rest) else None
