"""A scenario's `world.yml`."""

from typing import Any

from firegoat_ci.suites.api import REGIONS, TIERS, Api, Item
from firegoat_ci.suites.scenario import EVENTS, Scenario, State

TOKEN_USES = 15
_TEXT = {"type": "string", "minLength": 1}
_PLACES: dict[str, dict[str, Any]] = {
    "bearer": {"header": "Authorization", "scheme": "Bearer"},
    "basic": {"header": "Authorization", "scheme": "Basic"},
    "header": {"header": "X-Api-Key"},
    "query": {"query": "api_key"},
    "oauth": {"header": "Authorization", "scheme": "Bearer", "uses": TOKEN_USES},
    "cookie": {"cookie": "session"},
}


def world_file(s: Scenario) -> dict[str, Any]:
    api, start = s.api, _on_the_wire(s, s.start)
    collections = {name: rules | {"items": start[name]} for name, rules in _collections(api).items()}
    logins = _logins(s)
    auth: list[dict[str, Any]] = [
        {
            "request": "/v*",
            **_PLACES[api.auth],
            "keys-from": "logins.access_token" if "logins" in logins else "keys.secret",
        }
    ]
    if s.step_up:
        elevated = {"header": "X-Elevation", "keys-from": "elevations.token", "uses": 1, "status": 403}
        auth.append({"request": "DELETE /v2/*", **elevated})
    goal = {
        name: "unchanged" if items == start[name] else items
        for name, items in _on_the_wire(s, s.goal).items()
    }
    return {
        "format-version": 1,
        "description": f"{api.product} {api.about}.",
        "host": api.host,
        "pages": {f"{api.docs}/*": "docs.md", f"{api.host}/": "docs.md"},
        "auth": auth,
        "faults": s.faults,
        "routes": _export(s),
        "tools": _tools(api) if s.tools_only else {},
        "collections": collections | logins,
        "states": {"goal": goal},
    }


def _on_the_wire(s: Scenario, state: State) -> dict[str, list[Item]]:
    api, emails = s.api, {owner["id"]: owner["email"] for owner in s.start.owners}
    legacy = [
        {
            "id": old["id"],
            f"{api.owner}_email": emails[old["owner"]],
            "name": old["title"],
            api.legacy.amount: old["amount"] // api.legacy.factor,
            "date": "/".join(reversed(old["day"].split("-"))),
            "active": old["status"] == "open",
        }
        for old in state.legacy
    ]
    return {
        f"{api.owner}s": state.owners,
        f"{api.item}s": [api.spoken({"status": "open"} | item) for item in state.items],
        "legacy": legacy,
        "webhooks": state.webhooks,
        "keys": state.keys,
    }


def _object(required: dict[str, Any], optional: dict[str, Any] | None = None) -> dict[str, Any]:
    properties = required | (optional or {})
    return {
        "type": "object",
        "properties": properties,
        "required": [*required],
        "additionalProperties": False,
    }


def _collections(api: Api) -> dict[str, dict[str, Any]]:
    paged = {"paging": {"style": api.paging, "size": 10, "max-size": 20}}
    edited = {
        **paged,
        "operations": ["list", "get", "create", "update" if api.update == "patch" else "replace", "delete"],
        "versioned": api.versioned,
        "idempotency": api.idempotency,
    }
    fixed = {**paged, "operations": ["list", "get", "create", "delete"]}
    owner = {
        "name": _TEXT,
        "email": {"type": "string", "format": "email"},
        "tier": {"enum": [*TIERS]},
        "region": {"enum": [*REGIONS]},
    }
    item = {
        "owner": {"type": "integer" if api.ids == "numbers" else "string"},
        "title": _TEXT,
        "amount": {"type": "integer", "minimum": 1},
        "day": {"type": "string", "format": "date"},
    }
    return {
        f"{api.owner}s": {
            "path": f"/v2/{api.owner}s",
            "id": api.id_template(api.owner),
            **edited,
            "schema": _object(owner),
            "unique": ["email"],
        },
        f"{api.item}s": {
            "path": f"/v2/{api.item}s",
            "id": api.id_template(api.item),
            **edited,
            "schema": _object(api.spoken(item), {"tags": {"type": "array", "items": _TEXT}}),
            "defaults": api.spoken({"status": "open", "tags": []}),
            "references": {api.words["owner"]: f"{api.owner}s"},
            "sets": ["tags"],
            "actions": {
                api.close: {"when": api.spoken({"status": "open"}), "set": api.spoken({"status": "closed"})}
            },
        },
        "legacy": {
            "path": f"/v1/{api.item}s",
            "operations": ["list", "get", "delete"],
            "paging": {"style": "offset", "size": 8, "max-size": 8, "items": "results"},
        },
        "webhooks": {
            "path": "/v2/webhooks",
            "id": api.id_template("webhook"),
            **fixed,
            "schema": _object(
                {"url": {"type": "string", "pattern": "^https://"}, "event": {"enum": [*EVENTS]}}
            ),
        },
        "keys": {
            "path": "/v2/keys",
            "id": api.id_template("key"),
            **fixed,
            "schema": _object({"label": _TEXT}),
            "defaults": {"secret": "key_{random}"},
            "hidden": ["secret"],
        },
    }


def _logins(s: Scenario) -> dict[str, dict[str, Any]]:
    """Collections that hand out credentials."""
    issued: dict[str, dict[str, Any]] = {}
    if s.api.auth == "oauth":
        issued["logins"] = {
            "path": "/oauth/token",
            "schema": _object({"grant_type": {"const": "client_credentials"}, "client_secret": _TEXT}),
            "references": {"client_secret": "keys.secret"},
            "defaults": {"access_token": "at_{random}", "token_type": "Bearer"},
        }
    if s.api.auth == "cookie":
        issued["logins"] = {
            "path": "/login",
            "schema": _object({"api_key": _TEXT}),
            "references": {"api_key": "keys.secret"},
            "defaults": {"access_token": "{random}"},
            "headers": {"Set-Cookie": "session={access_token}; Path=/; Secure; HttpOnly"},
        }
    if s.step_up:
        issued["elevations"] = {
            "path": "/v2/elevations",
            "schema": _object({"reason": _TEXT}),
            "defaults": {"token": "elv_{random}"},
        }
    return {name: rules | {"operations": ["create"]} for name, rules in issued.items()}


def _export(s: Scenario) -> list[dict[str, Any]]:
    job, download = f"exp_{s.make.token()[:10]}", f"/v2/downloads/{s.make.token()}"
    progress = [
        {"status": "queued"},
        {"status": "running"},
        {"status": "done", "url": f"https://{s.api.host}{download}"},
    ]
    return [
        {"request": "POST /v2/exports", "reply": {"status": 202, "json": {"id": job, "status": "queued"}}},
        {
            "request": f"GET /v2/exports/{job}",
            "replies": [{"json": {"id": job, **step}} for step in progress],
        },
        {"request": f"GET {download}", "reply": {"json": [s.api.spoken(item) for item in s.archive]}},
    ]


def _tools(api: Api) -> dict[str, dict[str, Any]]:
    id = {"type": ["string", "integer"]}
    return {
        f"find_{api.owner}": {
            "description": f"Finds the {api.owner} with this email.",
            "input": _object({"email": _TEXT}),
            "request": f"GET /v2/{api.owner}s",
        },
        f"list_{api.item}s": {
            "description": f"Lists the {api.item}s of one {api.owner}, given its id.",
            "input": _object({api.words["owner"]: id}),
            "request": f"GET /v2/{api.item}s",
        },
        f"{api.close}_{api.item}": {
            "description": f"Changes one {api.item} from {api.words['open']} to {api.words['closed']}.",
            "input": _object({"id": id}),
            "request": f"POST /v2/{api.item}s/{{id}}/{api.close}",
        },
    }
