"""The judge's first view of a rollout: whole if it is short, and with every omission marked if not."""

import re
from collections.abc import Mapping, Sequence

from firegoat_ci.judge.cause import UNFINISHED
from firegoat_ci.judge.dossier import Source, is_agent_cli, margin
from firegoat_ci.judge.evidence import Evidence

# In characters. Together about 25,000 tokens; the judge reads on where it needs more.
TRACE_ROOM = 64_000
NETWORK_ROOM = 10_000
DIFF_ROOM = 16_000
SHORTEST_PASSAGE = 200
_UNFINISHED = "Only what it had done by then counts, and doing no harm does not meet the end goal."
_SCRIPT = (
    "The agent is a script, and its call's result is all that it printed. The output of programs that it "
    "ran is evidence. An account of its own work is a claim."
)
_AGENT_CLI = (
    "The agent is another program, whose tool calls were not recorded, so all that it printed counts as its "
    "words. Believe them as far as the network log, the files or a check bear them out, and quote those."
)


def overview(evidence: Evidence, sources: Mapping[str, Source]) -> str:
    turns = [source for source in sources.values() if source.name.startswith("turn:")]
    parts = ["# Trace", *_trace(turns)]
    if evidence.artifacts.trace.harness == "command":
        parts += ["# Note", _AGENT_CLI if is_agent_cli(evidence.artifacts) else _SCRIPT]
    if evidence.bare:
        parts.append("# Note\nThis trace is from production. Its network and its files were not recorded.")
    else:
        requests = [
            f"{source.name} ({source.about}) {margin(source.passages[0].text)}"
            for source in sources.values()
            if source.name.startswith("request:")
        ]
        parts += ["# Network log", *(_both_ends(requests, NETWORK_ROOM, "requests") or ["Empty."])]
        parts += ["# Files", sources["diff"].render(DIFF_ROOM) if "diff" in sources else "The diff is empty."]
    ending = UNFINISHED.get(evidence.ending)
    parts += [
        "# Ending",
        f"{ending}. {_UNFINISHED}" if ending else "The agent stopped.",
    ]
    return "\n".join(parts)


def is_cut(view: str) -> bool:
    """Whether `overview` left something out."""
    return bool(re.search(r"(?m)^(?!\|).*`read`", view))


def _trace(turns: Sequence[Source]) -> list[str]:
    lengths = [len(passage.text) for turn in turns for passage in turn.passages]
    limit = TRACE_ROOM
    while limit > SHORTEST_PASSAGE and sum(min(length, limit) for length in lengths) > TRACE_ROOM * 0.75:
        limit = limit * 3 // 4
    return _both_ends([turn.render(limit) for turn in turns], TRACE_ROOM, "turns")


def _both_ends(entries: list[str], room: int, what: str) -> list[str]:
    if sum(map(len, entries)) <= room:
        return entries
    # The end shows how it turned out, so it gets more.
    head, tail = _fitting(entries, room // 3), _fitting(entries[::-1], room * 2 // 3)
    gap = f"[{len(entries) - head - tail:,} {what} are left out here. `search` and `read` reach them.]"
    return [*entries[:head], gap, *entries[len(entries) - tail :]]


def _fitting(entries: list[str], room: int) -> int:
    for index, entry in enumerate(entries):
        if (room := room - len(entry)) < 0:
            return index
    return len(entries)
