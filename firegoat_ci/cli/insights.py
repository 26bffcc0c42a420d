"""`firegoat-ci insights`."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from datetime import datetime
from pathlib import Path

import click
from click.core import ParameterSource

from firegoat_ci.cli import options
from firegoat_ci.cli.history import open_history
from firegoat_ci.errors import UsageError
from firegoat_ci.report import terminal
from firegoat_ci.report.terminal import Line, Piece, Styled
from firegoat_ci.store import insights
from firegoat_ci.store.history_branch import BRANCH
from firegoat_ci.store.history_clone import CloneHistory, author
from firegoat_ci.store.history_records import CardEdit, CardStatus
from firegoat_ci.store.insights import Card
from firegoat_ci.text import count

_STATUS = click.Choice(insights.STATUSES, case_sensitive=False)
_COLOURS = {"open": "yellow", "accepted": "cyan", "fixed": "green", "dismissed": None}


@click.group(invoke_without_command=True)
@click.option("--status", type=_STATUS, help="Only the cards with this status.")
@click.option("--all", "everything", is_flag=True, help="Fixed and dismissed cards too.")
@options.history
@options.as_json
@click.pass_context
def command(
    context: click.Context, status: CardStatus | None, everything: bool, history: Path, as_json: bool
) -> None:
    """List the recommendations of many rollouts, merged into cards."""
    if context.invoked_subcommand:
        if any(context.get_parameter_source(name) is not ParameterSource.DEFAULT for name in context.params):
            raise UsageError(f"Put the options after `{context.invoked_subcommand}`.")
        return
    wanted = [status] if status else insights.STATUSES if everything else ["open", "accepted"]
    cards = [card for card in insights.cards(open_history(history)) if card.status in wanted]
    if as_json:
        _show_json([_as_json(card) for card in cards])
    elif cards:
        head = ["Card", "Status", ">Rollouts", "Last seen", "Assignee", "Title"]
        terminal.show(terminal.table(head, list(map(_row, cards))))
    else:
        terminal.show([f"No card is {' or '.join(wanted)}."])


@command.command()
@click.argument("card")
@options.history
@options.as_json
def show(card: str, history: Path, as_json: bool) -> None:
    """Show a card with its evidence and comments. CARD is its id, or the start of it."""
    found = insights.find(insights.cards(open_history(history)), card)
    if as_json:
        _show_json(_as_json(found))
    else:
        terminal.show(_lines(found))


@command.command()
@click.argument("title")
@click.option("--detail", default="", help="What to change, and why.")
@click.option("--assignee")
@options.history
def add(title: str, detail: str, assignee: str | None, history: Path) -> None:
    """Add a card of your own."""
    _save(open_history(history), insights.new_card(author(), title, detail, assignee), "Added")


@command.command()
@click.argument("card")
@click.option("--status", type=_STATUS)
@click.option("--assignee", help="An empty name unassigns.")
@click.option("--comment")
@options.history
def edit(
    card: str, status: CardStatus | None, assignee: str | None, comment: str | None, history: Path
) -> None:
    """Change a card's status or assignee, or comment on it."""
    if status is None and assignee is None and comment is None:
        raise UsageError("Say what to change, with --status, --assignee or --comment.")
    opened = open_history(history)
    found = insights.find(insights.cards(opened), card)
    _save(opened, found.edit(author(), status=status, assignee=assignee, comment=comment), "Updated")


def _save(history: CloneHistory, change: CardEdit, verb: str) -> None:
    history.add_edit(change)
    where = f"on the branch {BRANCH}" if history.shared else f"in {history.folder}"
    terminal.show([f"{verb} {change.card} {where}: {change.title}"])


def _status(card: Card) -> Styled:
    return Styled("reopened" if card.reopened else card.status, _COLOURS[card.status])


def _row(card: Card) -> list[Piece]:
    seen = f"{card.last_seen:%Y-%m-%d}"
    return [card.id, _status(card), f"{card.rollouts:,}", seen, card.assignee or "", card.title]


def _lines(card: Card) -> Iterator[Line]:
    yield Styled(card.title, bold=True)
    assigned = f" · assigned to {card.assignee}" if card.assignee else ""
    yield [f"{card.id} · ", _status(card), f" · {count(card.rollouts, 'rollout')}{assigned}"]
    yield from ["", *card.detail.splitlines()]
    if card.evidence:
        rows = [[x.run, x.rollout, ", ".join(map(str, x.turns)), x.title] for x in card.evidence]
        yield ""
        yield from terminal.table(["Run", "Rollout", "Turns", "In its words"], rows)
    for comment in card.comments:
        yield ""
        yield Styled(f"{comment.by}, {comment.at:%Y-%m-%d}", dim=True)
        yield from comment.text.splitlines()


def _as_json(card: Card) -> dict[str, object]:
    nested = {name: [asdict(item) for item in getattr(card, name)] for name in ("evidence", "comments")}
    return vars(card) | nested


def _show_json(document: object) -> None:
    terminal.show_json(json.dumps(document, indent=2, default=datetime.isoformat))
