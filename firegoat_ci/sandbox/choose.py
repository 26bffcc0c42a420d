"""The back ends, and the choice among them. There is no back end that runs an agent unsandboxed."""

import asyncio
from collections.abc import Collection
from typing import Protocol

from firegoat_ci.definitions.plan import Dockerfile
from firegoat_ci.errors import FiregoatError
from firegoat_ci.sandbox.protocol import Network, Spec
from firegoat_ci.sandbox.supervised import SupervisedSandbox

Image = str | Dockerfile | None


class Backend(Protocol):
    """Starts the supervisor, isolated, with pipes to it. `SupervisedSandbox` does the rest."""

    name: str
    machine: str  # its sandboxes' architecture, as `uname -m` says it

    async def image(self, image: Image) -> str | None:
        """Pulls or builds it. Raises `UsageError` if this back end cannot use images."""

    async def start(self, spec: Spec, network: Network) -> SupervisedSandbox:
        """Raises `Fault` if the engine fails."""

    async def snapshot(self, sandbox: SupervisedSandbox) -> str | None:
        """An image of its files, kept until `close`. Null if some of them cannot be kept."""

    async def check(self) -> None:
        """Raises `Fault` if the engine is down, which would explain a dead sandbox."""

    async def close(self) -> None:
        """Removes every sandbox and snapshot that it made."""


async def open_backend(choice: str, run_id: str, images: Collection[Image] = (None,)) -> Backend:
    """`images` are those that the run needs: only Docker can serve a run that names one."""
    if choice == "bubblewrap":
        return _bubblewrap()
    if choice == "docker" or any(images):
        return _docker(run_id)
    try:
        backend = _docker(run_id)
        try:
            await backend.image(None)
        except BaseException:
            await backend.close()
            raise
        return backend
    except FiregoatError as no_docker:
        try:
            return _bubblewrap()
        except FiregoatError as no_bubblewrap:
            message = (
                f"No sandbox can be had, and agents never run without one.\n{no_docker}\n{no_bubblewrap}"
            )
            raise FiregoatError(message) from None


def _docker(run_id: str) -> Backend:
    from firegoat_ci.sandbox.docker import Docker

    return Docker(run_id)


def _bubblewrap() -> Backend:
    from firegoat_ci.sandbox.bubblewrap import Bubblewrap

    return Bubblewrap()


class NoNetwork:
    async def resolve(self, query: bytes) -> bytes:
        return query[:2] + b"\x81\x83" + query[4:]  # the query, marked as answered: no such name

    def accept(self, connection: asyncio.Transport, address: str, port: int) -> None:
        connection.abort()
