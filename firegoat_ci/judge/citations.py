"""Holding the judge's quotes against the evidence."""

import re
from dataclasses import dataclass

from firegoat_ci.judge.dossier import Passage, Source, squeeze
from firegoat_ci.records.rollout import Citation
from firegoat_ci.records.trace import ToolCall, Trace
from firegoat_ci.text import one_line

# A shorter quote is found almost anywhere, so it counts only as a whole line.
SHORTEST_QUOTE = 6
LONGEST_QUOTE = 400
_AROUND = 300
_BEST_FIRST = ("proof", "words", "context")


@dataclass(frozen=True)
class Found:
    source: Source
    passage: Passage
    quote: str


def find(source: Source, quote: str) -> Found | None:
    """Where the source holds the quote, but for white space and the margin."""
    spellings = {squeeze(quote): None, squeeze(re.sub(r"(?m)^\| ?", "", quote)): None}
    for passage in sorted(source.passages, key=lambda passage: _BEST_FIRST.index(passage.weight)):
        for spelling in spellings:
            if _holds(passage, spelling):
                return Found(source, passage, spelling[:LONGEST_QUOTE])
    return None


def _holds(passage: Passage, quote: str) -> bool:
    if len(quote) >= SHORTEST_QUOTE:
        return quote in passage.squeezed
    return bool(quote) and any(line.strip() == quote for line in passage.text.splitlines())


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
