"""Replaces secrets with `[secret:NAME]`. It runs before any text is cut, stored or judged."""

import base64
import html
import json
import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any
from urllib.parse import quote, quote_plus

from firegoat_ci.records.network import Exchange, Message
from firegoat_ci.records.rollout import Artifacts, Rollout
from firegoat_ci.text import plain

# A shorter value also occurs by chance: it is replaced only as a whole word, and never in ids or hosts.
DISTINCTIVE_LENGTH = 6

# Each starts with literal text and looks behind only after it, which lets `re` skip ahead quickly.
_START = r"(?:(?<![\w-]{0})|(?<=\\[nrt]{0})|(?<=%[0-9A-F][0-9A-F]{0}))"
_TOKENS = (
    ("sk-", r"(?:ant|proj|svcacct|admin)-[\w-]{24,}|[A-Za-z0-9]{32,}"),  # Anthropic, OpenAI
    ("gh", r"[pousr]_[A-Za-z0-9][\w.-]{29,}(?<!\.)"),
    ("github_pat_", r"\w{30,}"),
    ("glpat-", r"[\w-]{20,}"),
    ("npm_", r"[A-Za-z0-9]{36,}"),
    ("pypi-", r"AgE[\w-]{40,}"),
    ("hf_", r"[A-Za-z0-9]{34,}"),
    ("xox", r"[abeprs]-\d[A-Za-z0-9-]{16,}"),  # Slack
    ("sk_", r"(?:live|test)_[A-Za-z0-9]{24,}"),  # Stripe
    ("rk_", r"(?:live|test)_[A-Za-z0-9]{24,}"),
    ("whsec_", r"[A-Za-z0-9+/]{24,}=*"),
    ("AKIA", r"[A-Z0-9]{16}\b"),  # AWS
    ("ASIA", r"[A-Z0-9]{16}\b"),
    ("AIza", r"[\w-]{35,}"),  # Google
    ("eyJ", r"[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]{8,}"),  # JSON Web Tokens
)
_PRIVATE_KEY = (
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----"
    r"(?:[A-Za-z0-9+/=\s\\]|(?<=\n)-(?!----E)){40,20000}(?:-----END [A-Z ]{0,32}-----)?"
)
# `$NAME` and `${NAME}` in source code are not passwords, and the judge needs to see that.
_PASSWORD = r"""://[^\s/:"'<>\[]*+:(?!\$[A-Z_]+@)([^\s/"'<>{}\\]+)@"""
# What a diff, or a listing with line numbers, puts before each line.
_MARGIN = re.compile(r"\n(?:[+-]| {0,8}[0-9]{1,8}[\t:→])")

Span = tuple[int, int, str]  # start, end, name


class Redactor:
    def __init__(self, secrets: Mapping[str, str] = {}, patterns: Sequence[str] = ()) -> None:
        self._secrets = [(name, value) for name, value in secrets.items() if value.strip()]
        self._patterns = tuple(patterns)

    def with_secrets(self, more: Mapping[str, str]) -> "Redactor":
        """A name that is given again hides its old value too."""
        wider = Redactor(more, self._patterns)
        wider._secrets = self._secrets + wider._secrets
        return wider

    def text(self, text: str) -> str:
        return self._free_text.replace(text)

    def known_values(self, text: str) -> str:
        """Hides only the given secrets. For an agent's model, which must see tokens that it is issued."""
        return self._known.replace(text)

    def value(self, value: Any) -> Any:
        """A redacted copy of anything JSON-like."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, Mapping):
            return {self._atom(key): self.value(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.value(item) for item in value]
        return self._atom(value)

    def artifacts(self, artifacts: Artifacts) -> Artifacts:
        trace = artifacts.trace.model_copy()
        trace.harness_version = self._atom(trace.harness_version)
        trace.turns = [turn.model_copy() for turn in trace.turns]
        for turn in trace.turns:
            turn.calls = [call.model_copy() for call in turn.calls]
            turn.text, turn.reasoning = self.text(turn.text), self.text(turn.reasoning)
            for call in turn.calls:
                call.id, call.name = self._atom(call.id), self._atom(call.name)
                call.arguments, call.output = self.value(call.arguments), self.text(call.output)
        network = [self._exchange(exchange) for exchange in artifacts.network]
        return Artifacts(trace, network, self.text(artifacts.diff), dict(artifacts.images))

    def rollout(self, rollout: Rollout) -> Rollout:
        """A copy with its free text redacted."""
        copy = Rollout.model_validate(rollout.model_dump())  # quicker than a deep copy
        copy.cause, copy.failure_reason = self.value(copy.cause), self.value(copy.failure_reason)
        copy.warnings = self.value(copy.warnings)
        for check in copy.checks:
            check.criterion, check.reason = self._atom(check.criterion), self.text(check.reason)
            for citation in check.citations:
                citation.quote = self.text(citation.quote)
        for advice in copy.recommendations:
            advice.title, advice.detail = self.text(advice.title), self.text(advice.detail)
        for friction in copy.friction:
            friction.description = self.text(friction.description)
        return copy

    def _exchange(self, exchange: Exchange) -> Exchange:
        path, mark, query = self._atom(exchange.target or "").partition("?")
        return exchange.model_copy(
            update={
                "host": self._atom(exchange.host),
                "method": self._atom(exchange.method),
                "target": exchange.target and path + mark + self.text(query),
                "request": exchange.request and self._message(exchange.request),
                "response": exchange.response and self._message(exchange.response),
                "error": self.value(exchange.error),
            }
        )

    def _message(self, message: Message) -> Message:
        headers = [(self._atom(name), self.text(value)) for name, value in message.headers]
        return message.model_copy(update={"headers": headers, "body": self.value(message.body)})

    def _atom(self, value: Any) -> Any:
        """An id, host, key or number: changed only by a secret too long to be there by chance."""
        if value is None or isinstance(value, bool):
            return value
        redacted = self._structure.replace(str(value))
        return value if redacted == str(value) else redacted

    @cached_property
    def _free_text(self) -> "_Finder":
        return _Finder(self._secrets, self._patterns, short_words=True)

    @cached_property
    def _structure(self) -> "_Finder":
        return _Finder(self._secrets, self._patterns, short_words=False)

    @cached_property
    def _known(self) -> "_Finder":
        return _Finder(self._secrets, None, short_words=False)


class _Finder:
    def __init__(
        self, secrets: list[tuple[str, str]], patterns: Sequence[str] | None, *, short_words: bool
    ) -> None:
        """With no `patterns`, it looks for no well-known shapes either."""
        self.literals: dict[str, str] = {}  # spelling to name
        self.encoded: dict[str, str] = {}  # base64, hex and long values, which tools print wrapped
        # Text that any match holds, the pattern, the group to replace, and its name.
        self.shapes: list[tuple[str, re.Pattern[str], int, str]] = []
        for name, value in secrets:
            for part in parts_of(value):
                self.encoded |= dict.fromkeys(encodings_of(part), name)
                if len(part) >= DISTINCTIVE_LENGTH:
                    self.literals |= dict.fromkeys(spellings_of(part), name)
                elif short_words:
                    self.shapes += [(word, _whole_word(word), 0, name) for word in spellings_of(part)]
        if patterns is not None:
            for start, rest in _TOKENS:
                self.shapes.append(
                    (start, re.compile(f"{start}{_START.format(start)}(?:{rest})"), 0, "token")
                )
            self.shapes.append(("PRIVATE KEY", re.compile(_PRIVATE_KEY), 0, "private-key"))
            self.shapes.append(("@", re.compile(_PASSWORD), 1, "password"))
            self.shapes += [("", re.compile(pattern), 0, "redacted") for pattern in patterns]
        names = {name for name, _ in secrets} | {name for *_, name in self.shapes}
        self.markers = {f"[secret:{name}]": name for name in names}

    def replace(self, text: str) -> str:
        # Reports and the judge drop colour codes and NULs, which would join a secret that those had split.
        redacted = self._replace(text)
        shown = plain(redacted)
        if len(shown) < len(redacted) and (joined := self._replace(shown)) != shown:
            return joined
        return redacted

    def _replace(self, text: str) -> str:
        # A marker makes new word boundaries, so the result is looked at again.
        for _ in range(4):
            if not (spans := self._outside_markers(text)):
                break
            pieces, done = [], 0
            for start, end, name in spans:
                if start >= done:
                    pieces += [text[done:start], f"[secret:{name}]"]
                done = max(done, end)
            text = "".join([*pieces, text[done:]])
        return text

    def _outside_markers(self, text: str) -> list[Span]:
        spans = sorted(self._spans(text), key=lambda span: (span[0], -span[1]))
        if not spans or "[secret:" not in text:
            return spans
        marked = bytearray(len(text))
        for start, end, _ in _occurrences(self.markers, text):
            marked[start:end] = b"\1" * (end - start)
        return [span for span in spans if marked.find(1, span[0], span[1]) < 0]

    def _spans(self, text: str) -> Iterator[Span]:
        yield from _occurrences(self.literals, text)
        if self.encoded:
            yield from _wrapped_occurrences(self.encoded, text)
            # A line may start with base64's own + or -, so the text is searched both ways.
            bare, margins = _MARGIN.subn(lambda margin: " " * len(margin[0]), text)
            if margins:
                yield from _wrapped_occurrences(self.encoded, bare)
        for hint, pattern, group, name in self.shapes:
            if hint in text:
                for match in pattern.finditer(text):
                    if match[group] and not re.fullmatch(r"\[secret:[\w-]+\]", match[group]):
                        yield *match.span(group), name


def _occurrences(needles: Mapping[str, str], text: str) -> Iterator[Span]:
    for needle, name in needles.items():
        end = 0
        while (start := text.find(needle, end)) >= 0:
            end = start + len(needle)
            yield start, end, name


def _wrapped_occurrences(needles: Mapping[str, str], text: str) -> Iterator[Span]:
    """Finds needles whatever spaces and line breaks, escaped or not, fall inside them."""
    unescaped = text.replace("\\n", "  ").replace("\\r", "  ")  # keeps every offset
    spans = list(_occurrences(needles, "".join(unescaped.split())))
    if not spans:
        return
    places, shifts = [0], [0]
    for gap in re.finditer(r"\s+", unescaped):
        places.append(gap.start() - shifts[-1])
        shifts.append(shifts[-1] + len(gap[0]))
    for start, end, name in spans:
        yield (
            start + shifts[bisect_right(places, start) - 1],
            end + shifts[bisect_right(places, end - 1) - 1],
            name,
        )


def _whole_word(word: str) -> re.Pattern[str]:
    literal = re.escape(word)
    before = rf"(?:(?<![^\W_]{literal})|(?<=\\[nrt]{literal})|(?<=%[0-9A-F][0-9A-F]{literal}))"
    return re.compile(rf"{literal}{before}(?![^\W_])")


def parts_of(value: str) -> set[str]:
    """The value, and the pieces of it that get printed alone."""
    lines = {line.strip() for line in value.splitlines()}
    passwords = {found for found in re.findall(_PASSWORD, value) if value.count(found) == 1}
    # A brace on a line of its own gives nothing away.
    pieces = {line for line in lines if sum(map(str.isalnum, line)) > 2}
    return {value.strip(), *pieces, *(found for found in passwords if len(found) >= DISTINCTIVE_LENGTH)}


def spellings_of(part: str) -> set[str]:
    raw = _bytes(part)
    urls = {quote(raw), quote_plus(raw), *(quote(raw, safe) for safe in ("", "!*'()", "!*'();/?:@&=+$,#"))}
    urls |= {re.sub("%..", lambda escape: escape[0].lower(), url) for url in urls}
    strings = {json.dumps(part, ensure_ascii=only_ascii)[1:-1] for only_ascii in (True, False)}
    like_go = str.maketrans({"<": r"\u003c", ">": r"\u003e", "&": r"\u0026"})
    strings |= {
        form for s in strings for form in (s.replace("/", r"\/"), s.translate(like_go), json.dumps(s)[1:-1])
    }
    page = html.escape(part)
    numbered = page.replace("&#x27;", "&#39;")
    pages = {page, numbered, numbered.replace("&quot;", "&#34;"), html.escape(part, quote=False)}
    spellings = {part, repr(part)[1:-1], part.replace("'", r"'\''"), *urls, *strings, *pages}
    # Hostnames and header names reach the network log in lower case.
    return spellings | {part.lower()} if len(part) >= 2 * DISTINCTIVE_LENGTH else spellings


def encodings_of(part: str) -> set[str]:
    raw = _bytes(part)
    forms = {base64.b64encode(raw + ending).decode() for ending in (b"", b"\n")}
    for offset in range(3):
        # Only the characters that the value alone decides, whatever comes before and after it.
        shifted = base64.b64encode(bytes(offset) + raw).decode()
        forms.add(shifted[(offset * 8 + 5) // 6 : (offset + len(raw)) * 8 // 6])
    forms |= {form.replace("+", "-").replace("/", "_") for form in forms}
    forms |= {quote(form, safe="") for form in forms} | {raw.hex(), raw.hex().upper()}
    if len(part) >= 3 * DISTINCTIVE_LENGTH:
        forms.add(part)
    return {form for form in forms if len(form) > DISTINCTIVE_LENGTH}


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")  # as the environment held them
