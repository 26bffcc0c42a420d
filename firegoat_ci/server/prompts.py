"""Making, changing and listing prompts."""

import secrets
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import Any
from urllib.parse import urlsplit

import orjson

from firegoat_ci.definitions import templates, values
from firegoat_ci.definitions.schema import PromptStatus
from firegoat_ci.errors import DefinitionError
from firegoat_ci.records.base import now
from firegoat_ci.server import catalog, holdings, inputs, runs
from firegoat_ci.server.catalog import StoredPrompt
from firegoat_ci.server.inputs import MOST_PER_PROMPT, PromptUpdate
from firegoat_ci.server.jobs import definitions_of
from firegoat_ci.server.outputs import CreatedPrompt, Prompt
from firegoat_ci.server.refusals import Refusal, invalid, not_found, of_problems
from firegoat_ci.server.shapes import slug_of
from firegoat_ci.server.state import Caller
from firegoat_ci.text import one_line


def list_prompts(
    caller: Caller, status: PromptStatus | None = None, parent: str | None = None
) -> list[Prompt]:
    views = list_sub_prompts(caller, parent) if parent else (entry.view for entry in catalog.entries(caller))
    return [view for view in views if (parent or view.kind == "prompt") and status in (None, view.status)]


def get_prompt(caller: Caller, prompt_id: str) -> Prompt:
    return catalog.find(caller, prompt_id).view


def list_sub_prompts(caller: Caller, prompt_id: str) -> list[Prompt]:
    return [entry.view for entry in catalog.children(caller, get_prompt(caller, prompt_id).id)]


def create_prompt(caller: Caller, given: inputs.PromptCreate) -> CreatedPrompt:
    own = PromptUpdate.model_validate(
        given.model_dump(exclude_unset=True, include=set(PromptUpdate.model_fields))
    )
    with caller.db.transaction():
        if given.parent_prompt_id:
            prompt = _add_scenario(_parent(caller, given.parent_prompt_id), own)
        else:
            own.title = own.title or one_line(own.text or "", 60) or "Untitled"
            prompt = StoredPrompt(caller, f"{slug_of(own.title)}-{secrets.token_hex(3)}", _tidy(own), now())
            _insert(prompt)
        for scenario in given.scenarios:
            _add_scenario(_parent(caller, prompt.id), scenario)
        for competitor in given.competitors:
            _add_competitor(_parent(caller, prompt.id), competitor)
        return _with_first_eval(prompt)


def add_competitor(caller: Caller, prompt_id: str, given: inputs.CompetitorCreate) -> CreatedPrompt:
    with caller.db.transaction():
        return _with_first_eval(_add_competitor(_parent(caller, prompt_id), given))


def update_prompt(caller: Caller, prompt_id: str, given: PromptUpdate) -> Prompt:
    with caller.db.transaction():
        prompt = _editable(caller, prompt_id)
        changes = _changes(prompt, given)
        if given.env:
            changes["env"] = prompt.fields.given().get("env", {}) | changes["env"]
        changed = replace(prompt, own=_tidy(PromptUpdate.model_validate(prompt.own.given() | changes)))
        if changed.fields.text != prompt.fields.text and is_locked(caller, prompt_id):
            raise Refusal(
                409, "There is a report of this text, so it is locked. Make a scenario or a new prompt."
            )
        _store(changed)
        # Archiving must work even where a credential or a sandbox has since been removed.
        if not changes.keys() <= {"status", "title"}:
            for entry in (changed, *catalog.children(caller, prompt_id)):
                if isinstance(entry, StoredPrompt) and (entry is changed or entry.own.status != "archived"):
                    _validate(entry)
        return changed.view


def _changes(prompt: StoredPrompt, given: PromptUpdate) -> dict[str, Any]:
    """A whole prompt that is sent back goes on inheriting whatever is as it was shown."""
    if PromptUpdate.model_fields.keys() - given.model_fields_set - {"env"}:
        return given.given()
    shown = prompt.view.model_dump() | {"templateVars": prompt.view.template_defaults}
    whole = given.model_dump()
    return {name: value for name, value in given.given().items() if whole[name] != shown[name]}


def is_locked(caller: Caller, prompt_id: str) -> bool:
    """Whether it has a report, or a scenario or competitor that inherits its text has."""
    family = catalog.children(caller, prompt_id)
    heirs = [each.id for each in family if isinstance(each, StoredPrompt) and each.own.text is None]
    return any(runs.list_runs(caller, name, 1, "completed") for name in (prompt_id, *heirs))


def update_competitor(caller: Caller, prompt_id: str, given: inputs.CompetitorUpdate) -> Prompt:
    if get_prompt(caller, prompt_id).kind == "prompt":
        raise not_found("competitor or scenario", prompt_id)
    return update_prompt(
        caller, prompt_id, PromptUpdate(status=given.status or ("archived" if given.archived else "active"))
    )


def _editable(caller: Caller, prompt_id: str) -> StoredPrompt:
    prompt = catalog.find(caller, prompt_id)
    if not isinstance(prompt, StoredPrompt):
        raise Refusal(409, "This prompt comes from the server's firegoat-ci.yml. Edit it there.")
    return prompt


def _parent(caller: Caller, prompt_id: str) -> StoredPrompt:
    parent = _editable(caller, prompt_id)
    if parent.parent:
        raise invalid("", "A scenario or a competitor has none of its own. Add it to their prompt.")
    if len(_taken(parent)) >= 2 * MOST_PER_PROMPT:
        raise Refusal(409, f"A prompt has at most {2 * MOST_PER_PROMPT} scenarios and competitors.")
    return parent


def _taken(parent: StoredPrompt) -> set[str]:
    query = "SELECT id FROM prompts WHERE org = ? AND parent = ?"
    return {row["id"] for row in parent.caller.db.all(query, parent.caller.org, parent.id)}


def _free_ids(parent: StoredPrompt, mark: str, title: str) -> Iterator[str]:
    taken, first = _taken(parent), f"{parent.id}{mark}{slug_of(title)}"
    return (name for n in count(1) if (name := first if n == 1 else f"{first}-{n}") not in taken)


def _tidy(own: PromptUpdate) -> PromptUpdate:
    """Null means unset, also in `env`."""
    given = own.model_dump(exclude_none=True)
    if own.env:
        given["env"] = {name: value for name, value in given["env"].items() if value is not None}
    return PromptUpdate.model_validate(given)


def _add_scenario(parent: StoredPrompt, own: PromptUpdate) -> StoredPrompt:
    own.title = own.title or "Scenario"
    scenario = StoredPrompt(parent.caller, next(_free_ids(parent, ":", own.title)), _tidy(own), now(), parent)
    _insert(scenario)
    return scenario


def _add_competitor(parent: StoredPrompt, given: inputs.CompetitorCreate) -> StoredPrompt:
    try:
        url = values.web_url(given.url)
    except ValueError as error:
        raise invalid("url", str(error)) from None
    title = given.name or one_line(urlsplit(url).hostname or "")
    fields = given.model_dump(exclude_none=True, exclude={"name", "url"}) | {"title": title}
    own, name = _tidy(PromptUpdate.model_validate(fields)), next(_free_ids(parent, "~", title))
    competitor = StoredPrompt(parent.caller, name, own, now(), parent, url)
    _insert(competitor)
    return competitor


def _insert(prompt: StoredPrompt) -> None:
    holdings.require_room(prompt.caller, "prompts")
    _validate(prompt)
    prompt.caller.db.insert(
        "prompts",
        org=prompt.caller.org,
        id=prompt.id,
        parent=prompt.parent.id if prompt.parent else None,
        url=prompt.url,
        fields="{}",
        created_at=prompt.created_at.isoformat(),
    )
    _store(prompt)


def _store(prompt: StoredPrompt) -> None:
    caller, fields = prompt.caller, prompt.own.given()
    sealed = caller.state.vault.seal(orjson.dumps(fields.pop("env")).decode()) if "env" in fields else None
    statement = "UPDATE prompts SET fields = ?, sealed = ? WHERE org = ? AND id = ?"
    caller.db.run(statement, orjson.dumps(fields).decode(), sealed, caller.org, prompt.id)


def _validate(prompt: StoredPrompt) -> None:
    own, fields = prompt.own, prompt.fields
    for name, value in {"text": fields.text, "endGoal": fields.end_goal}.items():
        if not value:
            raise invalid(name, "This is required.")
    if prompt.parent and own.frequency not in (None, prompt.parent.view.frequency):
        raise invalid("frequency", "Scenarios and competitors follow their prompt's frequency.")
    if len(fields.env or ()) > MOST_PER_PROMPT:
        raise invalid("env", f"It holds at most {MOST_PER_PROMPT} variables.")
    used = templates.names_in(fields.text, fields.setup_command)
    if unused := [name for name in own.template_vars or () if name not in used]:
        raise invalid("templateVars", f"Neither `text` nor `setupCommand` has {{{{{one_line(unused[0])}}}}}.")
    try:
        definitions_of(prompt.job(), prompt.caller.state.settings)
    except DefinitionError as error:
        raise of_problems(error.problems) from None
    holdings.require_known_model(prompt.caller, prompt.view.harness_model.model)


def _with_first_eval(prompt: StoredPrompt) -> CreatedPrompt:
    """The prompt is kept even if that cannot start, as when a variable has no default."""
    started, reason = [], None
    try:
        if prompt.view.status == "archived":
            raise Refusal(409, "It is archived.")
        started = runs.request_eval(prompt.caller, prompt.id, inputs.EvalRequest(with_sub_prompts=True))
    except Refusal as refusal:
        reason = str(refusal)
    return CreatedPrompt(**dict(prompt.view), runs=started, not_started_because=reason)
