"""Requests against JSON Schemas. No `$ref` is ever fetched."""

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from firegoat_ci.text import one_line
from firegoat_ci.worlds.pattern import Incoming
from firegoat_ci.worlds.recording import Fields, pairs_of, parse_json
from firegoat_ci.worlds.replies import Refusal

if TYPE_CHECKING:
    from jsonschema.protocols import Validator


def check_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """Raises `ValueError`."""
    from jsonschema import SchemaError

    check_references(schema)
    try:
        validator_for(schema).check_schema(schema)
    except SchemaError as error:
        raise ValueError(f"This is not a JSON Schema: {one_line(error.message)}.") from error
    return schema


def check_references(document: dict[str, Any]) -> None:
    for part in objects_in(document):
        if isinstance(part.get("$ref"), str):
            resolve(part, document)


def objects_in(value: Any) -> Iterator[dict[str, Any]]:
    pending = [value]
    while pending:
        part = pending.pop()
        if isinstance(part, dict):
            yield part
        if isinstance(part, dict | list):
            pending.extend(part.values() if isinstance(part, dict) else part)


def resolve(part: Any, document: dict[str, Any]) -> Any:
    """What a `$ref` leads to. Raises `ValueError`."""
    for _ in range(50):
        if not isinstance(part, dict) or not isinstance(reference := part.get("$ref"), str):
            return part
        if reference != "#" and not reference.startswith("#/"):
            raise ValueError(
                f"'{one_line(reference)}' is outside this document. Bundle it in: nothing is fetched."
            )
        part = document
        try:
            for step in reference.split("/")[1:]:
                key = unquote(step).replace("~1", "/").replace("~0", "~")
                part = part[int(key) if isinstance(part, list) else key]
        except (LookupError, TypeError, ValueError):
            raise ValueError(f"The reference '{one_line(reference)}' leads nowhere.") from None
    raise ValueError("A reference leads back to itself.")


def validator_for(document: dict[str, Any]) -> "Validator":
    from jsonschema import Draft4Validator, Draft202012Validator, FormatChecker, validators
    from referencing import Registry

    older = str(document.get("openapi")).startswith("3.0")
    kind = validators.validator_for(document, default=Draft4Validator if older else Draft202012Validator)
    # Only the formats that need no other library, so that a world behaves alike everywhere.
    formats = FormatChecker(["date", "email", "uuid"])
    validator: Validator = kind(document, registry=Registry(), format_checker=formats)
    return validator


def validate(value: Any, schema: dict[str, Any], what: str, document: dict[str, Any] | None = None) -> None:
    """Raises `Refusal`. References lead into `document`, or else into the schema."""
    errors = validator_for(document or schema).evolve(schema=schema).iter_errors(value)
    problems = [
        f"{'.'.join(map(str, error.absolute_path)) or what}: {one_line(error.message)}"
        for error in islice(errors, 5)
    ]
    if problems:
        raise Refusal(422, "invalid_request", "; ".join(problems))


def typed(texts: list[str], schema: Any, document: dict[str, Any]) -> Any:
    """Text from a URL or a form, as the type that its schema wants where it can be read as one."""
    schema = resolve(schema, document)
    wanted = schema.get("type", "string") if isinstance(schema, dict) else "string"
    if "array" in wanted:
        return [typed([text], schema.get("items"), document) for text in texts if text]
    if "string" not in wanted and isinstance(value := parse_json(texts[-1]), int | float):
        return value
    return texts[-1]


def typed_form(form: Fields, schema: Any, document: dict[str, Any]) -> dict[str, Any]:
    properties = resolve(schema, document).get("properties", {})
    grouped: dict[str, list[str]] = {}
    for name, text in pairs_of(form):
        grouped.setdefault(name.removesuffix("[]"), []).append(text)
    body: dict[str, Any] = {}
    for name, texts in grouped.items():
        outer, bracket, inner = name.partition("[")
        if bracket and isinstance(body.setdefault(outer, {}), dict):  # as in metadata[colour]=red
            nested = resolve(properties.get(outer, {}), document)
            body[outer] |= typed_form({inner.replace("]", "", 1): texts}, nested, document)
        else:
            body[name] = typed(texts, properties.get(name), document)
    return body


def body_of(request: Incoming, schema: Any = None, document: dict[str, Any] | None = None) -> Any:
    """The body, sent as JSON or as a form. Raises `Refusal`."""
    call, schema = request.call, schema if isinstance(schema, dict) else {}
    if "form" in call:
        if any(name.count("[") > 20 for name in call["form"]):
            raise Refusal(400, "invalid_request", "The form's fields are nested too deeply.")
        return typed_form(call["form"], schema, document or schema)
    if "json" in call and "json" not in request.header("content-type").lower():
        raise Refusal(415, "unsupported_media_type", "Send JSON with Content-Type: application/json.")
    if "text" in call or "sha256" in call:
        raise Refusal(400, "invalid_request", "The body is neither a JSON object or list, nor a form.")
    return call.get("json", {})
