"""A job: all that an eval needs, as it was when requested, and the way from that to the engine's plan."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field

from firegoat_ci.definitions import values
from firegoat_ci.definitions.load import Definitions, from_mapping, load
from firegoat_ci.definitions.plan import Plan
from firegoat_ci.definitions.planning import Choices, make_plan
from firegoat_ci.definitions.selection import check_choices
from firegoat_ci.errors import DefinitionError, UsageError
from firegoat_ci.records.base import Record
from firegoat_ci.server.settings import Settings
from firegoat_ci.store.results import write_atomically


class Job(Record):
    selects: str  # an id that picks one prompt, scenario or competitor
    agent: int = 0  # among its agents
    definition: dict[str, Any] | None = None  # the prompt's keys; null for a prompt of the file
    secrets: dict[str, str] = Field(default_factory=dict, repr=False)
    files: dict[str, str] = Field(default_factory=dict)
    url_map: dict[str, str] = Field(default_factory=dict)
    variables: dict[str, str] = Field(default_factory=dict)
    harness: str | None = None
    model: str | None = None


def definitions_of(job: Job, settings: Settings, scratch: Path | None = None) -> Definitions:
    """With a `scratch` folder, the scaffold's files are written there."""
    if job.definition is None:
        if not settings.config:
            raise UsageError("The server no longer has the firegoat-ci.yml that this prompt came from.")
        return load(settings.config)
    keys = dict(job.definition)
    if job.files and scratch:
        for name, text in job.files.items():
            write_atomically(scratch / "scaffold" / name, text)
        keys["scaffold"] = "./scaffold"
    prompt = job.selects.partition("/")[0].partition("~")[0]
    return from_mapping({"prompts": {prompt: keys}, "budget": "none"}, scratch or settings.data)


def plan_of(job: Job, definitions: Definitions, environ: Mapping[str, str] | None) -> Plan:
    """A lane for each agent. Only the operator's own file can read the server's `environ`."""
    choices = Choices(
        ids=[job.selects], variables=job.variables, url_map=job.url_map, harness=job.harness, model=job.model
    )
    if problems := check_choices(choices):
        raise DefinitionError(problems)
    # The file's `headers` would follow a host to the caller's URL, so its target goes altogether.
    chosen = {values.hostname(host): values.target_url(url) for host, url in job.url_map.items()}
    kept = {host: own for host, own in definitions.url_map.items() if chosen.get(host, own.url) == own.url}
    secrets = environ if job.definition is None else job.secrets
    return make_plan(replace(definitions, url_map=kept), choices, secrets)
