"""What every sandbox offers: processes with pipes, files and snapshots.

A failed command is a result; a dead sandbox raises `SandboxDied`. Everything that comes out is hostile.
"""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from firegoat_ci.definitions.plan import Limits
from firegoat_ci.sandbox.output import Output

# The CA bundle that a sandbox trusts.
TRUST_BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
# Docker and macOS name architectures otherwise than Linux's `uname -m`.
MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}


class SandboxDied(Exception):
    """The sandbox ended while it was in use, though its engine is well."""


@dataclass(frozen=True)
class Completed:
    exit_code: int  # 128 + N after signal N
    output: str  # stdout and stderr together: the start and the end, with any gap marked
    timed_out: bool = False
    ended_shell: bool = False  # as `exit` does, or a failure under `set -e`


class Process(Protocol):
    """Output that is not read holds the process up. Both readers end when the process does."""

    stdout: asyncio.StreamReader
    stderr: asyncio.StreamReader  # empty if merged

    async def write(self, data: bytes) -> None: ...

    def close_stdin(self) -> None: ...

    def ignore_output(self) -> None:
        """From now on it is dropped, so the process can run on with nobody reading."""

    async def wait(self) -> int:
        """The exit code. What it left running in the background lives on, and is not waited for."""

    async def kill(self) -> None:
        """Ends it and all its descendants, detached ones too."""


class Shell(Protocol):
    """One long-lived shell: the folder and the variables carry over from command to command."""

    async def run(self, command: str, timeout_s: float) -> Completed:
        """On a time-out that command's processes die, and the next command gets a new shell."""

    async def restart(self) -> None: ...

    def close(self) -> None:
        """What it left in the background lives on, however much that prints."""


class Network(Protocol):
    """The other end of a sandbox's traffic."""

    async def resolve(self, query: bytes) -> bytes:
        """The DNS reply to a DNS query, both in wire form. Empty to drop it."""

    def accept(self, connection: asyncio.Transport, address: str, port: int) -> None:
        """Takes a TCP connection made to that IPv4 address.

        The transport starts with no protocol, and holds data back until `set_protocol` is called. It
        calls `connection_made` on nobody. It works with `loop.start_tls`, and `abort` sends a reset.
        """


@dataclass(frozen=True)
class SharedFolder:
    """A host folder that sandboxes see read-only at `/.firegoat/shared/<name>`.

    It is copied at most once, so its name must change whenever its content does.
    """

    name: str
    source: Path

    @property
    def inside(self) -> str:
        return f"/.firegoat/shared/{self.name}"


@dataclass(frozen=True, kw_only=True)
class Spec:
    image: str | None = None  # as `Backend.image` or `Backend.snapshot` returned it
    workdir: str = "/workspace"  # empty for the image's own
    limits: Limits = field(default_factory=Limits)
    shared: Sequence[SharedFolder] = ()
    trust: bytes = b""  # certificates in PEM form: all that it should trust, the run's CA last
    # Sees each command's output before any of it is cut.
    redact: Callable[[str], str] = str


class Sandbox(Protocol):
    workdir: str
    home: str
    # Limits that it went past, as sentences. Its processes were killed each time.
    breaches: list[str]

    async def spawn(
        self,
        argv: Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        cwd: str | None = None,
        merge_stderr: bool = False,
    ) -> Process:
        """`env` adds to the image's own. A program that cannot start exits 127 and says why."""

    async def run(
        self,
        script: str,
        *,
        timeout_s: float,
        env: Mapping[str, str] | None = None,
        stdin: bytes = b"",
        output: Output | None = None,
    ) -> Completed:
        """Runs a script in the workspace, with `bash -e` or else `sh -e`.

        A caller that gives `output` still has what was printed after a cancel.
        """

    def shell(
        self, env: Mapping[str, str] | None = None, redact: Callable[[str], str] | None = None
    ) -> Shell:
        """`redact` takes the place of the spec's."""

    async def read(self, path: str, limit: int = 1 << 20) -> bytes:
        """A regular file's content. Raises `OSError` for anything else, or past `limit` bytes."""

    async def write(self, path: str, content: bytes) -> None:
        """Makes missing folders. Raises `OSError`."""

    async def copy_in(self, folder: Path, destination: str) -> None:
        """Lays a host folder's contents over `destination`. Raises `OSError`, or `Fault` if unreadable."""

    async def connect(self, port: int) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        """A connection to a server on the sandbox's own loopback. Raises `OSError`."""

    async def close(self) -> None: ...
