"""Checks requests against an OpenAPI 3 description."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from firegoat_ci.definitions.yaml_file import Document, read_bytes
from firegoat_ci.errors import DefinitionError, Problem
from firegoat_ci.worlds.pattern import Incoming, Pattern, fill
from firegoat_ci.worlds.replies import Refusal
from firegoat_ci.worlds.validation import body_of, check_references, objects_in, resolve, typed, validate

_METHODS = ("get", "put", "post", "delete", "patch", "head", "options")


@dataclass(frozen=True)
class _Operation:
    pattern: Pattern
    parameters: list[dict[str, Any]]
    body: dict[str, Any]


class OpenApi:
    def __init__(self, path: Path, default_host: str | None) -> None:
        try:
            if path.suffix.lower() == ".json":
                self._document = json.loads(path.read_bytes())
            else:
                self._document = Document.parse(read_bytes(path), str(path)).data
            if not str(self._document.get("openapi")).startswith("3."):
                raise ValueError("This is not an OpenAPI 3 description.")
            check_references(self._document)
            _to_json_schema(self._document)
            self._operations = self._read_operations(default_host)
        except (ValueError, RecursionError) as error:
            raise DefinitionError([Problem(str(error), str(path))]) from error
        except (AttributeError, LookupError, TypeError) as error:
            raise DefinitionError(
                [Problem("This does not have the form of OpenAPI 3.", str(path))]
            ) from error

    def _read_operations(self, default_host: str | None) -> list[_Operation]:
        servers = set()
        for server in self._document.get("servers") or [{"url": ""}]:
            variables = {name: about["default"] for name, about in server.get("variables", {}).items()}
            host, _, prefix = re.sub(r"^https?://", "", fill(server["url"], variables)).partition("/")
            base = f"/{prefix}".rstrip("/")
            servers |= {(name.lower(), base) for name in (host.partition(":")[0], default_host) if name} or {
                ("", base)
            }
        operations = []
        for path, reference in self._document.get("paths", {}).items():
            described = resolve(reference, self._document) if path.startswith("/") else {}
            for method in described.keys() & _METHODS:
                listed = [*described.get("parameters", []), *described[method].get("parameters", [])]
                resolved = [resolve(parameter, self._document) for parameter in listed]
                parameters = list({(one["in"], one["name"]): one for one in resolved}.values())
                body = resolve(described[method].get("requestBody", {}), self._document)
                operations += [
                    _Operation(Pattern(method.upper(), host, base + path), parameters, body)
                    for host, base in servers
                ]
        # `/users/me` comes before `/users/{id}`.
        return sorted(operations, key=lambda operation: len(operation.pattern.names))

    def check(self, request: Incoming) -> None:
        """Raises `Refusal`. What the description does not cover is left to the rest of the world."""
        for operation in self._operations:
            if (in_path := operation.pattern.match(request)) is not None:
                for parameter in operation.parameters:
                    self._check_parameter(parameter, request, in_path)
                self._check_body(operation.body, request)
                return

    def _check_parameter(self, parameter: dict[str, Any], request: Incoming, in_path: dict[str, str]) -> None:
        name, place, schema = parameter["name"], parameter["in"], parameter.get("schema", {})
        if place == "cookie" or resolve(schema, self._document).get("type") == "object":
            return
        given = {
            "path": in_path.get(name),
            "query": request.query.get(name),
            "header": request.header(name) or None,
        }[place]
        if given is None:
            if parameter.get("required"):
                raise Refusal(422, "invalid_request", f"The {place} parameter {name} is required.")
            return
        texts = [given] if isinstance(given, str) else given
        if resolve(schema, self._document).get("type") == "array" and not parameter.get(
            "explode", place == "query"
        ):
            texts = texts[-1].split(",")
        validate(typed(texts, schema, self._document), schema, name, self._document)

    def _check_body(self, described: dict[str, Any], request: Incoming) -> None:
        if request.call.keys().isdisjoint(("json", "form", "text", "sha256")):
            if described.get("required"):
                raise Refusal(422, "invalid_request", "This request needs a body.")
            return
        content = {name.partition(";")[0]: media for name, media in described.get("content", {}).items()}
        sent = request.header("content-type").partition(";")[0].strip().lower()
        media = next((content[n] for n in (sent, f"{sent.partition('/')[0]}/*", "*/*") if n in content), None)
        if content and media is None:
            raise Refusal(415, "unsupported_media_type", f"Send this as {' or '.join(content)}.")
        if media and "schema" in media and ("json" in sent or "form" in sent):
            validate(
                body_of(request, media["schema"], self._document), media["schema"], "the body", self._document
            )


def _to_json_schema(document: dict[str, Any]) -> None:
    """Rewrites what the validator would take otherwise than OpenAPI means it."""
    for part in objects_in(document):
        if isinstance(part.get("pattern"), str):
            try:
                re.compile(part["pattern"])
            except re.error:
                del part["pattern"]  # such as \p{L}, which Python lacks
        if part.get("nullable") is True and isinstance(part.get("type"), str):
            part["type"] = [part["type"], "null"]
        if isinstance(part.get("required"), list) and isinstance(properties := part.get("properties"), dict):
            resolved = {name: resolve(schema, document) for name, schema in properties.items()}
            read_only = {name for name, it in resolved.items() if isinstance(it, dict) and it.get("readOnly")}
            part["required"] = [name for name in part["required"] if name not in read_only]
