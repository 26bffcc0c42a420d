"""Holding the judge's quotes against the evidence."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from firegoat_ci.judge.dossier import Passage, Source, margin, squeeze, word
from firegoat_ci.records.rollout import Citation
from firegoat_ci.records.trace import ToolCall, Trace
from firegoat_ci.text import one_line

# A shorter quote is found almost anywhere, so it counts only as a whole line.
SHORTEST_QUOTE = 6
LONGEST_QUOTE = 400
_AROUND = 300
_BEST_FIRST = ("proof", "words", "context")
_WORD = re.compile(r"\\[nrt]|(\w+)")  # an escaped line break parts words as a real one does


@dataclass(frozen=True)
class Found:
    source: Source
    passage: Passage
    quote: str  # as the source has it


def source_name(given: str) -> str:
    """`Turn 5`, `5` and `## turn:5 (agent)` all mean `turn:5`."""
    name = given.strip().lstrip("# ")
    if numbered := re.fullmatch(r"(turn|request)?\W{0,3}([0-9]{1,9})(?: \(.*)?", name, re.I):
        return f"{(numbered[1] or 'turn').lower()}:{int(numbered[2])}"
    return "diff" if re.fullmatch(r"diff(?:[: ].*)?", name, re.I) else re.sub(r"^file: +", "file:", name)


def find(source: Source, quote: str) -> Found | None:
    """Where the source holds the quote's words. Of a quote with gaps, it must hold every piece."""
    quote = quote[: 10 * LONGEST_QUOTE]
    if whole := _find_piece(source, quote):
        return whole
    labels = {f"{passage.label}:" for passage in source.passages}
    pieces = [piece for piece in re.split(r"\n|\.{3,}|…", quote) if piece.strip() not in labels]
    if not all(
        any(_as_held(passage, piece) for passage in source.passages) for piece in filter(_words, pieces)
    ):
        return None
    found = filter(None, (_find_piece(source, piece) for piece in pieces))
    return min(
        found, key=lambda each: (_BEST_FIRST.index(each.passage.weight), -len(each.quote)), default=None
    )


def not_found(name: str, quote: str, sources: Iterable[Source]) -> str:
    """Tells the judge which quote failed, and how to mend it."""
    wanted = squeeze(quote)
    if len(wanted) < SHORTEST_QUOTE:
        advice = f"Quote a whole line, or {SHORTEST_QUOTE} characters or more."
    else:
        holders = (s.name for s in sources if any(wanted in passage.squeezed for passage in s.passages))
        holder = next(holders, None)
        advice = f"It is in {holder}." if holder else "Copy a short stretch of one line, or leave it out."
    return f"{word(name)} does not hold this quote. {advice}\n{margin(one_line(quote, 100))}"


def _find_piece(source: Source, piece: str) -> Found | None:
    for passage in sorted(source.passages, key=lambda passage: _BEST_FIRST.index(passage.weight)):
        held = _as_held(passage, piece)
        if len(held) >= SHORTEST_QUOTE or (held and held in map(str.strip, passage.text.splitlines())):
            return Found(source, passage, held[:LONGEST_QUOTE])
    return None


def _as_held(passage: Passage, piece: str) -> str:
    """The passage's own spelling of the piece, or nothing.

    Models add and drop escapes, spaces and a diff's signs as they copy, so only the words must agree.
    """
    text, piece = passage.squeezed, squeeze(re.sub(r"(?m)^\| ?", "", piece))
    if piece in text:
        return piece
    wanted, words = " ".join(match[0] for match in _words(piece)), _words(text)
    joined = " ".join(match[0] for match in words)
    if len(wanted) < SHORTEST_QUOTE or (start := joined.find(wanted)) < 0:
        return ""
    first = joined.count(" ", 0, start)
    return text[words[first].start() : words[first + wanted.count(" ")].end()]


def _words(text: str) -> list[re.Match[str]]:
    return [match for match in _WORD.finditer(text) if match[1]]


def as_citation(found: Found, trace: Trace) -> Citation:
    """A quote from a file, the diff or the network log joins the trace, where citations can point to it."""
    kind, _, number = found.source.name.partition(":")
    if kind == "turn":
        return Citation(turn=int(number), quote=found.quote)
    excerpt = _excerpt(found)
    if kind == "request" and found.passage is not found.source.passages[0]:
        excerpt = f"{found.source.passages[0].text}\n{excerpt}"
    # Kept as mere text, what proved nothing here proves nothing when the trace is judged again.
    proves = found.passage.weight == "proof"
    heading = f"The judge cited {found.source.name}"
    text = heading if proves else f"{heading}:\n{excerpt}"
    for turn in trace.turns:
        outputs = [call.output for call in turn.calls]
        if turn.phase == "check" and turn.text == text and outputs == ([excerpt] if proves else []):
            return Citation(turn=turn.number, quote=found.quote)
    arguments = {"source": found.source.name}
    call = ToolCall(id=f"check-{len(trace.turns) + 1}", name="read", arguments=arguments, output=excerpt)
    turn = trace.add("system", text, calls=[call] if proves else [], phase="check")
    return Citation(turn=turn.number, quote=found.quote)


def _excerpt(found: Found) -> str:
    text = found.passage.text
    match = re.search(r"\s+".join(map(re.escape, found.quote.split())), text)
    if match is None:
        return one_line(found.quote, LONGEST_QUOTE)
    return text[max(match.start() - _AROUND, 0) : match.end() + _AROUND]
