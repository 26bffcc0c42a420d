"""Lays the keys of the defaults, a prompt or a scenario over what they inherit."""

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from firegoat_ci.definitions import plan, schema, values
from firegoat_ci.definitions.changed_paths import repository_patterns
from firegoat_ci.definitions.default_checks import DEFAULT_CHECKS
from firegoat_ci.definitions.fields import FromEnv
from firegoat_ci.definitions.harnesses import DEFAULT_MODELS
from firegoat_ci.definitions.model import Place, Variant
from firegoat_ci.definitions.yaml_file import did_you_mean
from firegoat_ci.records.rollout import END_GOAL

SCAFFOLDS = Path(__file__).parent.with_name("scaffolds")
_BUILT_IN = {"empty": None, "node": SCAFFOLDS / "node", "python": SCAFFOLDS / "python"}
_RENAMED = {"prompt": "task", "timeout": "timeout_s", "max_cost": "max_cost_usd"}


def env_of(keys: Mapping[str, FromEnv | str] | None) -> dict[str, str | plan.Secret]:
    return {name: plan.Secret(v.env) if isinstance(v, FromEnv) else v for name, v in (keys or {}).items()}


def path_of(text: str, place: Place) -> Path:
    return Path(os.path.normpath(place.folder / text))


@dataclass(frozen=True)
class Overlay:
    base: Path
    worlds: Path
    on_disk: bool  # false for the definitions of another commit, whose other files cannot be looked at
    recording: bool = False  # worlds may be yet to come

    def apply(self, under: Variant, keys: schema.TaskKeys, place: Place, *, merge: bool) -> Variant:
        """With `merge`, `env` and `checks` add to the inherited ones. An empty key always turns off."""
        changes: dict[str, Any] = {}
        places = dict(under.places)
        for name in keys.model_fields_set - {"scenarios", "competitors", "url"}:
            key = name.replace("_", "-")
            places[key] = place / key
            changes.update(self._changes(under, name, getattr(keys, name), places[key]))
        for name in ("env", "checks"):
            if merge and changes.get(name):
                changes[name] = {**getattr(under, name), **changes[name]}
        return replace(under, place=place, places=places, **changes)

    def _changes(self, under: Variant, name: str, given: Any, place: Place) -> Iterator[tuple[str, Any]]:
        match name:
            case "env":
                yield name, env_of(given)
            case "end_goal":
                yield name, given and self._check(END_GOAL, given, place)
            case "checks":
                yield (
                    name,
                    {slug: self._check(slug, keys, place / slug) for slug, keys in (given or {}).items()},
                )
            case "default_checks":
                yield "checks_off", _checks_off(under.checks_off, given, place)
            case "agent" if given:
                yield "agents", tuple(self._agent(under.agents, keys, place) for keys in given)
            case "scaffold":
                chosen = given or "empty"
                yield (
                    name,
                    _BUILT_IN[chosen] if chosen in _BUILT_IN else self._folder(chosen, place, *_BUILT_IN),
                )
            case "image":
                yield name, self._image(given, place)
            case "world":
                world, _, pin = (given or "").partition("@")
                yield from {
                    "world": self._world(world, place) if given else None,
                    "world_pin": pin or None,
                }.items()
            case "before_each" | "after_each":
                yield name, given and plan.Hook(given.run, env_of(given.env))
            case "limits" if given:
                sizes = {"memory_bytes": given.memory, "disk_bytes": given.disk, "processes": given.processes}
                yield name, replace(under.limits, **{key: size for key, size in sizes.items() if size})
            case "paths":
                yield name, self.patterns(given, place)
            case "must_reach" | "shell_variables":
                yield name, tuple(given or ())
            case "persona":
                yield name, given or ""
            case "setup":
                yield name, given if given and given.strip() else None
            case _ if given is not None or name in ("max_turns", "max_cost", "rollouts", "concurrency"):
                yield _RENAMED.get(name, name), given

    def patterns(self, patterns: list[str] | None, place: Place) -> tuple[str, ...]:
        try:
            return repository_patterns(patterns or [], place.folder, self.base)
        except ValueError as error:
            place.report(str(error))
            return ()

    def _check(self, slug: str, keys: schema.CheckKeys, place: Place) -> plan.Check:
        criterion = next(text for kind in schema.CHECK_KINDS if (text := getattr(keys, kind)))
        common: dict[str, Any] = {
            "slug": slug,
            "criterion": criterion,
            "required": keys.required is not False,
        }
        if keys.run:
            return plan.RunCheck(
                **common,
                files=self._folder(keys.files, place / "files") if keys.files else None,
                env=env_of(keys.env) if "env" in keys.model_fields_set else None,
                timeout_s=keys.timeout or plan.RunCheck.timeout_s,
            )
        if keys.request:
            method, host, path = values.request_pattern(keys.request)
            return plan.RequestCheck(
                **common, method=method, host=host, path=path, status=keys.status, never=bool(keys.never)
            )
        if keys.world:
            # The collection alone would not tell a reader, or a regrade, what was asked of it.
            common["criterion"] += (
                f" where {json.dumps(keys.where, ensure_ascii=False)}" if keys.where else ""
            )
            common["criterion"] += "" if keys.count is None else f", exactly {keys.count}"
            return plan.WorldCheck(**common, collection=keys.world, where=keys.where or {}, count=keys.count)
        if keys.url:
            return plan.BrowserCheck(**common, url=keys.url)
        return (plan.ToolCheck if keys.tool else plan.HumanCheck if keys.human else plan.JudgeCheck)(**common)

    def _agent(
        self, under: tuple[plan.AgentSpec, ...], keys: schema.AgentKeys, place: Place
    ) -> plan.AgentSpec:
        """An agent of the defaults with the same harness fills in the keys that this one leaves out."""
        harness = keys.harness or under[0].harness
        fresh = plan.AgentSpec(harness=harness, model=DEFAULT_MODELS[harness])
        agent = next((agent for agent in under if agent.harness == harness), fresh)
        given = keys.mcp_servers
        servers = given.servers if isinstance(given, schema.McpFileKeys) else given or {}
        changes: dict[str, Any] = {
            "model": keys.model or fresh.model,
            "version": keys.version,
            "run": keys.run,
            "resume": keys.resume,
            "files": keys.files and self._folder(keys.files, place / "files"),
            "skills": tuple(self._skill(skill, place / "skills") for skill in keys.skills or ()),
            "mcp_servers": {name: s.model_dump(exclude_none=True) for name, s in servers.items()},
        }
        return replace(
            agent, **{key: value for key, value in changes.items() if key in keys.model_fields_set}
        )

    def _skill(self, text: str, place: Place) -> Path:
        folder = self._folder(text, place)
        if self.on_disk and folder.is_dir() and not (folder / "SKILL.md").is_file():
            place.report(f"The folder '{text}' has no SKILL.md. Name each skill's own folder.")
        return folder

    def _image(self, given: schema.ImageKeys | str | None, place: Place) -> str | plan.Dockerfile | None:
        if not isinstance(given, schema.ImageKeys):
            return given or None
        path = path_of(given.dockerfile, place)
        if self.on_disk and not os.path.isfile(path):
            place.report(f"There is no file '{given.dockerfile}' in {place.folder}.")
        return plan.Dockerfile(path)

    def _world(self, name: str, place: Place) -> Path | None:
        try:
            values.identifier(name)
        except ValueError as error:
            place.report(str(error))
            return None
        if self.recording:
            return path_of(name, replace(place, folder=self.worlds))
        advice = f" Make the world with `firegoat-ci world record {name}` or `world import`."
        return self._folder(name, replace(place, folder=self.worlds), advice=advice)

    def _folder(self, text: str, place: Place, *built_in: str, advice: str = "") -> Path:
        path = path_of(text, place)
        if self.on_disk and not os.path.isdir(path):
            beside = os.listdir(path.parent) if os.path.isdir(path.parent) else []
            known = [os.path.join(os.path.dirname(text), name) for name in beside if name != path.name]
            hint = did_you_mean(text, [*known, *built_in])
            place.report(f"There is no folder '{text}' in {place.folder}.{hint}{advice}")
        return path


def _checks_off(
    under: frozenset[str], given: Mapping[str, bool] | bool | None, place: Place
) -> frozenset[str]:
    if not isinstance(given, Mapping):
        return frozenset(DEFAULT_CHECKS if given is False else ())
    for slug in given.keys() - DEFAULT_CHECKS.keys():
        hint = did_you_mean(slug, DEFAULT_CHECKS) or f" They are: {', '.join(DEFAULT_CHECKS)}."
        (place / slug).report(f"There is no such default check.{hint}")
    return frozenset(slug for slug in DEFAULT_CHECKS if not given.get(slug, slug not in under))
