"""Maps URLs, redirects and cookies that name a preview back to the production name."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import urlsplit

from firegoat_ci.gateway.hosts import DEFAULT_PORTS, authority_of
from firegoat_ci.urlmap.edits import Edit

# How JSON, scripts and query strings spell a URL.
_SPELLINGS = [
    str.maketrans(table)
    for table in ({"/": "/"}, {"/": r"\/"}, {"/": r"\u002F"}, {"/": r"\u002f"}, {"/": "%2F", ":": "%3A"})
]
_SCHEMES = ("https:", "http:", "wss:", "ws:", "")
_LINK_STARTS = ('href="', "href='", 'src="', "src='", 'action="', "](", "url(", 'url("', "url('")
# The host, port or last segment ends here. A full stop may end the sentence.
_ENDS = rb"(?![\w~-]|[.:]\w|%3A\d)"
_UNDECIDED = (b"", b"..", b"::", b"%3A0")


@dataclass(frozen=True)
class Preview:
    scheme: str
    host: str
    port: int
    prefix: str  # empty, or a path with no slash at its end
    query: str

    @classmethod
    def at(cls, url: str) -> "Preview":
        parts = urlsplit(url)
        port = parts.port or DEFAULT_PORTS[parts.scheme]
        return cls(parts.scheme, parts.hostname or "", port, parts.path.rstrip("/"), parts.query)

    @property
    def authority(self) -> str:
        return authority_of(self.scheme, self.host, self.port)

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{self.authority}"

    def url_for(self, target: str) -> str:
        extra = f"{'&' if '?' in target else '?'}{self.query}" if self.query else ""
        return f"{self.origin}{self.prefix}{target}{extra}"

    def without_prefix(self, path: str) -> str:
        """A path on the preview as a path on production."""
        rest = path.removeprefix(self.prefix)
        if not self.prefix or rest == path or rest[:1] not in ("", "/", "?", "#"):
            return path
        return f"/{rest.lstrip('/')}"


class _Spelling:
    """Absolute links in one spelling. Its pattern starts with plain text, which `re` finds quickly."""

    def __init__(self, table: Mapping[int, str], hosts: Mapping[str, str]) -> None:
        def spelt(text: str) -> bytes:
            return text.translate(table).encode()

        self._slashes, self._colon = spelt("//"), spelt(":")
        self._insecure = (spelt("http:"), spelt("ws:"))
        self._hosts = {spelt(place): host.encode() for place, host in hosts.items()}
        places = b"|".join(map(re.escape, sorted(self._hosts, key=len, reverse=True)))
        self._pattern = re.compile(b"%b(%b)%b" % (re.escape(self._slashes), places, _ENDS))
        self.links = [spelt(f"{scheme}//") + place for scheme in _SCHEMES for place in self._hosts]

    def rewrite(self, data: bytes) -> bytes:
        parts = self._pattern.split(data) if self._slashes[0] in data else [data]
        for index in range(1, len(parts), 2):
            if parts[index - 1].endswith(self._insecure):
                parts[index - 1] = parts[index - 1].removesuffix(self._colon) + b"s" + self._colon
            parts[index] = self._slashes + self._hosts[parts[index]]
        return b"".join(parts)


@lru_cache(maxsize=8)  # hosts share one, unless they share a preview
def _absolute_links(hosts: frozenset[tuple[str, str]]) -> Edit:
    spellings = [_Spelling(table, dict(hosts)) for table in _SPELLINGS]

    def rewrite(data: bytes) -> bytes:
        for spelling in spellings:
            data = spelling.rewrite(data)
        return data

    return Edit(rewrite, (link + end for each in spellings for link in each.links for end in _UNDECIDED))


def _relative_links(prefix: str) -> Edit:
    pairs = [
        (f'href="{prefix}"', 'href="/"'),
        *((f"{start}{prefix}/", f"{start}/") for start in _LINK_STARTS),
    ]
    replacements = {old.encode(): new.encode() for old, new in pairs}

    def rewrite(data: bytes) -> bytes:
        for old, new in replacements.items():
            data = data.replace(old, new)
        return data

    return Edit(rewrite, replacements)


def link_edits(host: str, previews: Mapping[str, Preview]) -> list[Edit]:
    """For what `host`'s preview sends, which may link to the other previews too."""
    own = previews[host]
    # Its own name comes last, and so wins where two hosts share a preview.
    hosts = {
        authority + preview.prefix: name
        for name, preview in (*previews.items(), (host, own))
        for authority in (preview.authority, authority_of("", preview.host, preview.port))
    }
    absolute = _absolute_links(frozenset(hosts.items()))
    return [absolute, _relative_links(own.prefix)] if own.prefix else [absolute]


def cookie_for(host: str, preview: Preview, cookie: str) -> str:
    pair, *attributes = cookie.split(";")
    for index, attribute in enumerate(attributes):
        name, _, value = (part.strip() for part in attribute.partition("="))
        domain = f".{value.lower().lstrip('.')}"
        if name.lower() == "path":
            attributes[index] = f" {name}={preview.without_prefix(value)}"
        elif name.lower() == "domain" and not f".{host}".endswith(domain):
            attributes[index] = f" {name}={host}" if f".{preview.host}".endswith(domain) else attribute
    return ";".join([pair, *attributes])
