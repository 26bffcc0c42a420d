"""The dashboard's pages, by name. They hold no script and no inline style, so a strict policy fits.

A server adds its own with `Site(history, nav=..., templates=...)`: its templates are found first, and
can extend the built-in ones as `dashboard/NAME`.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from jinja2 import BaseLoader, ChoiceLoader, Environment, FileSystemLoader, PrefixLoader, StrictUndefined

from firegoat_ci.errors import UsageError
from firegoat_ci.report import wording
from firegoat_ci.report.dashboard import benchmark, lanes
from firegoat_ci.report.page import ASSETS
from firegoat_ci.store import insights
from firegoat_ci.store.history import History
from firegoat_ci.store.history_records import CardStatus, PastRun
from firegoat_ci.store.history_series import Timeline, timelines
from firegoat_ci.text import count

POLICY = "default-src 'none'; style-src 'self'; img-src 'self'; base-uri 'none'; form-action 'self'"
MOST_CARDS = 100  # in a column
MOST_RELEASES = 200
_EXPORT_MARK = ".firegoat-dashboard"


@dataclass(frozen=True)
class Link:
    label: str
    href: str


NAV = (
    Link("Prompts", "index.html"),
    Link("Benchmark", "benchmark.html"),
    Link("Releases", "releases.html"),
    Link("Insights", "insights.html"),
)


@dataclass(frozen=True)
class Column:
    status: CardStatus
    cards: list[insights.Card]
    total: int


def environment(templates: BaseLoader | None = None) -> Environment:
    own = FileSystemLoader(Path(__file__).with_name("templates"))
    loader = ChoiceLoader([*([templates] if templates else []), own, PrefixLoader({"dashboard": own})])
    env = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    words = (wording.percent, wording.interval, wording.delta, wording.day, wording.money, wording.duration)
    env.filters |= {function.__name__: function for function in words}
    env.filters |= {"of": count, "gate_text": wording.gate_text, "lane_href": lanes.lane_href}
    env.filters |= {"agent": benchmark.agent_of, "code_parts": wording.code_parts}
    return env


class Site:
    """The history as it was when first read. Make another when `History.revision` changes."""

    def __init__(
        self,
        history: History,
        *,
        reports: Mapping[str, str] | None = None,
        nav: Sequence[Link] = NAV,
        templates: BaseLoader | None = None,
    ) -> None:
        """`reports` has the address of report.html, by run id, for the runs that have one at hand."""
        self._history = history
        self._env = environment(templates)
        self._env.globals |= {
            "nav": nav,
            "run_href": partial(_run_href, reports or {}),
            "reports": reports or {},
        }

    @cached_property
    def runs(self) -> list[PastRun]:
        return list(self._history.runs())

    @cached_property
    def lanes(self) -> dict[str, tuple[Timeline, lanes.LaneCard]]:
        """By the name of the lane's page."""
        lines = timelines(self.runs)
        return {card.href: (line, card) for line, card in zip(lines, lanes.lane_cards(lines), strict=True)}

    @cached_property
    def board(self) -> list[Column]:
        cards = insights.cards(self._history)
        by_status = {
            status: [card for card in cards if card.status == status] for status in insights.STATUSES
        }
        return [Column(status, own[:MOST_CARDS], len(own)) for status, own in by_status.items()]

    def _pages(self) -> dict[str, Callable[[], object]]:
        """Templates, with what each is given as `page`."""

        def cards() -> list[lanes.LaneCard]:
            return [card for _, card in self.lanes.values()]

        return {
            "index.html": lambda: lanes.prompts_page(cards()),
            "badge.svg": lambda: lanes.prompts_page(cards()),
            "benchmark.html": lambda: benchmark.benchmark_page(cards()),
            "releases.html": lambda: [run for run in self.runs if run.release][:MOST_RELEASES],
            "insights.html": lambda: self.board,
        }

    def names(self) -> Iterator[str]:
        yield from ("style.css", "icon.svg", *self._pages(), *self.lanes)

    def render(self, name: str, **context: object) -> str | None:
        """Null if there is no such page. `context` is for a server's own templates."""
        if name == "style.css":
            return "".join(
                (ASSETS / part).read_text(encoding="utf-8") for part in ("base.css", "dashboard.css")
            )
        if name == "icon.svg":
            return (ASSETS / name).read_text(encoding="utf-8")
        if make := self._pages().get(name):
            return self.template(name, here=name, page=make(), **context)
        if name in self.lanes:
            return self.template(
                "lane.html", here="index.html", page=lanes.lane_page(*self.lanes[name]), **context
            )
        return None

    def template(self, name: str, /, **context: object) -> str:
        """`here` is the address of the navigation's link to mark."""
        return self._env.get_template(name).render(context)

    def export(self, folder: Path) -> None:
        try:
            if not (folder / _EXPORT_MARK).exists() and any(folder.glob("[!.]*")):
                raise UsageError(
                    f"{folder} holds other files, which this could overwrite. Name a new folder."
                )
            folder.mkdir(parents=True, exist_ok=True)
            for mark in (_EXPORT_MARK, ".nojekyll"):
                (folder / mark).touch()
            for name in self.names():
                (folder / name).write_text(self.render(name) or "", encoding="utf-8")
            for stale in folder.glob("lane-*-??????.html"):
                if stale.name not in self.lanes:
                    stale.unlink()
        except OSError as error:
            raise UsageError(f"Cannot write the dashboard in {folder}: {error.strerror}.") from error


def _run_href(reports: Mapping[str, str], run_id: str, job_url: str | None) -> str | None:
    """The run's report, else its CI job. Anyone who can push wrote that address, so only the web's count."""
    return reports.get(run_id) or (job_url if (job_url or "").startswith(("https://", "http://")) else None)
