"""A world: what is loaded once a run, and shared by its rollouts."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

from firegoat_ci.definitions.plan import Check, WorldCheck
from firegoat_ci.definitions.yaml_file import did_you_mean
from firegoat_ci.errors import DefinitionError, Problem
from firegoat_ci.worlds import mcp
from firegoat_ci.worlds.checks import problem_with
from firegoat_ci.worlds.collection import Paths
from firegoat_ci.worlds.openapi import OpenApi
from firegoat_ci.worlds.pattern import parse_pattern
from firegoat_ci.worlds.recording import Recording, host_of, in_bulk
from firegoat_ci.worlds.replay import Replay
from firegoat_ci.worlds.rules import read_spec, served
from firegoat_ci.worlds.session import WorldSession
from firegoat_ci.worlds.shape import Tuning
from firegoat_ci.worlds.spec import Spec
from firegoat_ci.worlds.store import inside, read_recordings

# An agent that cannot install a package should hear that the world lacks it, not that DNS is broken.
_REGISTRIES = frozenset(
    ("pypi.org", "files.pythonhosted.org", "registry.npmjs.org", "registry.yarnpkg.com", "proxy.golang.org")
)


class World:
    def __init__(self, folder: Path, spec: Spec, recordings: list[Recording]) -> None:
        self.folder = folder
        self.spec = spec
        self.recordings = recordings
        self.pattern = cache(lambda text: parse_pattern(text, spec.host))
        match = spec.match
        tuning = Tuning(
            *(frozenset(map(str.lower, names)) for names in (match.ignore, match.exact, match.any_))
        )
        self.replay = Replay(recordings, tuning, folder)
        self.openapi = OpenApi(inside(folder, spec.openapi), spec.host) if spec.openapi else None
        self.paths = {name: Paths(self.pattern(it.path), it) for name, it in spec.collections.items()}
        own = [self.pattern(text) for _, text in served(spec)]
        self.own_endpoints = sorted(
            {*map(str, own), *(str(p) for it in self.paths.values() for p in it.all())}
        )
        origins = {"/".join(name.partition(" ")[2].split("/", 3)[:3]) for name in self.replay.by_endpoint}
        self.hosts = {host_of(f"{origin}/") for origin in origins} | {pattern.host for pattern in own}
        self._domains = {_domain(host) for host in self.hosts}
        # A rule for a misspelt host would let everything through.
        rules = [*(rule.request for rule in spec.auth), *(rule.request for rule in spec.faults)]
        if stray := {self.pattern(text).host for text in rules} - {"", *self.hosts}:
            hint = did_you_mean(min(stray), self.hosts)
            message = f"An auth or faults rule is for {min(stray)}, where this world answers nothing.{hint}"
            raise DefinitionError([Problem(message, str(folder))])

    @classmethod
    @in_bulk()
    def load(cls, path: Path) -> "World":
        """Raises `DefinitionError`."""
        spec = read_spec(path)
        recordings = [recording for file in read_recordings(path).values() for recording in file]
        if not recordings and not spec.model_fields_set:
            hint = "Write a world.yml in it, or use `firegoat-ci world record` or `world import`."
            raise DefinitionError([Problem(f"There is no world here. {hint}", str(path))])
        for name in {recording["response"].get("file") for recording in recordings}:
            if name is not None:
                inside(path, name)
        return cls(path, spec, recordings)

    def claims(self, host: str) -> bool:
        """Its own hosts, and those for which a miss says more than a failed look-up would."""
        return (
            _domain(host) in self._domains
            or host in _REGISTRIES
            or (host == mcp.HOST and bool(self.spec.tools))
        )

    def require(self, checks: Iterable[Check]) -> None:
        """Raises `DefinitionError` for checks that this world could never decide."""
        found = [(check, problem_with(check, self.spec)) for check in checks if isinstance(check, WorldCheck)]
        if problems := [
            Problem(f"The check {check.slug}: {why}", str(self.folder)) for check, why in found if why
        ]:
            raise DefinitionError(problems)

    def session(self) -> WorldSession:
        return WorldSession(self)


def _domain(host: str) -> str:
    return host if host[-1:].isdigit() else ".".join(host.split(".")[-2:])
