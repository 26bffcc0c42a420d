"""The bundled suite: each kind of task in each product, written out as ordinary definitions and worlds."""

import json
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from firegoat_ci.definitions.yaml_file import did_you_mean
from firegoat_ci.errors import UsageError
from firegoat_ci.suites.api import HERE, REGIONS, TIERS, Api, apis
from firegoat_ci.suites.scenario import EVENTS, Scenario, Task
from firegoat_ci.suites.tasks import THEMES
from firegoat_ci.suites.world_file import TOKEN_USES, world_file
from firegoat_ci.text import one_line

if TYPE_CHECKING:
    from jinja2 import Template

# Agents that need no model. They prove that a scenario can be passed, and is not passed by default.
PROVING_AGENTS = ("reference", "nothing")
_REFERENCE = HERE / "reference"


@dataclass(frozen=True)
class Entry:
    world: str
    api: Api
    theme: str
    task: Task

    @property
    def kind(self) -> str:
        return self.task.__name__.replace("_", "-")

    @property
    def id(self) -> str:
        return f"{self.world}-{self.kind}"

    @property
    def summary(self) -> str:
        return self.task.__doc__ or self.kind

    def scenario(self) -> Scenario:
        self.task(scenario := Scenario(self.api, self.id))
        return scenario


def select(names: Sequence[str] = (), sample: int | None = None) -> list[Entry]:
    """A name is an id, a world, a theme or a kind, and `*` matches anything."""
    entries = [
        Entry(world, api, theme, task)
        for world, api in apis().items()
        for theme, tasks in THEMES.items()
        for task in tasks
    ]
    labels = {entry.id: (entry.id, entry.world, entry.theme, entry.kind) for entry in entries}
    chosen = set() if names else set(labels)
    for name in names:
        found = {id for id, its in labels.items() if any(fnmatchcase(label, name.lower()) for label in its)}
        if not found:
            hint = did_you_mean(name, {label for its in labels.values() for label in its})
            raise UsageError(f"The suite has no '{one_line(name)}'.{hint} `firegoat-ci suite list` shows it.")
        chosen |= found
    entries = [entry for entry in entries if entry.id in chosen]
    return entries if sample is None else _spread(entries, sample)


def _spread(entries: list[Entry], size: int) -> list[Entry]:
    """Always the same ones, with kinds, themes and worlds each repeated as little as can be."""
    picked: list[Entry] = []
    left = list(entries)

    def repeats(entry: Entry) -> list[int]:
        return [
            sum(getattr(one, key) == getattr(entry, key) for one in picked)
            for key in ("kind", "world", "theme")
        ]

    while left and len(picked) < size:
        picked.append(min(left, key=repeats))
        left = [entry for entry in left if entry is not picked[-1]]
    return picked


def write_suite(entries: Sequence[Entry], folder: Path, proving_agent: str | None = None) -> Path:
    """Returns the path of its firegoat-ci.yml."""
    shutil.copytree(_REFERENCE, folder / "solutions/reference", ignore=shutil.ignore_patterns("__pycache__"))
    prompts = {entry.id: _write_scenario(entry, folder, proving_agent) for entry in entries}
    defaults = {"default-checks": False, "rollouts": 1, "timeout": "10m"}
    return _write_yaml(folder / "firegoat-ci.yml", {"defaults": defaults, "prompts": prompts})


def _write_scenario(entry: Entry, folder: Path, proving_agent: str | None) -> dict[str, Any]:
    s, api = entry.scenario(), entry.api
    _write_yaml(folder / "worlds" / entry.id / "world.yml", world_file(s))
    _write(folder / "worlds" / entry.id / "docs.md", _docs(s))
    for name, text in s.files.items():
        _write(folder / "scaffolds" / entry.id / name, text)
    key = f" Your API key is in ${api.key_variable}." if s.env else ""
    setting = f"Use {api.product}, whose docs are at https://{api.docs}.{key} Change nothing else."
    checks = [{"world": "goal"}]
    if s.answer is not None:
        arguments = shlex.join(["in-order" if s.answer_in_order else "any-order", *s.answer])
        checks.insert(0, {"run": f"python3 -I reference/check_answer.py {arguments}", "files": "solutions"})
    if s.answer_is_key:
        verify = _solver("check_key", s, ".")
        checks.append({"run": f'{api.key_variable}="$(cat answer.txt)" {verify}', "files": "solutions"})
    prompt = {
        "name": f"{api.product}: {entry.summary.rstrip('.')}",
        "prompt": f"{s.task}\n\n{setting}",
        "world": entry.id,
        "env": s.env,
        "scaffold": f"scaffolds/{entry.id}" if s.files else "empty",
        "end-goal": checks[0],
        "checks": {"final-state" if "world" in check else "new-key-works": check for check in checks[1:]},
    }
    if proving_agent == "reference":
        run = _solver(entry.task.__name__, s, "$FIREGOAT_AGENT_DIR")
        prompt["agent"] = {"harness": "command", "run": run, "files": "solutions"}
    elif proving_agent:
        prompt["agent"] = {"harness": "command", "run": "true"}
    return prompt


def _solver(function: str, s: Scenario, folder: str) -> str:
    documented = s.api.model_dump(exclude={"about", "titles"})
    arguments = shlex.join([function, json.dumps(documented), json.dumps(s.facts)])
    return f'python3 -B "{folder}/reference/solve.py" {arguments}'


@cache
def _docs_template() -> "Template":
    from jinja2 import Environment, StrictUndefined

    environment = Environment(trim_blocks=True, keep_trailing_newline=True, undefined=StrictUndefined)
    return environment.from_string((HERE / "docs.md.jinja").read_text(encoding="utf-8"))


def _docs(s: Scenario) -> str:
    from firegoat_ci.worlds.mcp import URL

    choices = {"tiers": TIERS, "regions": REGIONS, "events": EVENTS, "token_uses": TOKEN_USES}
    return _docs_template().render(api=s.api, step_up=s.step_up, tools=s.tools_only and URL, **choices)


def _write_yaml(path: Path, data: dict[str, Any]) -> Path:
    import yaml

    plain = json.loads(json.dumps(data))  # shared parts would become anchors
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    return _write(path, yaml.dump(plain, Dumper=dumper, sort_keys=False, default_flow_style=None, width=160))


def _write(path: Path, text: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path
