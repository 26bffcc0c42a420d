"""Tasks in Harbor's format as a plan, with one lane a task."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from firegoat_ci.definitions.hashing import content_hash, data_hash
from firegoat_ci.definitions.identity import Identity
from firegoat_ci.definitions.load import from_mapping
from firegoat_ci.definitions.plan import (
    AgentSpec,
    Apart,
    Dockerfile,
    Env,
    Lane,
    Limits,
    NetworkPolicy,
    Plan,
    RunCheck,
    Secret,
)
from firegoat_ci.definitions.planning import Choices, make_plan
from firegoat_ci.definitions.secrets import read_secrets
from firegoat_ci.errors import DefinitionError, FiregoatError, Problem, UsageError
from firegoat_ci.records.rollout import END_GOAL
from firegoat_ci.suites.harbor_start import ImageFacts, exports, look_at, start_script
from firegoat_ci.suites.harbor_task import Task, find_tasks, read_task, stage, unsupported
from firegoat_ci.suites.harbor_toml import Environment, is_root, refusal
from firegoat_ci.text import one_line

Given = TypeVar("Given")
Made = TypeVar("Made")

_PROVING_AGENTS = ("reference", "nothing")
_DEFAULT_TIMEOUT_S = 3600
_FROM_CALLER = re.compile(r"\$\{([^}:]+)(?::-(.*))?\}")
_SOLVE = """\
mkdir -p /solution
cp -a "$FIREGOAT_AGENT_DIR"/*/solution/. /solution
chmod +x /solution/solve.sh
. "$FIREGOAT_AGENT_DIR"/*/env.sh
/solution/solve.sh < /dev/null"""


def harbor_plan(
    folder: Path,
    choices: Choices,
    passed: Mapping[str, str] | None = None,
    *,
    dry_run: bool = False,
    say: Callable[[str], object] = len,
) -> Plan:
    """`folder` is one task or holds several, among which `choices.ids` picks.

    Tasks are often strangers' work, so they read only the variables in `passed`. Unless it is a dry run,
    this pulls or builds their images, and tells `say` of each.
    """
    planner = _Planner(choices, passed or {}, say)
    tasks = _for_each(find_tasks(folder, choices.ids), lambda _, path: read_task(path))
    plan = planner.outline(tasks, folder)
    outlines = {lane.id: lane for lane in plan.lanes}
    lanes = _for_each(tasks, lambda id, task: planner.lane(outlines[id], task))
    plan = replace(plan, lanes=tuple(lanes.values()), network=_network(tasks))
    problems: list[Problem] = []
    secrets = read_secrets(plan, planner.passed, False, problems)
    if problems:
        raise DefinitionError(problems)
    if not dry_run:
        lanes = _for_each(tasks, lambda id, task: planner.started(lanes[id], task))
    notes = (f"{note}: {one_line(', '.join(ids), 200)}." for note, ids in planner.notes.items())
    plan = replace(plan, lanes=tuple(lanes.values()), secrets=secrets, notes=(*plan.notes, *notes))
    return replace(plan, digest=Identity(folder).digest(plan, {}))


def _for_each(given: Mapping[str, Given], work: Callable[[str, Given], Made]) -> dict[str, Made]:
    """Raises the problems of all tasks at once."""
    made, problems = {}, list[Problem]()
    for id, each in given.items():
        try:
            made[id] = work(id, each)
        except DefinitionError as error:
            problems += error.problems
    if problems:
        advice = [Problem("To run the other tasks, name them after the folder.")] if made else []
        raise DefinitionError([*problems, *advice])
    return made


def _network(tasks: Mapping[str, Task]) -> NetworkPolicy:
    closed = [id for id, task in tasks.items() if task.config.environment.network == "no-network"]
    if 0 < len(closed) < len(tasks):
        raise UsageError(
            "A run has one network policy, and only these tasks forbid the internet: "
            f"{one_line(', '.join(closed), 1000)}. Run them and the others apart, by name."
        )
    return NetworkPolicy(internet=not closed)


@dataclass
class _Planner:
    choices: Choices
    passed: Mapping[str, str]
    say: Callable[[str], object]
    notes: dict[str, list[str]] = field(default_factory=dict)  # each with the lanes that it is about
    images: dict[str | Dockerfile, ImageFacts] = field(default_factory=dict)

    def outline(self, tasks: Mapping[str, Task], folder: Path) -> Plan:
        """Lanes with their agents and gates, as any prompt would get them from the caller's choices."""
        proving = self.choices.harness in _PROVING_AGENTS
        if proving and self.choices.model:
            raise UsageError(f"`--harness {self.choices.harness}` uses no model. Leave out --model.")
        agent = {"harness": "command", "run": "true"} if proving else {"harness": "builtin"}
        defaults = {"prompt": "-", "end-goal": {"run": "false"}, "default-checks": False, "rollouts": 1}
        prompts: dict[str, Any] = {}
        for id, task in tasks.items():
            servers = {server.name: server.as_mcp_json() for server in task.config.environment.mcp_servers}
            prompts[id] = {**defaults, "agent": {**agent, "mcp-servers": servers}}
        choices = replace(self.choices, ids=(), harness=None if proving else self.choices.harness)
        return make_plan(from_mapping({"prompts": prompts}, folder), choices, None)

    def lane(self, outline: Lane, task: Task) -> Lane:
        config, environment = task.config, task.config.environment
        if outline.agent.model and not task.instruction.strip():
            raise refusal(task.folder / "instruction.md", "It is empty. Write the task in it.")
        self._note(outline.id, task)
        verifier = {
            "verify.sh": Path(__file__).with_name("harbor_verify.sh").read_text(encoding="utf-8"),
            "env.sh": self._exports(
                task, "verifier", {} if config.verifier.separate else config.verifier.env
            ),
        }
        tests = stage(task, "tests", None if task.verifier_image else "test.sh", verifier)
        command = f"bash {tests.name}/verify.sh"
        check = RunCheck(slug=END_GOAL, criterion=command, files=tests, timeout_s=config.verifier.timeout_sec)
        return replace(
            outline,
            task=task.instruction,
            agent=self._reference(task) if self.choices.harness == "reference" else outline.agent,
            checks=(self._apart(check, task) if config.verifier.separate else check,),
            image=self.choices.image or task.image,
            scaffold=task.scaffold,
            workdir=environment.workdir,
            snapshot=False,
            env=self._env(task, environment.env),
            timeout_s=config.agent.timeout_sec or _DEFAULT_TIMEOUT_S,
            limits=_limits(environment),
            # The digest holds this, and would otherwise miss the files that a Dockerfile copies.
            fingerprint=data_hash(
                [outline.fingerprint, self.choices.harness == "reference", content_hash(task.folder)]
            )[:16],
        )

    def started(self, lane: Lane, task: Task) -> Lane:
        config = task.config
        assert lane.image
        self.say(f"Preparing the image of {lane.id}.")
        users = config.agent.user, config.verifier.user
        setup = self._start(task, lane.image, config.environment, lane.env, *users)
        (check,) = lane.checks
        if isinstance(check, RunCheck) and check.apart and check.env is not None:
            own = config.verifier.environment or config.environment
            start = self._start(task, check.apart.image, own, check.env, config.verifier.user)
            check = replace(check, env={**check.env, "HARBOR_START": start})
        return replace(lane, setup=setup, checks=(check,))

    def _start(
        self,
        task: Task,
        image: str | Dockerfile,
        environment: Environment,
        env: Env,
        *users: str | int | None,
    ) -> str:
        if image not in self.images:
            try:
                self.images[image] = look_at(image, environment.build_timeout_sec)
            except FiregoatError as error:
                raise FiregoatError(f"{task.folder}: {error}") from error
        facts = self.images[image]
        if not is_root(facts.user) and None in users:
            raise unsupported(
                task.folder, f"a user other than root (its image's USER, {one_line(facts.user)})"
            )
        plain = {name: value for name, value in env.items() if isinstance(value, str)}
        return start_script(facts, environment.healthcheck, plain)

    def _apart(self, check: RunCheck, task: Task) -> RunCheck:
        config = task.config
        own = config.verifier.environment or config.environment
        if task.scaffold and not task.verifier_image:
            raise unsupported(task.folder, "the files of environment/ in a separate verifier")
        sources = (each if isinstance(each, str) else each.source for each in config.artifacts)
        apart = Apart(
            image=task.verifier_image or self.choices.image or task.image,
            workdir=own.workdir,
            limits=_limits(own),
            carried=("/logs/artifacts", *sources),
        )
        return replace(check, apart=apart, env=self._env(task, {**own.env, **config.verifier.env}))

    def _reference(self, task: Task) -> AgentSpec:
        beside = {"env.sh": self._exports(task, "solution", task.config.solution.env)}
        return AgentSpec(
            harness="command", model=None, run=_SOLVE, files=stage(task, "solution", "solve.sh", beside)
        )

    def _env(self, task: Task, given: Mapping[str, str]) -> dict[str, str | Secret]:
        env = {name: _resolved(value, self.passed) for name, value in given.items()}
        if unset := [v.name for v in env.values() if isinstance(v, Secret) and v.name not in self.passed]:
            asks = (
                f"It reads {name} from your environment. To allow that: --pass-env {name}" for name in unset
            )
            raise refusal(task.folder, *map(one_line, asks))
        return env

    def _exports(self, task: Task, table: str, given: Mapping[str, str]) -> str:
        """They are staged as a file, where no secret may go."""
        env = {name: _resolved(value, self.passed) for name, value in given.items()}
        if secret := next((value for value in env.values() if isinstance(value, Secret)), None):
            raise unsupported(
                task.folder, f"your {one_line(secret.name)} for the {table} alone (`{table}.env`)"
            )
        return exports({name: str(value) for name, value in env.items()})

    def _note(self, lane_id: str, task: Task) -> None:
        config = task.config
        notes = {
            "`cpus` is neither reserved nor capped": config.environment.cpus,
            "`artifacts` are not saved, only the workspace's diff": config.artifacts,
            "The agent has an hour, where the task sets no `timeout_sec`": not config.agent.timeout_sec,
            **{
                f"`{one_line(key, 80)}` is no key of Harbor's, and does nothing": True
                for key in config.unknown_keys()
            },
        }
        for note in filter(notes.get, notes):
            self.notes.setdefault(note, []).append(lane_id)


def _limits(environment: Environment) -> Limits:
    return Limits(
        environment.memory_bytes or Limits.memory_bytes, environment.storage_bytes or Limits.disk_bytes
    )


def _resolved(value: str, passed: Collection[str]) -> str | Secret:
    """`${NAME}` and `${NAME:-default}` count only as a whole value."""
    if not (found := _FROM_CALLER.fullmatch(value)):
        return value
    name, default = found.groups()
    return Secret(name) if name in passed or default is None else default
