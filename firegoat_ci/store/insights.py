"""Cards: the recommendations of many rollouts, merged, with what people did about them.

Nothing stores a card. It is worked out from the runs' advice and people's edits, which only ever add up.
"""

import hashlib
import os
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from firegoat_ci.errors import UsageError
from firegoat_ci.store.history import History
from firegoat_ci.store.history_records import Advice, CardEdit, CardStatus, Sighting
from firegoat_ci.store.insights_match import Groups
from firegoat_ci.text import one_line

STATUSES: tuple[CardStatus, ...] = ("open", "accepted", "fixed", "dismissed")
MOST_EVIDENCE = 10
MOST_WORDINGS = 50
LONGEST_TITLE = 200
LONGEST_TEXT = 10_000


@dataclass(frozen=True)
class Evidence:
    run: str
    at: datetime
    url: str | None  # of the CI job
    lane: str
    rollout: str
    turns: list[int]
    title: str


@dataclass(frozen=True)
class Comment:
    by: str
    at: datetime
    text: str


@dataclass
class Card:
    id: str
    title: str
    detail: str
    first_seen: datetime
    last_seen: datetime
    status: CardStatus = "open"
    own: bool = False  # a person wrote it
    reopened: bool = False
    assignee: str | None = None
    rollouts: int = 0
    lanes: Counter[str] = field(default_factory=Counter)  # rollouts, by lane
    wordings: Counter[str] = field(default_factory=Counter)
    evidence: deque[Evidence] = field(default_factory=lambda: deque(maxlen=MOST_EVIDENCE))  # newest first
    comments: list[Comment] = field(default_factory=list)
    status_at: datetime | None = None

    def edit(
        self,
        by: str,
        *,
        status: CardStatus | None = None,
        assignee: str | None = None,
        comment: str | None = None,
    ) -> CardEdit:
        """For `History.add_edit`. An empty assignee unassigns."""
        return CardEdit(
            card=self.id,
            by=by,
            title=self.title,
            detail=self.detail,
            wordings=[title for title, _ in self.wordings.most_common(MOST_WORDINGS)],
            own=self.own,
            status=status,
            assignee=assignee and one_line(assignee, 100),
            comment=None if comment is None else _checked("comment", comment, LONGEST_TEXT),
        )


def new_card(by: str, title: str, detail: str = "", assignee: str | None = None) -> CardEdit:
    """For `History.add_edit`. Recommendations that say the same become its evidence."""
    return CardEdit(
        card=os.urandom(4).hex(),
        by=by,
        title=one_line(_checked("title", title, LONGEST_TITLE)),
        detail=detail.strip() and _checked("detail", detail, LONGEST_TEXT),
        own=True,
        assignee=assignee and one_line(assignee, 100),
    )


def _checked(what: str, text: str, limit: int) -> str:
    if not 0 < len(text.strip()) <= limit:
        raise UsageError(f"A card's {what} needs 1 to {limit:,} characters; this has {len(text.strip()):,}.")
    return text.strip()


def cards(history: History) -> list[Card]:
    """By status, then the most often seen first."""
    board = _Board()
    for edit in history.edits():
        board.apply(edit)
    for advice in history.advice():
        board.add(advice)
    return sorted(board.cards.values(), key=lambda c: (STATUSES.index(c.status), -c.rollouts, c.title))


def find(among: Sequence[Card], id_or_start: str) -> Card:
    found = [card for card in among if card.id.startswith(id_or_start.strip().lower())]
    if len(found) == 1 and id_or_start.strip():
        return found[0]
    problem = f"{len(found)} cards' ids start with" if found else "There is no card"
    raise UsageError(f"{problem} {id_or_start!r}. `firegoat-ci insights --all` lists them.")


class _Board:
    """Edits come first, so that a card that a person has touched claims its recommendations."""

    def __init__(self) -> None:
        self.cards: dict[str, Card] = {}
        self._groups: Groups[str] = Groups()

    def apply(self, edit: CardEdit) -> None:
        if edit.card not in self.cards:
            self.cards[edit.card] = Card(edit.card, edit.title, edit.detail, edit.at, edit.at, own=edit.own)
            self._groups.found(edit.card, edit.title, edit.detail)
        card = self.cards[edit.card]
        for title in edit.wordings:
            self._groups.pin(card.id, title)
        if edit.status:
            card.status, card.status_at = edit.status, edit.at
        if edit.assignee is not None:
            card.assignee = edit.assignee or None
        if edit.comment:
            card.comments.append(Comment(edit.by, edit.at, edit.comment))

    def add(self, advice: Advice) -> None:
        counted = set()
        for item in advice.sightings:
            key = self._groups.place(
                hashlib.sha256(item.title.encode()).hexdigest()[:8], item.title, item.detail
            )
            if key not in self.cards:
                self.cards[key] = Card(key, item.title, item.detail, advice.started_at, advice.started_at)
            self.cards[key].wordings[item.title] += 1
            if (key, item.rollout) not in counted:
                counted.add((key, item.rollout))
                _count(self.cards[key], advice, item)


def _count(card: Card, advice: Advice, item: Sighting) -> None:
    at = advice.started_at
    card.first_seen, card.last_seen = min(card.first_seen, at), at
    card.rollouts += 1
    card.lanes[item.lane] += 1
    card.evidence.appendleft(
        Evidence(advice.run, at, advice.url, item.lane, item.rollout, item.turns, item.title)
    )
    # Only the default branch can show that a fix did not hold: another may simply lack it.
    if card.status == "fixed" and card.status_at and at > card.status_at and not advice.aside:
        card.status, card.reopened = "open", True
