"""Takes secrets out of exchanges. A secret is found by its place or shape, then removed wherever it is."""

import base64
import html
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any
from urllib.parse import quote, unquote, unquote_plus

from firegoat_ci.redaction import Redactor
from firegoat_ci.worlds import names
from firegoat_ci.worlds.names import JWT_PLACEHOLDER, PLACEHOLDER, is_secret, looks_random
from firegoat_ci.worlds.needs import is_given
from firegoat_ci.worlds.recording import Pairs, dump_json, parse_json

_MARKER = re.compile(r"\[secret:[\w-]+\]")
_RUN = re.compile(r"[A-Za-z0-9]{4,}")
_PARAMETER = re.compile(r"(?:^|(?<=[?&#;]))([\w.%\[\]-]{1,80})=((?:[^&#\s\"'<>\\]|'\b)++)")
# After these, the next segment of a path is a credential, as in Slack's, Discord's and Telegram's URLs.
_IN_PATH = re.compile(
    r"(/(?:services/T\w+/B\w+/|api/webhooks/\d+/|bot(?=\d+:)|(?:token|secret|api-?key|reset-password)/))"
    r"([\w:.-]{16,})"
)
# In what does not parse as JSON: a page's script, JSONP, a GraphQL argument, a reply that was cut short.
_MEMBER = re.compile(r"""(?<![\w-])([\w-]{2,60}+)("?)\s?: ?"((?:[^"\\\n]|\\.){1,4096}+)(?=")""")
_JWT = re.compile(r"eyJ[\w-]+\.eyJ[\w-]+\.[\w-]*")
_ASSIGNMENT = re.compile(r"""(?<![\w-])([\w-]{2,60}+)\\?["']?\s?[:=] ?(\\?["'])?([\w.~+/=@!*#%$^-]{6,}+)""")
_ELEMENT = re.compile(r"<(?:\w+:)?([\w-]{1,60}+)(?:\s[^<>]{0,200})?>([^<>\s]+)</")
_TAG = re.compile(r"<(?:input|meta)\s[^<>]{0,4000}>", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"""\b(name|value|content)=["']([^"']*)""", re.IGNORECASE)
_JSON_LINE = re.compile(r"(?m)(?:^|(?<=^data:)|(?<=^data: ))\{[^\r\n]*")
_BEARER = re.compile(r"(?<=Bearer )[\w.~+/=-]{12,}")
_SCHEME = re.compile(r"(bearer|basic) +", re.IGNORECASE)
_ANY_SCHEME = re.compile(r"([A-Za-z][\w-]{1,30}) +(?=\S)")
# Under these names there is often a mere word, such as `client_credentials`.
_VAGUE = re.compile(
    r"auth|authentication|oauth|pass|session|sig|signature|cookies?|credentials?", re.IGNORECASE
)
# Values that stand under a secret's name and are not one: `"jsonwebtoken": "^9.0.2"`, `"auth": "none"`.
_VERSION = r"[~^<>=v]*\s?\d{1,4}(\.[\dx*]{1,4}){1,2}(-(alpha|beta|rc|next)[.\d]*)?"
_HARMLESS = re.compile(rf"{_VERSION}( (\|\| |- )?{_VERSION})*|[*~^]\d{{0,3}}|true|false|null|none|latest|")


class Scrubber:
    """One for a whole import, which it must see twice: a token may be in a reply before it is known."""

    def __init__(self) -> None:
        self._redactor: Redactor | None = None
        self._known: dict[str, set[str]] = {}  # secrets as they may be spelt, by the ends of their words
        self._header_once = lru_cache(4096)(self._header)
        self._key_once = lru_cache(4096)(self._everywhere)

    def finish_learning(self, redactor: Redactor) -> None:
        """Until now it only noted secrets, and what it returned may still hold them."""
        self._redactor = redactor
        self._header_once.cache_clear()
        self._key_once.cache_clear()

    def url(self, url: str) -> str:
        return self._everywhere(_PARAMETER.sub(self._parameter, _IN_PATH.sub(self._segment, url)))

    def headers(self, pairs: Pairs) -> Pairs:
        return [
            (name.lower(), self._header_once(name.lower(), one))
            for name, value in pairs
            # Some tools join cookies with commas, and all but the first would pass for attributes.
            for one in (re.split(r", ?(?=[^\s=;,]+=)", value) if name.lower() == "set-cookie" else [value])
        ]

    def value(self, value: Any, name: str = "", *, within_secret: bool = False) -> Any:
        if isinstance(value, dict):
            inside = within_secret or names.meaning(name) == "secret"
            # In `{"name": "DB_PASSWORD", "value": ...}`, one field names the other.
            label = next((v for k in ("name", "key") if isinstance(v := value.get(k), str)), "")
            if inside or ("value" in value and names.meaning(label) == "secret"):
                labels: dict[Any, str] = {"value": "secret"}
            else:
                labels = {"code": "secret"} if "grant_type" in value else {}
            return {
                self._key_once(key): self.value(item, labels.get(key) or key, within_secret=inside)
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [self.value(item, name, within_secret=within_secret) for item in value]
        if isinstance(value, str):
            if _JWT.fullmatch(value):
                self.remember(value)
                return JWT_PLACEHOLDER
            if not _HARMLESS.fullmatch(value) and (
                is_secret(name, value)
                or (within_secret and looks_random(value) and names.meaning(name) != "id")
            ):
                return self._hide(value, name)
            return self.text(value)
        return 0 if type(value) is int and names.meaning(name) == "secret" else value

    def text(self, text: str) -> str:
        if (clean := self._json(text)) is not None:
            return clean
        if "{" in text:  # server-sent events, and JSON Lines
            text = _JSON_LINE.sub(lambda line: self._json(line[0]) or line[0], text)
        if "=" in text:
            text = _PARAMETER.sub(self._loose_parameter, text)
        if "<" in text:
            text = _ELEMENT.sub(self._element, _TAG.sub(self._tag, text))
        if "/" in text:
            text = _IN_PATH.sub(self._segment, text)
        if '"' in text:
            text = _MEMBER.sub(self._member, text)
        if "=" in text or ":" in text:
            text = _ASSIGNMENT.sub(self._assignment, text)
        if "Bearer " in text:
            text = _BEARER.sub(lambda token: self._hide(token[0]) if _has_digit(token[0]) else token[0], text)
        return self._everywhere(text)

    def token_reply(self, text: str) -> str:
        """The reply of an endpoint named for a secret, which may be that secret and nothing else."""
        return self._hide(text.strip()) if looks_random(text.strip()) else self.text(text)

    def binary(self, body: bytes) -> bytes:
        """Only a secret known from elsewhere is taken out: any other change would break a checksum."""
        if not self._known or not self._redactor:
            return body
        text = body.decode("latin-1")
        if sum(map(len, self._known.values())) > 400:
            return self._replace_known(text).encode("latin-1")
        for secret in sorted(set[str]().union(*self._known.values()), key=len, reverse=True):
            body = body.replace(secret.encode(), PLACEHOLDER.encode())
        return body

    def remember(self, secret: str) -> None:
        """Ordinary words and small numbers are not looked for elsewhere: they would be found everywhere."""
        if len(secret) < 8 or re.fullmatch(r"[A-Za-z][a-z_]{0,11}|\d{0,15}", secret) or PLACEHOLDER in secret:
            return
        plain = unquote(secret)
        spellings = {secret, plain, quote(plain, safe=""), html.escape(plain), plain.replace("/", r"\/")}
        for spelling in spellings:
            if word := max(_RUN.findall(spelling), key=len, default=""):
                for end in _ends(word):
                    self._known.setdefault(end, set()).add(spelling)

    def _json(self, text: str) -> str | None:
        if text.lstrip()[:1] not in ("{", "[") or not isinstance(value := parse_json(text), dict | list):
            return None
        return text if (clean := self.value(value)) == value else dump_json(clean)

    def _hide(self, secret: str, name: str = "") -> str:
        scheme = (_ANY_SCHEME if name.lower().endswith("authorization") else _SCHEME).match(secret)
        rest = secret[scheme.end() :] if scheme else secret
        if _has_digit(rest) or looks_random(rest) or not _VAGUE.fullmatch(name):
            self.remember(rest)
        if scheme and scheme[1].lower() == "basic":
            with suppress(ValueError):
                user, _, password = base64.b64decode(rest).decode().partition(":")
                self.remember(password or user)
        return (scheme[0] if scheme else "") + PLACEHOLDER

    def _header(self, name: str, value: str) -> str:
        if name in ("cookie", "set-cookie"):
            first, mark, attributes = value.partition(";") if name == "set-cookie" else (value, "", "")
            cookies = names.cookies_of(first)
            for cookie, content in cookies.items():
                if looks_random(content) or names.meaning(cookie) == "secret":
                    self.remember(content.strip('"'))
            kept = "; ".join(
                f"{cookie}={PLACEHOLDER if content else ''}" for cookie, content in cookies.items()
            )
            if not re.search(r"max-age=(0|-)", attributes, re.IGNORECASE):
                # A replay outlives the date, and a client would drop the cookie.
                attributes = re.sub(r"(?i);\s*expires=(?![^;]*19[67]\d)[^;]*", "", mark + attributes)[1:]
            return f"{kept};{attributes}" if attributes else kept
        if value and (names.is_credential_header(name) or name == "proxy-authorization"):
            return value if _HARMLESS.fullmatch(value) else self._hide(value, name)
        return self.text(self.url(value)) if name in ("location", "link") else self.text(value)

    def _parameter(self, match: re.Match[str]) -> str:
        value = unquote_plus(match[2])
        if is_secret(unquote(match[1]), value) and not _HARMLESS.fullmatch(value):
            self._hide(match[2], match[1])
            return f"{match[1]}={PLACEHOLDER}"
        # A value may itself be JSON, or a URL with a token in it.
        clean = self.text(value) if "%" in match[2] else value
        return match[0] if clean == value else f"{match[1]}={quote(clean, safe='')}"

    def _loose_parameter(self, match: re.Match[str]) -> str:
        """In free text, what looks like a parameter may be code: `a&&token=f(x)`."""
        return self._parameter(match) if re.fullmatch(r"[\w.~+/=%:@!*-]{6,}", match[2]) else match[0]

    def _assignment(self, match: re.Match[str]) -> str:
        name, quoted, value = match.groups()
        literal = _has_digit(value) or (quoted and looks_random(value))
        if not literal or names.meaning(name) != "secret" or _HARMLESS.fullmatch(value):
            return match[0]
        return match[0].removesuffix(value) + self._hide(value)

    def _member(self, match: re.Match[str]) -> str:
        name, quote_mark, value = match.groups()
        # Code says `credentials: "include"` and `token: "keyword"`.
        telling = not _VAGUE.fullmatch(name) if quote_mark else re.search("(?i)passw|secret", name)
        if telling and is_secret(name, value) and is_given(value) and not _HARMLESS.fullmatch(value):
            return match[0].removesuffix(value) + self._hide(value)
        return match[0]

    def _segment(self, match: re.Match[str]) -> str:
        return match[1] + self._hide(match[2]) if looks_random(match[2]) else match[0]

    def _element(self, match: re.Match[str]) -> str:
        if names.meaning(match[1]) != "secret" or _HARMLESS.fullmatch(match[2]):
            return match[0]
        return f"{match[0].removesuffix(match[2] + '</')}{self._hide(match[2])}</"

    def _tag(self, match: re.Match[str]) -> str:
        attributes = {name.lower(): value for name, value in _ATTRIBUTE.findall(match[0])}
        value = attributes.get("value") or attributes.get("content")
        if not value or not is_secret(attributes.get("name", ""), value):
            return match[0]
        self.remember(html.unescape(value))
        return _ATTRIBUTE.sub(
            lambda found: (
                found[0] if found[1].lower() == "name" else found[0].removesuffix(found[2]) + PLACEHOLDER
            ),
            match[0],
        )

    def _everywhere(self, text: str) -> str:
        if len(text) < 4 or not self._redactor:
            return text
        text = _MARKER.sub(PLACEHOLDER, self._redactor.text(text))
        return self._replace_known(text) if self._known else text

    def _replace_known(self, text: str) -> str:
        # By index, since a long recording can hold a fresh token in every exchange.
        ends = {end for word in _RUN.finditer(text) for end in _ends(word[0])}
        suspects = {secret for end in ends & self._known.keys() for secret in self._known[end]}
        for secret in sorted(suspects, key=len, reverse=True):
            text = text.replace(secret, PLACEHOLDER)
        return text


def _ends(word: str) -> tuple[str, str]:
    """Other text may be glued to one end of a secret, as in `%3D...` or `/bot...`."""
    return word[:8], word[-8:]


def _has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))
