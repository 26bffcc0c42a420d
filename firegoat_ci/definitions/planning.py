"""Definitions and the caller's choices to the plan that the engine runs."""

import glob
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from firegoat_ci.definitions import templates, values
from firegoat_ci.definitions.changed_paths import paths_match
from firegoat_ci.definitions.default_checks import DEFAULT_CHECKS
from firegoat_ci.definitions.identity import Identity
from firegoat_ci.definitions.lane_gates import Demands, demands_of, foregone, too_few_notes
from firegoat_ci.definitions.model import Definitions, Variant
from firegoat_ci.definitions.plan import (
    DEFAULT_MODEL,
    JudgeCheck,
    Lane,
    NetworkPolicy,
    Plan,
    Target,
    WorldRef,
)
from firegoat_ci.definitions.secrets import read_secrets
from firegoat_ci.definitions.selection import (
    MAX_MAPPED_HOSTS,
    Choices,
    Pick,
    check_choices,
    check_variables,
    select,
)
from firegoat_ci.definitions.world_ref import VERSION_LENGTH
from firegoat_ci.definitions.yaml_file import did_you_mean, in_order
from firegoat_ci.errors import DefinitionError, Problem
from firegoat_ci.records.run import Gate, SkippedLane
from firegoat_ci.text import one_line

__all__ = ["Choices", "make_plan", "paths_match"]


def make_plan(
    definitions: Definitions,
    choices: Choices,
    environ: Mapping[str, str] | None,
    *,
    placeholders: bool = False,
) -> Plan:
    """With no `environ` it reads no secrets and needs no build outputs. Raises `DefinitionError`.

    `placeholders` leaves each variable that has no value as `{{name}}`, for a plan that will not be run.
    """
    if problems := check_choices(choices):
        raise DefinitionError(in_order(problems))
    planner = _Planner(definitions, choices, Identity(definitions.base), for_real=environ is not None)
    plan = planner.plan(placeholders)
    if environ is not None:
        plan = replace(plan, secrets=read_secrets(plan, environ, choices.pull_request, planner.problems))
    if planner.problems:
        raise DefinitionError(in_order(planner.problems))
    return replace(plan, digest=planner.identity.digest(plan, choices.variables))


def _notes_on_checks(lane: Lane, variables: Mapping[str, str]) -> Iterator[str]:
    for name in templates.names_in(*(check.criterion for check in lane.checks)):
        if name in variables:
            yield (
                f"{{{{{name}}}}} in a check of {lane.prompt} stays as written: "
                "only `prompt` and `setup` take variables."
            )
    for check in lane.checks if lane.agent.harness == "command" else ():
        if check.kind == "tool" and check.criterion.strip() != "command":
            yield (
                f"The check {check.slug} of {lane.prompt} cannot pass: a `command` agent's tool calls are "
                "not recorded. Use a `request` or `run` check."
            )


@dataclass
class _Planner:
    definitions: Definitions
    choices: Choices
    identity: Identity
    for_real: bool
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def plan(self, placeholders: bool) -> Plan:
        definitions, choices, keys = self.definitions, self.choices, self.definitions.keys
        selected = select(definitions, choices, self.problems)
        demands = {pick.id: demands_of(definitions, pick.variant, choices) for pick in selected}
        skipped = {pick.id for pick in selected if self._skips(pick.variant)}
        running = [pick for pick in selected if pick.id not in skipped]
        if not self.problems and not placeholders:
            self.problems += check_variables(selected, running, choices.variables)
        if choices.release and choices.ids:
            self._note_partial_release(selected)
        self.for_real &= bool(running)
        url_map = self._url_map()
        judge_model = (keys.judge and keys.judge.model) or DEFAULT_MODEL
        gates = self._gates({pick.id: demands[pick.id] for pick in running})
        lanes = [
            self._lane(p, demands[p.id].rollouts, gates[p.id], url_map, judge_model) for p in running if gates
        ]
        network = keys.network
        if network and network.internet is False and not network.allow and any(x.competitor for x in lanes):
            self.notes.append(
                "With `internet: false`, competitors cannot reach their own products. "
                "Add their hosts to `network.allow`."
            )
        return Plan(
            lanes=tuple(lanes),
            skipped=tuple(
                SkippedLane(id=lane, reason="No changed file matches its paths.", gated=each.blocking)
                for lane, each in demands.items()
                if lane in skipped
            ),
            url_map=url_map,
            packages=self._packages if running else (),
            network=NetworkPolicy(tuple(network.allow or ()), network.internet is not False)
            if network
            else NetworkPolicy(),
            judge_model=judge_model,
            redact=tuple(keys.redact or ()),
            concurrency=choices.concurrency or keys.concurrency or Plan.concurrency,
            budget_usd=keys.budget if choices.budget is None else values.budget(choices.budget),
            release=choices.release,
            notes=tuple(dict.fromkeys(self.notes)),
            digest="",
        )

    def _note_partial_release(self, selected: list[Pick]) -> None:
        active = {v.id for v in self.definitions.variants if v.status == "active" and not v.competitor}
        if left := sorted(active - {pick.variant.id for pick in selected}):
            self.notes.append(f"The release's verdict leaves out {one_line(', '.join(left), 300)}.")

    def _skips(self, variant: Variant) -> bool:
        changed = self.choices.changed_files
        return self.choices.pull_request and changed is not None and not paths_match(variant.paths, changed)

    def _gates(self, demands: dict[str, Demands]) -> dict[str, Gate]:
        gated = sum(each.blocking for each in demands.values())
        if problems := foregone(list(demands.values()), gated):
            self.problems += problems
            return {}
        self.notes += too_few_notes(demands)
        if demands and not gated:
            self.notes.append("No lane of this run is gated, so it reports without blocking.")
        return {lane: each.gate(gated) for lane, each in demands.items()}

    def _lane(
        self, pick: Pick, rollouts: int, gate: Gate, url_map: Mapping[str, Target], judge_model: str
    ) -> Lane:
        variant = pick.variant
        assert variant.end_goal
        variables = {name: f"{{{{{name}}}}}" for name in templates.names_in(variant.task, variant.setup)}
        variables |= self.choices.variables
        task = templates.fill_text(variant.task, variables)
        taken = variant.checks_off | {slug.lower() for slug in variant.checks}
        advice = [
            JudgeCheck(slug=slug, criterion=sentence, required=False, default=True)
            for slug, sentence in DEFAULT_CHECKS.items()
            if slug not in taken
        ]
        lane = Lane(
            id=pick.id,
            name=variant.name,
            prompt=variant.prompt,
            scenario=variant.scenario,
            competitor=variant.competitor,
            task=task,
            agent=pick.agent,
            checks=(variant.end_goal, *advice, *variant.checks.values()),
            scaffold=variant.scaffold,
            image=self.choices.image or variant.image,
            setup=self._setup(variant, variables),
            snapshot=variant.snapshot,
            before_each=variant.before_each,
            after_each=variant.after_each,
            env=variant.env,
            persona=variant.persona,
            world=self._world(variant),
            must_reach=self._must_reach(variant, task, url_map),
            slots=rollouts,
            gate=gate,
            concurrency=variant.concurrency,
            timeout_s=variant.timeout_s,
            max_turns=variant.max_turns,
            max_cost_usd=variant.max_cost_usd,
            limits=variant.limits,
            cadence=variant.cadence if variant.status == "active" else "none",
            fingerprint="",
        )
        self.notes += _notes_on_checks(lane, variables)
        fingerprint = self.identity.fingerprint(variant, lane, judge_model)
        return replace(lane, fingerprint=fingerprint, check_digests=self.identity.check_digests(lane))

    def _setup(self, variant: Variant, variables: Mapping[str, str]) -> str | None:
        try:
            return variant.setup and templates.fill_script(variant.setup, variables, variant.shell_variables)
        except ValueError as error:
            self.problems.append(variant.at("setup").problem(str(error)))
            return None

    def _world(self, variant: Variant) -> WorldRef | None:
        if not variant.world:
            return None
        name, version = variant.world.name, self.identity.content(variant.world)[:VERSION_LENGTH]
        if variant.world_pin not in (None, version):
            message = (
                f"The world {name} is at version {version}, not {variant.world_pin}. Restore it, "
                f"or pin {name}@{version}."
            )
            self.problems.append(variant.at("world").problem(message))
        return WorldRef(name, variant.world, version)

    def _must_reach(self, variant: Variant, task: str, url_map: Mapping[str, Target]) -> tuple[str, ...]:
        if variant.must_reach is None:
            named = {
                word.strip(".-") for word in re.findall(r"@?[\w.-]+", task.lower())
            }  # not a mail address's
            return tuple(host for host in url_map if host in named)
        spelt = (n.lower() if n.lower() in url_map else self._package_name(n) for n in variant.must_reach)
        names = tuple(dict.fromkeys(spelt))
        for name in names:
            hint = did_you_mean(name, url_map)
            package = re.fullmatch(r"(?:@[\w.-]+/)?[\w.-]+", name) and not (hint and "." in name)
            if name not in url_map and not (package and self.definitions.keys.packages):
                message = (
                    f"'{name}' is neither a host of the url-map nor one of `packages`, "
                    "so it cannot be reached. Add it to the `url-map`, or pass `--url-map HOST=URL`."
                )
                self.problems.append(variant.at("must-reach").problem(message + hint))
        return names

    def _package_name(self, name: str) -> str:
        """PyPI reads `Acme_SDK` as `acme-sdk`, which is how the network log names it. npm does not."""
        normal = re.sub(r"[-_.]+", "-", name).lower()
        stems = (re.split(r"-(?=\d)", path.name)[0] for path in self._packages if path.suffix != ".tgz")
        return normal if normal in {re.sub(r"[-_.]+", "-", stem).lower() for stem in stems} else name

    def _url_map(self) -> dict[str, Target]:
        targets, place = dict(self.definitions.url_map), self.definitions.top / "url-map"
        given = {values.hostname(name): values.target_url(url) for name, url in self.choices.url_map.items()}
        if len(given) < len(self.choices.url_map):
            self.problems.append(
                Problem("url-map: One host is given twice, in different spellings. Keep one.")
            )
        for host, url in given.items():
            targets[host] = Target(url=url, headers=targets[host].headers if host in targets else {})
        if len(targets) > MAX_MAPPED_HOSTS:
            self.problems.append(
                Problem(f"url-map: {len(targets)} hosts are mapped, and the most is {MAX_MAPPED_HOSTS}.")
            )
        for host, target in targets.items():
            if target.directory and not target.directory.is_dir():
                self._lacks(
                    (place / host).problem(f"There is no folder {target.directory}. Build it before the run.")
                )
            if not (target.url or target.directory or target.deployment):
                self._lacks(
                    (place / host).problem(
                        f"This has only headers. Give its URL with `--url-map {host}=URL`."
                    )
                )
        return targets

    @cached_property
    def _packages(self) -> tuple[Path, ...]:
        base, found = self.definitions.base, set[Path]()
        for index, pattern in enumerate(self.definitions.keys.packages or ()):
            files = {
                base / name
                for name in glob.glob(pattern, root_dir=base, recursive=True)
                if (base / name).is_file()
            }
            if not files:
                place = self.definitions.top / "packages" / index
                self._lacks(place.problem(f"No file matches '{pattern}'. Build it before the run."))
            found |= files
        return tuple(sorted(found))

    def _lacks(self, problem: Problem) -> None:
        """Something that the job provides just before the run, and that a plan can be shown without."""
        if self.for_real:
            self.problems.append(problem)
        else:
            self.notes.append(problem.message)
