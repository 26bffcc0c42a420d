"""An organisation's history as the static dashboard has it, kept until it changes."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path

from jinja2 import FileSystemLoader

from firegoat_ci.report.dashboard.site import NAV, Link, Site
from firegoat_ci.server.results import sum_up
from firegoat_ci.server.state import Caller
from firegoat_ci.store.history import History

_NAV = (
    NAV[0],
    Link("Runs", "runs.html"),
    *(link for link in NAV[1:] if link.label != "Releases"),
    Link("Review", "review.html"),
    Link("Setup", "setup.html"),
)


class _EveryReport(Mapping[str, str]):
    """Each eval in the history has its report here."""

    def __getitem__(self, eval_id: str) -> str:
        return f"report.html?id={eval_id}"

    def __iter__(self) -> Iterator[str]:
        return iter(())

    def __len__(self) -> int:
        return 1


def site_of(caller: Caller) -> Site:
    """Only for functions that run `apart`."""
    sum_up(caller)
    kept, revision = _kept(caller.history.folder), caller.history.revision()
    if revision not in kept:
        kept.clear()
        kept[revision] = _site(caller.history)
    return kept[revision]


@lru_cache(maxsize=16)
def _kept(folder: Path) -> dict[object, Site]:
    return {}


@lru_cache(maxsize=1)
def plain_site() -> Site:
    """For the pages that read no history."""
    return _site(History(Path()))


def _site(history: History) -> Site:
    templates = FileSystemLoader(Path(__file__).with_name("templates"))
    return Site(history, reports=_EveryReport(), nav=_NAV, templates=templates)
