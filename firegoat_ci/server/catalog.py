"""An organisation's prompts, from the database and from the file, in one form."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from math import ceil
from sqlite3 import Row
from typing import Any

import orjson

from firegoat_ci.definitions import plan, templates
from firegoat_ci.definitions.default_checks import DEFAULT_CHECKS
from firegoat_ci.definitions.harnesses import DEFAULT_MODELS
from firegoat_ci.definitions.lane_gates import demands_of
from firegoat_ci.definitions.model import Definitions, Variant
from firegoat_ci.definitions.selection import Choices
from firegoat_ci.models.providers import KEY_VARIABLES
from firegoat_ci.server import holdings
from firegoat_ci.server.inputs import Agent, Check, CheckSpec, FromCredential, PromptUpdate
from firegoat_ci.server.jobs import Job
from firegoat_ci.server.outputs import Prompt
from firegoat_ci.server.refusals import invalid, not_found
from firegoat_ci.server.state import Caller
from firegoat_ci.text import one_line

# What a competitor does not take from its prompt.
_OWN_PRODUCT = ("env", "setupCommand", "checks")
_TASK_KEYS = {
    "text": "prompt",
    "endGoal": "end-goal",
    "setupCommand": "setup",
    "loginHints": "persona",
    "checks": "checks",
}


def prompt_id(lane_id: str) -> str:
    """A slash cannot be in a URL's segment, so a scenario's id has a colon."""
    return lane_id.partition("@")[0].replace("/", ":")


def _selects(prompt: Prompt) -> str:
    return prompt.id.replace(":", "/") if prompt.parent_prompt_id else f"{prompt.id}/"


@dataclass
class StoredPrompt:
    caller: Caller
    id: str
    own: PromptUpdate
    created_at: datetime
    parent: "StoredPrompt | None" = None
    url: str | None = None  # a competitor's

    @cached_property
    def fields(self) -> PromptUpdate:
        """With what it inherits."""
        inherited = self.parent.own.given() if self.parent else {}
        for name in _OWN_PRODUCT if self.url else ():
            inherited.pop(name, None)
        paused = {"status": inherited["status"]} if inherited.get("status", "active") != "active" else {}
        own = self.own.given()
        return PromptUpdate.model_validate(
            inherited | own | ({} if own.get("status") == "archived" else paused)
        )

    @cached_property
    def view(self) -> Prompt:
        fields = self.fields
        pair = fields.harness_model or holdings.get_organization(self.caller).harness_model
        agent = Agent.model_validate(pair.given()) if pair else Agent(harness="builtin")
        names = templates.names_in(fields.text, fields.setup_command)
        defaults = fields.template_vars if isinstance(fields.template_vars, dict) else {}
        return Prompt(
            id=self.id,
            kind="competitor" if self.url else "scenario" if self.parent else "prompt",
            source="api",
            parent_prompt_id=self.parent.id if self.parent else None,
            title=fields.title or self.id,
            text=fields.text or "",
            end_goal=fields.end_goal or "",
            checks=fields.checks or {},
            default_checks=fields.default_checks is not False,
            status=fields.status or "active",
            template_vars=names,
            template_defaults={name: value for name in names if (value := defaults.get(name)) is not None},
            frequency=fields.frequency or "weekly",
            runs_per_eval=fields.runs_per_eval or 1,
            env=list(fields.env or ()),
            setup_command=fields.setup_command or None,
            scaffold=fields.scaffold or "empty",
            login_hints=fields.login_hints or "",
            harness_model=agent.model_copy(update={"model": agent.model or DEFAULT_MODELS[agent.harness]}),
            timeout_seconds=fields.timeout_seconds or ceil(plan.Lane.timeout_s),
            url=self.url,
            created_at=self.created_at,
        )

    def _task_keys(self) -> dict[str, Any]:
        given = self.own.model_dump(exclude_none=True)
        return {key: given[name] for name, key in _TASK_KEYS.items() if name in given}

    def job(self) -> Job:
        """As firegoat-ci.yml would have it, with its secrets and its scaffold as they are now."""
        view, root = self.view, self.parent or self
        keys: dict[str, Any] = root._task_keys() | {
            "name": root.view.title,
            "agent": view.harness_model.model_dump(exclude_none=True),
            "default-checks": view.default_checks,
            "rollouts": view.runs_per_eval,
            "timeout": f"{view.timeout_seconds:g}s",
            "cadence": view.frequency,
            "status": view.status,
        }
        job, leaf = Job(selects=_selects(view), definition={}), keys
        if self.parent:
            leaf = self._task_keys() | ({"url": self.url} if self.url else {})
            keys["competitors" if self.url else "scenarios"] = {self.id[len(root.id) + 1 :]: leaf}
        for name, value in (self.fields.env or {}).items():
            # The server's own model key goes by the same name in the redactor.
            source = f"PROMPT_{name}" if name in KEY_VARIABLES.values() else name
            leaf.setdefault("env", {})[name] = {"env": source}
            job.secrets[source] = (
                self._credential(value) if isinstance(value, FromCredential) else value or ""
            )
        job.definition = keys | self._scaffold(job)
        return job

    def _credential(self, named: FromCredential) -> str:
        if not (row := holdings.find(self.caller, "credentials", named.credential)):
            raise invalid("env", f"There is no credential '{one_line(named.credential, 80)}'.")
        return self.caller.state.vault.open(row["sealed"])

    def _scaffold(self, job: Job) -> dict[str, str]:
        name = self.view.scaffold
        if name in holdings.BUILT_IN_SCAFFOLDS:
            return {"scaffold": name}
        if not (row := holdings.find(self.caller, "sandboxes", name)):
            known = ", ".join(holdings.BUILT_IN_SCAFFOLDS)
            raise invalid("scaffold", f"'{one_line(name, 80)}' is not {known} or a registered sandbox.")
        job.files = orjson.loads(row["files"])
        if not row["image"]:
            return {}
        holdings.require_allowed_image(self.caller, row["image"])
        return {"image": row["image"]}


@dataclass
class FilePrompt:
    caller: Caller
    definitions: Definitions
    variant: Variant

    @cached_property
    def _fallback(self) -> Agent | None:
        pair = (
            None if "agent" in self.variant.places else holdings.get_organization(self.caller).harness_model
        )
        return Agent.model_validate(pair.given()) if pair else None

    @cached_property
    def view(self) -> Prompt:
        variant, rival = self.variant, self.variant.competitor
        agent = variant.agents[0]
        return Prompt(
            id=prompt_id(variant.id),
            kind="competitor" if rival else "scenario" if variant.scenario else "prompt",
            source="file",
            parent_prompt_id=variant.prompt if variant.id != variant.prompt else None,
            title=rival.name if rival else variant.scenario or variant.name,
            text=variant.task,
            end_goal=_check(variant.end_goal) if variant.end_goal else "",
            checks={slug: _check(check) for slug, check in variant.checks.items()},
            default_checks=variant.checks_off != DEFAULT_CHECKS.keys(),
            status=variant.status,
            template_vars=templates.names_in(variant.task, variant.setup),
            template_defaults={},
            frequency=variant.cadence,
            runs_per_eval=demands_of(self.definitions, variant, Choices()).slots,
            env=list(variant.env),
            setup_command=variant.setup,
            scaffold=variant.scaffold.name if variant.scaffold else "empty",
            login_hints=variant.persona,
            harness_model=self._fallback
            or Agent.model_validate({"harness": agent.harness, "model": agent.model}),
            timeout_seconds=ceil(variant.timeout_s),
            url=rival.url if rival else None,
            created_at=None,
        )

    def job(self) -> Job:
        return Job(selects=_selects(self.view), **(self._fallback.given() if self._fallback else {}))


Entry = StoredPrompt | FilePrompt


def _check(check: plan.Check) -> Check:
    if check.kind in ("judge", "world") and check.required:
        return check.criterion
    more = {name: getattr(check, name, None) or None for name in ("status", "never", "url")}
    kind = "judge" if check.kind == "world" else check.kind
    return CheckSpec.model_validate({kind: check.criterion, "required": check.required, **more})


def _stored(caller: Caller, rows: list[Row]) -> list[Entry]:
    """Parents come before their scenarios and competitors."""
    found: dict[str, StoredPrompt] = {}
    for row in rows:
        fields = orjson.loads(row["fields"])
        if row["sealed"]:
            fields["env"] = orjson.loads(caller.state.vault.open(row["sealed"]))
        own, created_at = PromptUpdate.model_validate(fields), datetime.fromisoformat(row["created_at"])
        found[row["id"]] = StoredPrompt(
            caller, row["id"], own, created_at, found.get(row["parent"]), row["url"]
        )
    return list(found.values())


def entries(caller: Caller, root: str | None = None) -> list[Entry]:
    """Every prompt, scenario and competitor, or those of one prompt."""
    file = caller.file
    listed = [FilePrompt(caller, file, v) for v in file.variants if root in (None, v.prompt)] if file else []
    rows = caller.db.all(
        "SELECT * FROM prompts WHERE org = ?1 AND (?2 IS NULL OR ?2 IN (id, parent)) ORDER BY rowid",
        caller.org,
        root,
    )
    return [*listed, *_stored(caller, rows)]


def find(caller: Caller, wanted: str) -> Entry:
    for entry in entries(caller, wanted.partition(":")[0].partition("~")[0]):
        if entry.view.id == wanted:
            return entry
    raise not_found("prompt", wanted)


def children(caller: Caller, parent: str) -> list[Entry]:
    return [entry for entry in entries(caller, parent) if entry.view.parent_prompt_id == parent]
