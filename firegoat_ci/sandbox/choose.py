"""The back ends, and the choice among them. There is no back end that runs an agent unsandboxed."""

import asyncio
from collections.abc import Collection
from typing import Protocol

from firegoat_ci.definitions.plan import Dockerfile
from firegoat_ci.errors import FiregoatError
from firegoat_ci.sandbox.protocol import Network, Spec
from firegoat_ci.sandbox.supervised import SupervisedSandbox
from firegoat_ci.text import one_line
from firegoat_ci.threads import in_daemon_thread

Image = str | Dockerfile | None


class Backend(Protocol):
    """Starts the supervisor, isolated, with pipes to it. `SupervisedSandbox` does the rest."""

    name: str
    machine: str  # its sandboxes' architecture, as `uname -m` says it
    note: str | None  # for the report, where it stands in for another

    async def image(self, image: Image) -> str | None:
        """Pulls or builds it. Raises `UsageError` if this back end cannot use images."""

    async def start(self, spec: Spec, network: Network) -> SupervisedSandbox:
        """Raises `Fault` if the engine fails."""

    async def snapshot(self, sandbox: SupervisedSandbox) -> str | None:
        """An image of its files, kept until `close`. Null if some of them cannot be kept."""

    async def check(self, vanished: SupervisedSandbox) -> None:
        """Raises `Fault` if it was ended from outside, and so not by what ran in it."""

    async def close(self) -> None:
        """Removes every sandbox and snapshot that it made."""


async def open_backend(choice: str, run_id: str, images: Collection[Image] = (None,)) -> Backend:
    """`images` are those that the run needs: only Docker can serve a run that names one."""
    if choice == "bubblewrap":
        return await _bubblewrap()
    if choice == "docker" or any(images):
        return await _docker(run_id)
    docker = None
    try:
        docker = await _docker(run_id)
        await docker.image(None)
        return docker
    except BaseException as no_docker:
        if docker:
            await docker.close()
        if not isinstance(no_docker, FiregoatError):
            raise
        why = str(no_docker)
    try:
        # With an engine at hand, the user expects its image and not this machine's programs.
        return await _bubblewrap(f"Bubblewrap stood in for Docker. {one_line(why, 300)}" if docker else None)
    except FiregoatError as no_bubblewrap:
        message = f"No sandbox can be had, and agents never run without one.\n{why}\n{no_bubblewrap}"
        raise FiregoatError(message) from None


async def _docker(run_id: str) -> Backend:
    from firegoat_ci.sandbox.docker import Docker

    return await in_daemon_thread(lambda: Docker(run_id))


async def _bubblewrap(note: str | None = None) -> Backend:
    from firegoat_ci.sandbox.bubblewrap import Bubblewrap

    return await in_daemon_thread(lambda: Bubblewrap(note))


class NoNetwork:
    async def resolve(self, query: bytes) -> bytes:
        return query[:2] + b"\x81\x83" + query[4:]  # the query, marked as answered: no such name

    def accept(self, connection: asyncio.Transport, address: str, port: int) -> None:
        connection.abort()
