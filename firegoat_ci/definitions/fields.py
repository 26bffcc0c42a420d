"""The types of the definitions' values, with their short forms and their JSON Schemas."""

from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    GetPydanticSchema,
    Tag,
    WithJsonSchema,
)
from pydantic_core import core_schema

from firegoat_ci.definitions import values

MAX_ROLLOUTS = 10_000
Item = TypeVar("Item")


class Section(BaseModel):
    """A map in the YAML."""

    model_config = ConfigDict(
        extra="forbid",
        defer_build=True,
        alias_generator=lambda name: name.replace("_", "-"),
        protected_namespaces=(),
    )


def about(description: str) -> Any:
    """An optional key. The JSON Schema and the docs' tables are made from its description."""
    return Field(default=None, description=description)


def short_form(key: str, long_form: type[BaseModel]) -> BeforeValidator:
    """Text alone stands for `{key: text}`."""
    return BeforeValidator(
        lambda given: given if isinstance(given, Mapping | list) else {key: given},
        json_schema_input_type=str | long_form,
    )


def as_list(given: Any) -> Any:
    return given if isinstance(given, list) else [given]


def _parsed(parse: Callable[[str], Any]) -> GetPydanticSchema:
    """Parsed from the text as typed, so that 0.7 is never a float on the way."""
    return GetPydanticSchema(
        lambda *_: core_schema.no_info_after_validator_function(parse, core_schema.str_schema()),
        lambda *_: {"type": ["string", "number"]},
    )


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("This holds a NUL character. Remove it.")
    return text


def _filled(text: str) -> str:
    if not text.strip():
        raise ValueError("This is empty. Fill it in, or remove the key.")
    return text


def _not_boolean(given: Any) -> Any:
    return str(given).lower() if isinstance(given, bool) else given


def _distinct_keys(entries: dict[str, Item]) -> dict[str, Item]:
    values.distinct(entries)
    return entries


def _env_map(given: Any) -> Any:
    if isinstance(given, str):
        given = [given] if given else []
    if isinstance(given, list):
        return {values.env_name(str(name)): {"env": name} for name in given}
    if isinstance(given, Mapping) and None in given.values():
        raise ValueError('A name has no value. Write {env: NAME} to read it from the environment, or "".')
    return given


BY_SHAPE = Discriminator(lambda given: "<map>" if isinstance(given, Mapping) else "<other>")
MAP, OTHER = Tag("<map>"), Tag("<other>")

Text = Annotated[str, AfterValidator(_without_nul), WithJsonSchema({"type": ["string", "number", "boolean"]})]
Filled = Annotated[Text, AfterValidator(_filled)]
Texts = Annotated[list[Filled], BeforeValidator(as_list, json_schema_input_type=str | list[str])]
Id = Annotated[str, AfterValidator(values.identifier)]
ById = Annotated[dict[Id, Item], AfterValidator(_distinct_keys)]
EnvName = Annotated[str, AfterValidator(values.env_name)]
ModelId = Annotated[str, AfterValidator(values.model_id)]
WebUrl = Annotated[str, AfterValidator(values.web_url)]
Count = Annotated[int, Field(ge=1), BeforeValidator(_not_boolean)]
Rollouts = Annotated[int, Field(ge=1, le=MAX_ROLLOUTS), BeforeValidator(_not_boolean)]
Rate = Annotated[Fraction, _parsed(values.rate)]
Seconds = Annotated[float, _parsed(values.seconds)]
Size = Annotated[int, _parsed(values.size)]
Dollars = Annotated[float, _parsed(values.dollars)]
Budget = Annotated[float | None, _parsed(values.budget)]
Status = Annotated[str, _parsed(values.status)]
Version = Annotated[str, _parsed(values.version)]


class FromEnv(Section):
    env: EnvName = Field(description="The variable of the caller's environment that holds this secret.")


EnvValue = Annotated[
    Annotated[FromEnv, MAP] | Annotated[Text, AfterValidator(values.plain_value), OTHER], BY_SHAPE
]
EnvKeys = Annotated[
    dict[EnvName, EnvValue],
    BeforeValidator(_env_map, json_schema_input_type=str | list[str] | dict[str, EnvValue]),
]
