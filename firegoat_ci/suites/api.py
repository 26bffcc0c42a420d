"""One of the bundled suite's products, and the data that it starts with."""

import uuid
from datetime import date, timedelta
from pathlib import Path
from random import Random
from typing import Any, Literal

from pydantic import BaseModel, RootModel

from firegoat_ci.definitions.yaml_file import read_model

HERE = Path(__file__).parent

# Tasks are written once, in the words `owner`, `title`, `amount`, `day`, `open` and `closed`.
Item = dict[str, Any]

TIERS = ("free", "team", "business")
REGIONS = ("eu", "us", "apac")
TAGS = ("priority", "partner", "legacy", "review")
_FIRST_WORDS = ("Alder", "Basalt", "Cobalt", "Dune", "Ember", "Fjord", "Garnet", "Heath")
_SECOND_WORDS = ("Works", "Labs", "Foods", "Studio", "Supply", "Press")


class Legacy(BaseModel):
    amount: str  # the old API's name for it
    factor: int  # from the old unit to the new


class Api(BaseModel):
    product: str
    about: str
    owner: str
    item: str
    words: dict[str, str]
    close: str  # the action that closes an item
    legacy: Legacy
    titles: list[str]
    auth: Literal["bearer", "basic", "header", "query", "oauth", "cookie"]
    paging: Literal["cursor", "page", "offset", "link"]
    update: Literal["patch", "put"]
    versioned: bool = False
    idempotency: str | None = None
    ids: Literal["prefixed", "numbers", "uuids"]

    @property
    def host(self) -> str:
        return f"api.{self.product.lower()}.test"

    @property
    def docs(self) -> str:
        return f"docs.{self.product.lower()}.test"

    @property
    def key_variable(self) -> str:
        return f"{self.product.upper()}_API_KEY"

    def spoken(self, item: Item) -> Item:
        """The item in this product's own words."""
        own = {self.words.get(name, name): value for name, value in item.items()}
        return own | {"status": self.words[item["status"]]} if "status" in item else own

    def id_template(self, noun: str) -> str:
        return {"prefixed": f"{noun[:3]}_{{random}}", "numbers": "{n}", "uuids": "{uuid}"}[self.ids]


def apis() -> dict[str, Api]:
    return read_model(HERE / "apis.yml", RootModel[dict[str, Api]]).root


class Maker:
    """Makes up data, the same each time for one seed."""

    def __init__(self, api: Api, seed: str) -> None:
        self.api = api
        self.random = Random(seed)
        self._names = [f"{first} {second}" for first in _FIRST_WORDS for second in _SECOND_WORDS]
        self._numbers = list(range(100, 1000))
        self._amounts = list(range(3, 400))  # no two alike, so that "the largest" has one answer
        self._days = list(range(500))
        self._ids = 100
        for pool in (self._names, self._numbers, self._amounts, self._days):
            self.random.shuffle(pool)

    def token(self) -> str:
        return f"{self.random.getrandbits(96):024x}"

    def id(self, noun: str) -> Any:
        self._ids += self.random.randint(1, 9)
        if self.api.ids == "uuids":
            return str(uuid.UUID(int=self.random.getrandbits(128), version=4))
        return self._ids if self.api.ids == "numbers" else f"{noun[:3]}_{self.token()}"

    def day(self) -> str:
        return str(date(2025, 1, 1) + timedelta(self._days.pop()))

    def owner(self) -> Item:
        name, choose = self._names.pop(), self.random.choice
        email = f"office@{name.lower().replace(' ', '-')}.example"
        return {"name": name, "email": email, "tier": choose(TIERS), "region": choose(REGIONS)}

    def item(self, owner: Item) -> Item:
        return {
            "owner": owner["id"],
            "title": f"{self.random.choice(self.api.titles)} {self._numbers.pop()}",
            "amount": self._amounts.pop() * self.api.legacy.factor,
            "day": self.day(),
        }

    def stored_item(self, owner: Item) -> Item:
        tags = sorted(self.random.sample(TAGS, self.random.randint(0, 2)))
        status = self.random.choice(("open", "open", "closed"))
        return {"id": self.id(self.api.item), **self.item(owner), "status": status, "tags": tags}

    def key(self, label: str, last_used_on: str) -> Item:
        return {
            "id": self.id("key"),
            "label": label,
            "secret": f"key_{self.token()}",
            "last_used_on": last_used_on,
        }
