"""`world.yml`: a world's own data, rules and tools."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator, model_validator

from firegoat_ci.worlds.pattern import parse_pattern
from firegoat_ci.worlds.validation import check_schema

FORMAT_VERSION = 1

Item = dict[str, Any]
Schema = Annotated[dict[str, Any], AfterValidator(check_schema)]
Status = Annotated[int, Field(ge=200, le=599)]
Count = Annotated[int, Field(ge=1)]
Operation = Literal["list", "get", "create", "update", "replace", "delete"]


def _pattern(text: str) -> str:
    parse_pattern(text, "host")
    return text


RequestPattern = Annotated[str, AfterValidator(_pattern)]


class Part(BaseModel):
    model_config = ConfigDict(
        extra="forbid", alias_generator=lambda name: name.rstrip("_").replace("_", "-"), defer_build=True
    )


class Match(Part):
    ignore: list[str] = []
    exact: list[str] = []
    any_: list[str] = []


class Auth(Part):
    request: RequestPattern = "/*"
    except_: list[RequestPattern] = []
    header: str | None = None
    scheme: str | None = None
    query: str | None = None
    cookie: str | None = None
    keys: list[str] = []
    keys_from: str | None = None  # COLLECTION.FIELD
    uses: Count | None = None
    status: Status = 401

    @model_validator(mode="after")
    def _has_one_place(self) -> Self:
        if sum(place is not None for place in (self.header, self.query, self.cookie)) != 1:
            raise ValueError("Give exactly one of header, query and cookie.")
        return self


class Paging(Part):
    style: Literal["cursor", "page", "offset", "link"] = "cursor"
    size: Count = 20
    max_size: Count = 100
    size_parameter: str | None = None
    items: str = "data"


class Action(Part):
    when: Item = {}
    set_: Item = {}


class Collection(Part):
    path: RequestPattern
    items: list[Item] = []
    id: str = "{n}"
    operations: list[Operation] = ["list", "get", "create", "update", "replace", "delete"]
    schema_: Schema | None = None
    defaults: Item = {}
    unique: list[str] = []
    references: dict[str, str] = {}  # a field, to COLLECTION or COLLECTION.FIELD
    hidden: list[str] = []
    sets: list[str] = []
    paging: Paging | None = None
    idempotency: str | None = None  # the header
    versioned: bool = False
    actions: dict[str, Action] = {}
    headers: dict[str, str] = {}  # of the reply to a create

    @field_validator("items")
    @classmethod
    def _have_own_ids(cls, items: list[Item]) -> list[Item]:
        ids = [str(item["id"]) for item in items if "id" in item]
        if len(set(ids)) != len(items):
            raise ValueError("Each item needs an `id` of its own.")
        return items

    @field_validator("id")
    @classmethod
    def _varies(cls, template: str) -> str:
        if not any(part in template for part in ("{n}", "{random}", "{uuid}")):
            raise ValueError("An id needs {n}, {random} or {uuid} in it, as in cus_{n}.")
        return template


class Answer(Part):
    status: Status = 200
    headers: dict[str, str] = {}
    json_: Any = None
    text: str | None = None
    file: str | None = None


class Route(Part):
    request: RequestPattern
    schema_: Schema | None = None
    reply: Answer | None = None
    replies: list[Answer] = []

    @model_validator(mode="after")
    def _does_something(self) -> Self:
        if self.reply and self.replies:
            raise ValueError("Give reply or replies, not both.")
        if self.schema_ is None and not self.reply and not self.replies:
            raise ValueError("Give a schema, a reply or replies.")
        return self


class Fault(Answer):
    request: RequestPattern = "/*"
    status: Status = 503
    skip: Annotated[int, Field(ge=0)] = 0
    times: Count | Literal["always"] = 1
    every: Count = 1
    retry_after: Count | None = None
    lose_reply: bool = False


class Tool(Part):
    description: str
    input: Schema = {"type": "object"}
    request: RequestPattern | None = None
    headers: dict[str, str] = {}
    result: Any = None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.request is None) == (self.result is None):
            raise ValueError("Give exactly one of request and result.")
        return self


class Spec(Part):
    format_version: int = FORMAT_VERSION
    description: str = ""
    host: str | None = None  # of every path that names none
    match: Match = Match()
    auth: list[Auth] = []
    openapi: str | None = None
    collections: dict[str, Collection] = {}
    routes: list[Route] = []
    faults: list[Fault] = []
    pages: dict[RequestPattern, str] = {}
    tools: dict[Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,50}$")], Tool] = {}
    states: dict[str, dict[str, list[Item] | Literal["unchanged"]]] = {}

    @field_validator("format_version")
    @classmethod
    def _is_known(cls, version: int) -> int:
        if version > FORMAT_VERSION:
            raise ValueError("This world is from a newer Firegoat CI. Upgrade to read it.")
        return version
