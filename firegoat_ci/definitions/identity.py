"""Fingerprints, which say what may be compared, and digests, which say what may be merged."""

import os
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from firegoat_ci.definitions.hashing import content_hash, data_hash
from firegoat_ci.definitions.model import Variant
from firegoat_ci.definitions.plan import Dockerfile, Lane, Plan, RunCheck


class Identity:
    """Hashes each folder once, however many lanes share it."""

    def __init__(self, base: Path) -> None:
        self._base = base
        # Only the definitions of another commit can name what is not there.
        self.content = cache(lambda path: content_hash(path) if path.exists() else "")

    def fingerprint(self, variant: Variant, lane: Lane, judge_model: str) -> str:
        """Stored in history: a change to what is hashed here starts every user's series anew."""
        agent = lane.agent
        checks = {
            check.slug: [check.kind, replace(check, env=None) if isinstance(check, RunCheck) else check]
            for check in lane.checks
            if check.required
        }
        parts = {
            "task": variant.task.strip(),
            "setup": (variant.setup or "").strip(),
            "scaffold": lane.scaffold,
            "image": lane.image.path if isinstance(lane.image, Dockerfile) else lane.image,
            "persona": lane.persona.strip(),
            "checks": checks,
            "harness": [agent.harness, agent.version, agent.run, agent.resume, agent.files],
            "model": agent.model,
            "judge": judge_model,
            "world": lane.world and lane.world.version,
            "competitor": lane.competitor and lane.competitor.url,
        }
        return data_hash(_plain(parts, self.content))[:16]

    def check_digests(self, lane: Lane) -> dict[str, str]:
        return {
            check.slug: data_hash(_plain(replace(check, required=True), self.content))[:16]
            for check in lane.checks
            if check.kind in ("run", "browser")
        }

    def digest(self, plan: Plan, variables: Mapping[str, str]) -> str:
        # Each shard may build the docs and packages itself, and builds differ, so those count by name.
        parts = {
            "lanes": {
                lane.id: _plain(replace(lane, name="", concurrency=None), self.content) for lane in plan.lanes
            },
            "variables": variables,
            "previews": plan.url_map,
            "packages": sorted(path.name for path in plan.packages),
            "network": plan.network,
            "release": plan.release,
        }
        return data_hash(_plain(parts, lambda path: Path(os.path.relpath(path, self._base)).as_posix()))[:16]


def _plain(value: Any, of_path: Callable[[Path], str]) -> Any:
    """As JSON's types. Fields left at their defaults are left out, so that adding one changes no hash."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Path):
        return of_path(value)
    if is_dataclass(value):
        given = ((f, getattr(value, f.name)) for f in fields(value))
        return {f.name: _plain(item, of_path) for f, item in given if item != f.default}
    if isinstance(value, BaseModel):
        return value.model_dump()
    if isinstance(value, Mapping):
        return {key: _plain(item, of_path) for key, item in value.items()}
    return [_plain(item, of_path) for item in value]
