"""Telling, with no model, that two short texts say the same thing in other words."""

import math
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import Generic, TypeVar

Key = TypeVar("Key")

SAME = 0.65  # shared share of the titles' terms that is enough by itself
NEAR = 0.45  # enough when the details agree as well
DETAILS_AGREE = 0.5

# Grammar, and the words in which any advice is wrapped.
_FILLER = """a about add all also an and any are as at be been before better but by call can clarify clear
clearly could correct describe did do doc documentation document does each ensure explain explicit explicitly
fix for from give guide had has have how if improve in include instead into is it its make mention more must
need note of on or out page please provide rather require say section should show so specify state tell than
that the their them then there they this to up update use user was were what when where which will with
would you your"""
_SYNONYMS = (
    "auth authenticate authentication authorization authorize",
    "parameter param argument arg field",
    "environment env",
    "variable var",
    "example sample snippet",
    "config configure configuration",
    "install installation",
    "error failure exception",
    "paginate pagination paging",
    "wrong incorrect outdated stale",
    "method function",
    "endpoint route",
    "response reply",
    "package library",
    "limit quota",
    "quickstart tutorial",
    "remove delete drop",
)
_DIRECTIONS = {"add": 1, "include": 1, "remove": -1, "delete": -1, "drop": -1}
_REPHRASED = r"getting[ -]started|quick[ -]start"
# Ids and times, which differ in every rollout.
_VOLATILE = r"\b(?=[0-9a-f-]*\d)[0-9a-f-]{8,}\b|\b\d+(?:\.\d+)? ?m?s\b|\bturns? \d+"
# Exact things: snake_case, camelCase, --flags, /paths and status codes.
_NAME = r"\b[A-Za-z0-9]+_\w+|\b[A-Za-z][a-z]+[A-Z]\w+|(?<!\w)--\w[\w-]*|(?<![\w/])/\w[\w/]+|\b[1-5]\d\d\b"


def _stem(word: str) -> str:
    word = re.sub(r"(?<=..)(?:ie[sd]|(?<=if)ications?)$", "y", word)
    word = re.sub(r"(?<=...)(?:ing|ed|(?<!s)s)$", "", word)
    word = re.sub(r"(?<=..[st])ion$|(?<=....)ment$", "", word)
    return re.sub(r"(?<=..)e$|(?<=([bdgmnpt]))\1$", "", word)


@lru_cache(maxsize=1)
def _vocabulary() -> dict[str, str]:
    """Stems that stand for another, or for nothing."""
    same = {_stem(word): _stem(line.split()[0]) for line in _SYNONYMS for word in line.split()}
    return dict.fromkeys(map(_stem, _FILLER.split()), "") | same


@lru_cache(maxsize=50_000)
def _term(word: str) -> str:
    stem = _stem(word)
    return _vocabulary().get(stem, stem)


def _terms(text: str) -> frozenset[str]:
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text[:600]).lower().replace("'s ", " ")
    text = re.sub(_VOLATILE, " ", re.sub(_REPHRASED, "quickstart", text))
    return frozenset(filter(None, map(_term, re.findall(r"[^\W_]+", text))))


def _overlap(a: frozenset[str], b: frozenset[str]) -> float:
    return 2 * len(a & b) / (len(a) + len(b)) if a and b else 0


@dataclass(frozen=True)
class Wording:
    terms: frozenset[str]
    names: frozenset[str]
    detail: str
    direction: int  # 1 if it starts by asking to add something, -1 to remove it

    @classmethod
    def of(cls, title: str, detail: str = "") -> "Wording":
        names = frozenset(name.lower().replace("_", "") for name in re.findall(_NAME, title[:600]))
        direction = _DIRECTIONS.get(title.partition(" ")[0].lower(), 0)
        return cls(_terms(title) or frozenset([title.lower()]), names, detail, direction)

    def likeness(self, other: "Wording") -> float:
        """Zero unless they say the same. Texts that each name a thing that the other does not, differ."""
        if (self.names - other.names and other.names - self.names) or self.direction * other.direction < 0:
            return 0
        shared = _overlap(self.terms, other.terms)
        # "Install the Python SDK" and "Install the Node SDK": one word apart, and it is the one that counts.
        swapped = len(self.terms - other.terms) == len(other.terms - self.terms) == 1 and len(self.terms) < 5
        if shared >= SAME and not swapped:
            return shared
        if shared >= NEAR and _overlap(_terms(self.detail), _terms(other.detail)) >= DETAILS_AGREE:
            return shared
        return 0


class Groups(Generic[Key]):
    """Texts are matched with those that founded a group, so a group cannot drift from word to word."""

    def __init__(self) -> None:
        self._founders: list[tuple[Wording, Key]] = []
        self._by_term: defaultdict[str, list[int]] = defaultdict(list)
        self._by_title: dict[str, Key] = {}

    def found(self, key: Key, title: str, detail: str = "") -> None:
        """This text, and any like it, belongs to that group."""
        wording = Wording.of(title, detail)
        for term in wording.terms:
            self._by_term[term].append(len(self._founders))
        self._founders.append((wording, key))
        self.pin(key, title)

    def pin(self, key: Key, title: str) -> None:
        """This very text belongs to that group."""
        self._by_title.setdefault(title, key)

    def place(self, new_key: Key, title: str, detail: str = "") -> Key:
        """The key of the group that the text belongs to: `new_key` if it founds one."""
        if title not in self._by_title:
            if (nearest := self._nearest(Wording.of(title, detail))) is None:
                self.found(new_key, title, detail)
            else:
                self._by_title[title] = self._founders[nearest][1]
        return self._by_title[title]

    def _nearest(self, wording: Wording) -> int | None:
        # A match shares at least `fewest` terms, so it has one outside the `fewest - 1` commonest.
        fewest = math.ceil(len(wording.terms) * NEAR / (2 - NEAR))
        postings = sorted((self._by_term[term] for term in sorted(wording.terms)), key=len)
        candidates = Counter(chain.from_iterable(postings[: len(postings) - fewest + 1])).most_common(20)
        scores = ((wording.likeness(self._founders[index][0]), -index) for index, _ in candidates)
        likeness, index = max(scores, default=(0, 0))
        return -index if likeness else None
