"""A collection as a REST resource."""

from dataclasses import replace
from typing import Any

from firegoat_ci.gateway.handler import Response
from firegoat_ci.text import one_line
from firegoat_ci.worlds import paging
from firegoat_ci.worlds.checks import fits
from firegoat_ci.worlds.pattern import Incoming, Pattern, fill
from firegoat_ci.worlds.recording import dump_json, pairs_of
from firegoat_ci.worlds.replies import Refusal, json_reply
from firegoat_ci.worlds.spec import Collection, Item
from firegoat_ci.worlds.table import Table
from firegoat_ci.worlds.validation import body_of, validate

_ON_LIST = {"GET": "list", "POST": "create"}
_ON_ITEM = {"GET": "get", "PATCH": "update", "PUT": "replace", "DELETE": "delete"}


class Paths:
    def __init__(self, base: Pattern, spec: Collection) -> None:
        self.whole = base
        self.item = replace(base, path=base.path.rstrip("/") + "/{id}")
        self.actions = {
            name: replace(base, method="POST", path=f"{self.item.path}/{name}") for name in spec.actions
        }

    def all(self) -> list[Pattern]:
        return [self.whole, self.item, *self.actions.values()]


class Resource:
    def __init__(self, table: Table, paths: Paths, credential_parameters: set[str]) -> None:
        self._table = table
        self._spec = table.spec
        self._paths = paths
        self._credential_parameters = credential_parameters
        self._created: dict[str, tuple[Item, Item]] = {}  # by idempotency key: what was sent, what was made

    def answer(self, request: Incoming) -> Response | None:
        """Nothing if the path is not this collection's. Raises `Refusal`."""
        if (scope := self._paths.whole.match(request)) is not None:
            listing = self._operation(request, _ON_LIST) == "list"
            return self._list(request, scope) if listing else self._create(request, scope)
        if (scope := self._paths.item.match(request)) is not None:
            return self._on_item(self._operation(request, _ON_ITEM), request, scope)
        for name, pattern in self._paths.actions.items():
            if (scope := pattern.match(request)) is not None:
                item, action = self._find(scope), self._spec.actions[name]
                if not fits(item, action.when):
                    raise Refusal(409, "conflict", f"{name} needs {dump_json(action.when)}.")
                return self._reply(200, self._table.put(item | action.set_))
        return None

    def _operation(self, request: Incoming, operations: dict[str, str]) -> str:
        allowed = [method for method, operation in operations.items() if operation in self._spec.operations]
        if request.method not in allowed:
            methods = ", ".join(allowed)
            raise Refusal(
                405, "method_not_allowed", f"This path allows: {methods or 'nothing'}.", {"Allow": methods}
            )
        return operations[request.method]

    def _find(self, scope: dict[str, str]) -> Item:
        item = self._table.items.get(scope["id"])
        if item is None or not all(_has(item, name, value) for name, value in scope.items()):
            raise Refusal(
                404, "not_found", f"None of the {self._table.name} has the id {one_line(scope['id'])}."
            )
        return item

    def _list(self, request: Incoming, scope: dict[str, str]) -> Response:
        reserved = {
            *self._credential_parameters,
            *(paging.parameters(self._spec.paging) if self._spec.paging else ()),
        }
        filters = [(name, value) for name, value in pairs_of(request.query) if name not in reserved]
        if filters:
            known = {"id", *self._properties(), *self._spec.defaults}.union(
                *self._spec.items, *self._table.items.values()
            )
            if unknown := [name for name, _ in filters if name not in known or name in self._spec.hidden]:
                raise Refusal(400, "invalid_request", f"There is no parameter {one_line(unknown[0])}.")
        filters += scope.items()
        items = [
            (self._table.ranks[id], self._shown(item))
            for id, item in self._table.items.items()
            if all(_has(item, name, value) for name, value in filters)
        ]
        if self._spec.paging:
            return paging.page(self._spec.paging, sorted(items, key=lambda ranked: ranked[0]), request)
        return json_reply(200, [item for _, item in items])

    def _create(self, request: Incoming, scope: dict[str, str]) -> Response:
        body = self._body(request)
        self._validate(body)
        sent = body | scope
        key = request.header(self._spec.idempotency) if self._spec.idempotency else ""
        repeated = key in self._created
        if repeated and self._created[key][0] != sent:
            raise Refusal(409, "idempotency_conflict", "This key was used for a request with another body.")
        item = self._created[key][1] if repeated else self._table.create(sent | self._typed_scope(scope))
        if key:
            self._created[key] = sent, item
        # Hidden fields show this once, as a new key's secret does.
        response = json_reply(
            201, item, {name: one_line(str(fill(v, item)), 8000) for name, v in self._spec.headers.items()}
        )
        if repeated:
            response.headers["Idempotent-Replayed"] = "true"
        return response

    def _typed_scope(self, scope: dict[str, str]) -> Item:
        """`/projects/7/issues` makes an issue of project 7, not of project "7"."""
        return {
            name: int(value)
            if value.isascii() and value.isdigit() and len(value) < 19 and value[0] != "0"
            else value
            for name, value in scope.items()
        }

    def _on_item(self, operation: str, request: Incoming, scope: dict[str, str]) -> Response:
        item = self._find(scope)
        if operation == "get":
            return self._reply(200, item)
        if operation == "delete":
            self._table.delete(scope["id"])
            return Response(204)
        if self._spec.versioned and not request.header("if-match"):
            raise Refusal(428, "precondition_required", "Send the item's ETag in If-Match.")
        if self._spec.versioned and request.header("if-match") != self._etag(item):
            raise Refusal(412, "precondition_failed", "If-Match is not the item's ETag. Read it again.")
        writable = (self._properties().keys() or item.keys()) - scope.keys()
        # Clients send back what they read, so a field that they may not change is let through unchanged.
        body = {
            k: v for k, v in self._body(request).items() if k in writable or k not in item or v != item[k]
        }
        if fixed := body.keys() & scope.keys():
            raise Refusal(422, "invalid_request", f"{min(fixed)} cannot be changed.")
        own = {name: value for name, value in item.items() if name in writable}
        changed = _merge(own, body) if operation == "update" else body
        self._validate({**{name: item[name] for name in scope if name in self._properties()}, **changed})
        kept = {name: value for name, value in item.items() if name not in writable or name in changed}
        defaults = self._spec.defaults if operation == "replace" else {}
        lost = {
            name: item[name] if "{" in str(v) else v
            for name, v in defaults.items()
            if name in own and name not in changed
        }
        return self._reply(200, self._table.put(kept | lost | changed))

    def _properties(self) -> dict[str, Any]:
        return dict((self._spec.schema_ or {}).get("properties", {}))

    def _body(self, request: Incoming) -> Item:
        if not isinstance(body := body_of(request, self._spec.schema_), dict):
            raise Refusal(422, "invalid_request", "The body must be an object.")
        return body

    def _validate(self, body: Item) -> None:
        if self._spec.schema_:
            validate(body, self._spec.schema_, "the body")

    def _shown(self, item: Item) -> Item:
        return {k: v for k, v in item.items() if k not in self._spec.hidden} if self._spec.hidden else item

    def _etag(self, item: Item) -> str:
        return f'"v{self._table.versions.get(str(item["id"]), 1)}"'

    def _reply(self, status: int, item: Item) -> Response:
        return json_reply(
            status, self._shown(item), {"ETag": self._etag(item)} if self._spec.versioned else {}
        )


def _has(item: Item, name: str, text: str) -> bool:
    values = item[name] if isinstance(item.get(name), list) else [item.get(name)]
    return any(text == (value if isinstance(value, str) else dump_json(value)) for value in values)


def _merge(target: Any, patch: Any) -> Any:
    """JSON Merge Patch (RFC 7396)."""
    if not isinstance(patch, dict):
        return patch
    merged = dict(target) if isinstance(target, dict) else {}
    for name, value in patch.items():
        if value is None:
            merged.pop(name, None)
        else:
            merged[name] = _merge(merged.get(name), value)
    return merged
