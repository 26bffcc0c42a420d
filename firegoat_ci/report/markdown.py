"""The pull request's comment, the job summary and summary.md."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from firegoat_ci.gates.comparison import METRICS, Sample
from firegoat_ci.records.run import Change, LaneResult, Run
from firegoat_ci.report import escaping, findings, wording
from firegoat_ci.report.escaping import code, prose
from firegoat_ci.text import count

ICONS = {"passed": "✅", "failed": "❌", "insufficient": "⚠️"}
OPEN_ROWS = 10  # a table longer than this has its tail folded
OPEN_CAUSES = 4


@dataclass(frozen=True)
class _Detail:
    """How many items each part may hold."""

    good_rows: int
    bad_rows: int
    causes: int
    lines: int


# In the order in which things are given up: passing lanes go first, and failures last.
_DETAILS = (
    _Detail(good_rows=1000, bad_rows=1000, causes=40, lines=100),
    _Detail(good_rows=1000, bad_rows=1000, causes=15, lines=10),
    _Detail(good_rows=0, bad_rows=1000, causes=15, lines=10),
    _Detail(good_rows=0, bad_rows=OPEN_ROWS, causes=OPEN_CAUSES, lines=5),
    _Detail(good_rows=0, bad_rows=0, causes=1, lines=1),
)


def render(run: Run, *, limit: int = 60_000, link: str | None = None, notes: Sequence[str] = ()) -> str:
    """At most `limit` bytes of UTF-8. `notes` are plain text, which may hold `code`."""
    comment = _Comment(run, link, notes)
    for detail in _DETAILS:
        text = "\n\n".join(filter(None, comment.blocks(detail))) + "\n"
        if len(text.encode()) <= limit:
            return text
    return comment.bare(limit)


def _fold(summary: str, body: str) -> str:
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>" if body else ""


def _bullets(lines: Sequence[str], most: int) -> str:
    more = [f"and {len(lines) - most:,} more"] if len(lines) > most else []
    return "\n".join(f"- {line}" for line in [*lines[:most], *more])


def _unbroken(figure: str) -> str:
    """A narrow column must wrap the lane's name, never a figure."""
    return prose(figure).replace(" ", "\u00a0").replace("–", "–\u2060").replace("−", "−\u2060")


def _with_change(figure: str, change: Change | None) -> str:
    if not change or not (delta := _unbroken(wording.delta(change))):
        return figure
    return f"{figure}<br><b>{delta}</b>" if change.significant else f"{figure}<br><sub>{delta}</sub>"


def _gate(lane: LaneResult) -> str:
    passes, _, rate = wording.gate_text(lane.gate, lane.planned).rstrip(")").partition(" (")
    return _unbroken(passes) + (f"<br><sub>{_unbroken(rate)}</sub>" if rate else "")


class _Comment:
    def __init__(self, run: Run, link: str | None, notes: Sequence[str]) -> None:
        self.run = run
        self.link = link
        self.notes = [prose(note, 500) for note in (*notes, *run.notes)]
        self.titles = {lane: prose(title, 80) for lane, title in wording.lane_titles(run).items()}
        lanes = wording.worst_first(run)
        self.bad = [lane for lane in lanes if wording.needs_attention(lane)]
        self.good = [lane for lane in lanes if not wording.needs_attention(lane)]
        self.causes = findings.causes(self.bad)
        self.warnings = [prose(line, 400) for line in findings.warnings(run)]

    def head(self) -> str:
        facts = [prose(part) for part in wording.totals(self.run)] if self.run.lanes else []
        if self.run.source.commit:
            facts.append(code(self.run.source.commit[:7]))
        if self.link:
            facts.append(escaping.link("Full report", self.link))
        return f"### {ICONS[self.run.verdict]} {prose(wording.headline(self.run))}\n\n{' · '.join(facts)}"

    def blocks(self, detail: _Detail) -> Iterator[str]:
        yield self.head()
        if self.run.interrupted:
            yield f"> [!WARNING]\n> The run ended before its lanes did: {prose(self.run.interrupted)}"
        if self.notes:
            yield "> [!NOTE]\n> " + "\n>\n> ".join(self.notes[: max(detail.lines, 3)])
        yield from self.lanes(detail)
        yield from self.explanations(detail)
        if self.bad:
            # A preview that went down, or a blocked host, may be the real cause.
            yield _bullets([f"⚠️ {line}" for line in self.warnings], detail.lines)
        reach = [self.reach(item) for item in sorted(findings.reach(self.run), key=lambda x: x.reached)]
        yield "<br>".join(reach[:3])
        yield _fold(count(len(reach) - 3, "more target"), _bullets(reach[3:], detail.lines))
        yield from self.folded(detail)

    def bare(self, limit: int) -> str:
        """The verdict, and as many names of failing lanes as fit."""
        text = f"{self.head()}\n\n"
        room = limit - len(text.encode()) - len(f"and {len(self.bad):,} more\n")
        for index, lane in enumerate(self.bad):
            name = f"{ICONS[lane.verdict]} {code(lane.id)} "
            if (room := room - len(name.encode())) < 0:
                text += f"and {len(self.bad) - index:,} more\n"
                break
            text += name
        return text.encode()[:limit].decode(errors="ignore")

    def lanes(self, detail: _Detail) -> Iterator[str]:
        bad, good = self.bad[: detail.bad_rows], self.good[: detail.good_rows]
        rows = bad + good
        shown = len(rows) if len(rows) <= OPEN_ROWS else min(len(bad), OPEN_ROWS)
        yield self.table(rows[:shown])
        # Every failing lane is named in the open, even where its row is folded or left out.
        for verdict, label in (("failed", "Also failed"), ("insufficient", "Also undecided")):
            if names := [code(lane.id) for lane in self.bad[shown:] if lane.verdict == verdict]:
                yield f"**{label if shown else label[5:].capitalize()}:** {', '.join(names)}"
        yield _fold(count(len(rows) - shown, "more lane" if shown else "lane"), self.table(rows[shown:]))
        if left_out := len(self.good) - len(good):
            yield f"The full report has {count(left_out, 'more lane')}, none of which blocks."
        if rows and any(baseline.changes for baseline in self.run.baselines.values()):
            yield (
                "<sub>Intervals are 95%, and metrics are means. Under a figure is its change from the "
                "baseline, in bold if that is more than noise.</sub>"
            )

    def table(self, lanes: Sequence[LaneResult]) -> str:
        head = (
            "| Lane | Passed | Interval | Gate | Time | Cost | Errors | Interruptions |\n"
            "|:--|--:|--:|:--|--:|--:|--:|--:|\n"
        )
        return head + "\n".join(map(self.row, lanes)) if lanes else ""

    def row(self, lane: LaneResult) -> str:
        baseline = self.run.baselines.get(lane.id)
        changes = {change.measure: change for change in baseline.changes} if baseline else {}
        sample = Sample.of(lane)
        name = f"{ICONS[lane.verdict] if lane.gate.blocking else '➖'} {self.titles[lane.id]}"
        if caveats := wording.caveats(lane):
            name += f"<br><sub>{', '.join(caveats)}</sub>"
        passes = f"**{lane.passed}/{lane.graded}**" if lane.graded else wording.UNKNOWN
        cells = [
            name,
            _with_change(passes, changes.get("pass_rate")),
            _unbroken(wording.interval(lane.interval)),
            _gate(lane),
            *(_with_change(_unbroken(wording.figure(m, sample.mean(m))), changes.get(m)) for m in METRICS),
        ]
        return f"| {' | '.join(cells)} |"

    def explanations(self, detail: _Detail) -> Iterator[str]:
        reasons = [
            f"**{self.titles[lane.id]}**: {prose(wording.short_reason(lane))}"
            for lane in self.bad
            if lane.verdict == "insufficient"
        ]
        if not reasons and not self.causes:
            return
        yield "#### Why"
        causes = [self.cause(cause) for cause in self.causes]
        shown = min(OPEN_CAUSES, detail.causes)
        lists = (_bullets(reasons, min(detail.lines, 5)), _bullets(causes[:shown], shown))
        yield "\n".join(filter(None, lists))
        if rest := causes[shown:]:
            yield _fold(count(len(rest), "more cause"), _bullets(rest, detail.causes - shown))

    def cause(self, cause: findings.Cause) -> str:
        names = [self.titles[lane] for lane, _ in cause.lanes.most_common(3)]
        if len(cause.lanes) > 3:
            names.append(count(len(cause.lanes) - 3, "other lane"))
        what = f"failed {code(cause.check.slug)}" if cause.check else "failed" if cause.graded else "ungraded"
        line = (
            f"**{count(cause.size, 'rollout')}** {what} in <i>{', '.join(names)}</i><br>{prose(cause.text)}"
        )
        place = code(cause.example.id) + (f", turn {cause.turn}" if cause.turn else "")
        quote = f"\n  > {code(cause.evidence.quote)}" if cause.evidence else ""
        return f"{line}{quote}<br><sub>Rollout {place}</sub>"

    def reach(self, item: findings.Reach) -> str:
        target = f" → {code(item.target)}" if item.target else ""
        return f"{'' if item.reached else '⚠️ '}{code(item.name)}{target}: {item.text}"

    def folded(self, detail: _Detail) -> Iterator[str]:
        run = self.run
        for line in list(findings.missing_baselines(run))[: detail.lines]:
            yield f"<sub>{prose(line, 600)}</sub>"
        sections = {
            "Warnings": [] if self.bad else self.warnings,
            "Recommendations": [
                f"{prose(title)} ({count(number, 'rollout')})"
                for title, number in findings.recommendations(run)[:10]
            ],
            "Failures that do not block": [self.cause(cause) for cause in findings.causes(self.good)],
            "What competitors were asked": [
                f"{code(lane.id)}: {prose(lane.task, 500)}" for lane in run.lanes if lane.competitor
            ],
            "Skipped": [f"{code(lane.id)}: {prose(lane.reason)}" for lane in run.skipped],
        }
        for title, lines in sections.items():
            yield _fold(f"{title} ({len(lines):,})", _bullets(lines, detail.lines))
