"""Maps URLs, redirects and cookies that name a preview back to the production name."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

from firegoat_ci.gateway.hosts import DEFAULT_PORTS, authority_of
from firegoat_ci.urlmap.edits import Edit

# How JSON, scripts and query strings spell a URL.
_SPELLINGS = [
    str.maketrans(table)
    for table in ({"/": "/"}, {"/": r"\/"}, {"/": r"\u002F"}, {"/": r"\u002f"}, {"/": "%2F", ":": "%3A"})
]
_SCHEMES = {"https:": "https:", "http:": "https:", "wss:": "wss:", "ws:": "wss:", "": ""}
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


def _absolute_links(host: str, preview: Preview) -> Iterator[tuple[str, str]]:
    for authority in {preview.authority, authority_of("", preview.host, preview.port)}:
        for scheme, secure in _SCHEMES.items():
            for spelling in _SPELLINGS:
                link = f"{scheme}//{authority}{preview.prefix}"
                yield link.translate(spelling), f"{secure}//{host}".translate(spelling)


def link_edit(host: str, previews: Mapping[str, Preview]) -> Edit:
    """For what `host`'s preview sends, which may link to the other previews too."""
    own = previews[host]
    # Its own name comes last, and so wins where two hosts share a preview.
    pairs = [pair for item in (*previews.items(), (host, own)) for pair in _absolute_links(*item)]
    absolute = {old.encode(): new.encode() for old, new in pairs}
    starts = _LINK_STARTS if own.prefix else ()
    relative = {f"{start}{own.prefix}/".encode(): f"{start}/".encode() for start in starts}
    relative |= {f'href="{own.prefix}"'.encode(): b'href="/"'} if own.prefix else {}
    choices = b"|".join(map(re.escape, sorted(absolute, key=len, reverse=True)))
    pattern = re.compile(b"|".join([b"(?:%b)%b" % (choices, _ENDS), *map(re.escape, relative)]))
    replacements = absolute | relative
    hints = {preview.host.replace(":", "%3A").encode() for preview in previews.values()}
    hints |= {
        text.encode() for text in (own.prefix, *(preview.host for preview in previews.values())) if text
    }

    def rewrite(data: bytes) -> bytes:
        if any(hint in data for hint in hints):
            return pattern.sub(lambda found: replacements[found[0]], data)
        return data

    return Edit(rewrite, [*relative, *(link + end for link in absolute for end in _UNDECIDED)])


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
