"""Lays out what a vendor's binary needs in the sandbox: its state folder, MCP servers and skills."""

import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from firegoat_ci.agents.protocol import Assignment
from firegoat_ci.errors import Fault
from firegoat_ci.models.stream import Json
from firegoat_ci.sandbox.protocol import Sandbox

_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
# The product's proxy settings would lead the harness away from the model proxy.
_PROXY = re.compile(r"(https?|all)_proxy", re.IGNORECASE)


@dataclass(frozen=True)
class Place:
    """Where a harness runs, and with what."""

    sandbox: Sandbox
    folder: str  # for the harness's own state
    environ: Mapping[str, str]  # what the agent's commands should see: the image's, and the prompt's `env`

    def named(self, *prefixes: str) -> dict[str, str]:
        """The product's variables that the harness would take for its own settings."""
        return {k: v for k, v in self.environ.items() if k.startswith(prefixes) or _PROXY.fullmatch(k)}

    async def write(self, name: str, text: str) -> str:
        path = f"{self.folder}/{name}"
        await self.sandbox.write(path, text.encode(errors="surrogateescape"))
        return path


async def settle(assignment: Assignment) -> Place:
    sandbox = assignment.sandbox
    home_is_graded = PurePosixPath(sandbox.home).is_relative_to(sandbox.workdir)
    folder = f"{'/var/tmp' if home_is_graded else sandbox.home}/.firegoat-{assignment.spec.harness}"
    for skill in assignment.spec.skills:
        await sandbox.copy_in(skill, f"{folder}/skills/{skill.name}")
        # Both binaries silently skip a skill that has a blank line before its front matter, and Codex a BOM.
        text = (skill / "SKILL.md").read_text("utf-8-sig", errors="replace").lstrip()
        await sandbox.write(f"{folder}/skills/{skill.name}/SKILL.md", text.encode())
    process = await sandbox.spawn(["cat", "/proc/self/environ"], env=assignment.env)
    listing = (await process.stdout.read()).decode(errors="surrogateescape")
    await process.wait()
    pairs = (pair.partition("=") for pair in listing.split("\0"))
    environ = {name: value for name, _, value in pairs} | dict(assignment.env)
    return Place(sandbox, folder, {name: value for name, value in environ.items() if _NAME.fullmatch(name)})


def assignments(values: Mapping[str, str], unset: Iterable[str] = ()) -> str:
    """Shell lines that change the environment."""
    lines = [f"unset {name}" for name in unset]
    lines += [f"export {name}={shlex.quote(value)}" for name, value in values.items()]
    return "".join(f"{line}\n" for line in lines)


async def mcp_servers(
    place: Place, servers: Mapping[str, Mapping[str, Any]], ours: Iterable[str]
) -> dict[str, Json]:
    """Each as `{command, args}` or `{type, url, headers}`, with `${VAR}` filled in.

    A local server starts through a script, which gives it the environment of the agent's commands in place
    of what each harness would pass on, and none of the harness's variables, `ours`.
    """
    ready: dict[str, Json] = {}
    for number, (name, written) in enumerate(servers.items()):
        server = _filled(written, place.environ, name)
        if "url" in server:
            headers = server.get("headers") or {}
            ready[name] = {"type": server.get("type", "http"), "url": server["url"], "headers": headers}
            continue
        own = {key: str(value) for key, value in (server.get("env") or {}).items() if _NAME.fullmatch(key)}
        command = shlex.join([server["command"], *map(str, server.get("args") or ())])
        script = assignments({**place.environ, **own}, ours)
        script += f"cd {shlex.quote(server.get('cwd') or place.sandbox.workdir)} && exec {command}\n"
        ready[name] = {"command": "/bin/sh", "args": [await place.write(f"mcp-{number}.sh", script)]}
    return ready


def _filled(value: Any, environ: Mapping[str, str], server: str) -> Any:
    def fill(match: re.Match[str]) -> str:
        name, default = match.groups()
        if name not in environ and default is None:
            reason = (
                f"The MCP server {server} uses ${{{name}}}, which is not set. Add it to the prompt's `env`."
            )
            raise Fault("setup", reason, passing=False)
        return environ.get(name) or default or ""

    if isinstance(value, Mapping):
        return {key: _filled(item, environ, server) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_filled(item, environ, server) for item in value]
    return _VARIABLE.sub(fill, value) if isinstance(value, str) else value
