"""What the caller asks of the definitions, and which lanes that picks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from firegoat_ci.definitions import templates, values
from firegoat_ci.definitions.fields import MAX_ROLLOUTS
from firegoat_ci.definitions.harnesses import DEFAULT_MODELS, agent_fault, chosen_agents, label
from firegoat_ci.definitions.model import Definitions, Variant
from firegoat_ci.definitions.plan import AgentSpec
from firegoat_ci.definitions.yaml_file import did_you_mean
from firegoat_ci.errors import Problem
from firegoat_ci.text import one_line

MAX_MAPPED_HOSTS = 100


@dataclass(frozen=True)
class Choices:
    ids: Sequence[str] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    url_map: Mapping[str, str] = field(default_factory=dict)
    rollouts: int | None = None
    min_rollouts: int | None = None
    min_pass_rate: str | None = None
    release: str | None = None
    harness: str | None = None
    model: str | None = None
    image: str | None = None
    concurrency: int | None = None
    budget: str | None = None
    pull_request: bool = False
    changed_files: Sequence[str] | None = None  # null where they are unknown, and then nothing is skipped


@dataclass(frozen=True)
class Pick:
    """A lane to be."""

    variant: Variant
    agent: AgentSpec

    @property
    def id(self) -> str:
        return f"{self.variant.id}@{label(self.agent)}" if len(self.variant.agents) > 1 else self.variant.id


def check_choices(choices: Choices) -> list[Problem]:
    faults = []
    parsed: list[tuple[str, Callable[[str], Any], str | None]] = [
        ("min-pass-rate", values.rate, choices.min_pass_rate),
        ("budget", values.budget, choices.budget),
        ("model", values.model_id, choices.model),
        *(("url-map", values.hostname, host) for host in choices.url_map),
        *(
            (f"url-map: {one_line(host, 80)}", values.target_url, url)
            for host, url in choices.url_map.items()
        ),
    ]
    for name, parse, text in parsed:
        try:
            if text is not None:
                parse(text)
        except ValueError as error:
            faults.append(f"{name}: {error}")
    counts = {
        "rollouts": choices.rollouts,
        "min-rollouts": choices.min_rollouts,
        "concurrency": choices.concurrency,
    }
    for name, number in counts.items():
        if number is not None and not 1 <= number <= MAX_ROLLOUTS:
            faults.append(f"{name}: Give a number from 1 to {MAX_ROLLOUTS:,}, not {number}.")
    if choices.harness is not None and choices.harness not in DEFAULT_MODELS:
        hint = did_you_mean(choices.harness, DEFAULT_MODELS) or f" They are: {', '.join(DEFAULT_MODELS)}."
        faults.append(f"There is no harness '{one_line(choices.harness, 80)}'.{hint}")
    if choices.release is not None and not choices.release.strip():
        faults.append("release: The name is empty. Give one, such as v1.2.0.")
    if len(choices.variables) > templates.MAX_VARIABLES:
        faults.append(
            f"{len(choices.variables)} variables are given, and the most is {templates.MAX_VARIABLES}."
        )
    for name, value in choices.variables.items():
        if len(value) > templates.MAX_VALUE_LENGTH:
            faults.append(
                f"The variable {one_line(name, 80)} is over {templates.MAX_VALUE_LENGTH:,} characters long."
            )
        if any(char == "\0" or "\ud800" <= char <= "\udfff" for char in value[: templates.MAX_VALUE_LENGTH]):
            faults.append(f"The variable {one_line(name, 80)} holds a NUL or bytes that are not UTF-8 text.")
    return list(map(Problem, faults))


def select(definitions: Definitions, choices: Choices, problems: list[Problem]) -> list[Pick]:
    every = [
        Pick(variant, agent)
        for variant in definitions.variants
        for agent in chosen_agents(variant.agents, choices.harness, choices.model)
    ]
    if not choices.ids:
        picks = [
            p
            for p in every
            if p.variant.status == "active" and not (p.variant.competitor and choices.pull_request)
        ]
        if not picks:
            problems.append(
                Problem("No prompt is active, so there is nothing to run. Name one, or set `status: active`.")
            )
    else:
        named: dict[str, list[Pick]] = {}
        statuses = {v.prompt: v.status for v in definitions.variants if v.id == v.prompt}
        for pick in every:
            for name in _names(pick, statuses[pick.variant.prompt], choices.pull_request):
                named.setdefault(name, []).append(pick)
        for name in choices.ids:
            if name not in named:
                known = [pick.id for pick in every]
                hint = did_you_mean(name, known) or f" The lanes are: {one_line(', '.join(known), 300)}"
                problems.append(Problem(f"There is no prompt or lane '{one_line(name, 80)}'.{hint}"))
        wanted = {pick.id for name in choices.ids for pick in named.get(name, ())}
        picks = [pick for pick in every if pick.id in wanted]
    problems += [Problem(fault) for pick in picks if (fault := agent_fault(pick.agent))]
    return picks


def _names(pick: Pick, parent_status: str, pull_request: bool) -> set[str]:
    """The ids that select it. A prompt's id brings its family along, and `prompt/` is the prompt alone."""
    variant = pick.variant
    names = {pick.id, variant.id}
    if variant.id == variant.prompt:
        return names | {f"{variant.prompt}/"}
    follows = variant.status in ("active", parent_status) and not (variant.competitor and pull_request)
    return names | {variant.prompt} if follows else names


def check_variables(
    selected: Sequence[Pick], running: Sequence[Pick], given: Mapping[str, str]
) -> list[Problem]:
    declared = {
        name for pick in selected for name in templates.names_in(pick.variant.task, pick.variant.setup)
    }
    problems = [
        Problem(
            f"No selected prompt has the variable '{one_line(name, 80)}'."
            + (did_you_mean(name, declared) or " Leave it out, or select a prompt that has it.")
        )
        for name in given
        if name not in declared
    ]
    for pick in running:
        for key, text in {"prompt": pick.variant.task, "setup": pick.variant.setup}.items():
            problems += [
                pick.variant.at(key).problem(
                    f"{{{{{name}}}}} has no value. Give it with `--var {name}=VALUE` or the Action's "
                    "`template-vars`."
                )
                for name in templates.names_in(text)
                if name not in given
            ]
    return problems
