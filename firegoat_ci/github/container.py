"""The Action's own container, and the sibling through which its `localhost` becomes the runner's.

Most dev servers listen on 127.0.0.1 alone, which no address on Docker's bridge reaches. So a sibling on the
host's network dials them, and the two containers meet at Unix sockets. No port is opened to anyone else.
"""

import asyncio
import os
import re
import sys
import tempfile
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from firegoat_ci.definitions.values import is_loopback
from firegoat_ci.errors import FiregoatError
from firegoat_ci.github import forward
from firegoat_ci.github.hosts import host_of

if TYPE_CHECKING:
    from docker import DockerClient
    from docker.models.containers import Container

SHARED = "/github/home"


def own_container() -> str | None:
    """Its id, which names the folder that Docker mounts /etc/hostname from."""
    if os.getpid() != 1:
        return None
    found = re.search(r"/([0-9a-f]{64})/hostname /etc/hostname ", Path("/proc/self/mountinfo").read_text())
    return found[1] if found else None


def remove(container_id: str) -> None:
    import docker

    from firegoat_ci.sandbox.sweep import ENGINE_ERRORS, remove_container

    with suppress(*ENGINE_ERRORS), closing(docker.from_env()) as client:
        remove_container(client.api, container_id)


@asynccontextmanager
async def runner_localhost(urls: Iterable[str | None], run_id: str) -> AsyncIterator[None]:
    local = [urlsplit(url) for url in urls if url and is_loopback(host_of(url))]
    ports = sorted({url.port or (443 if url.scheme == "https" else 80) for url in local})
    async with AsyncExitStack() as stack:
        if ports and (own := own_container()):
            await _forward(stack, own, ports, run_id)
        yield


async def _forward(stack: AsyncExitStack, own_id: str, ports: list[int], run_id: str) -> None:
    import docker

    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=SHARED, prefix=f".firegoat-{run_id}-")))
    greeting: asyncio.Future[forward.Stream] = asyncio.get_running_loop().create_future()
    lifeline = await asyncio.start_unix_server(
        lambda *ends: greeting.set_result(ends), folder / forward.LIFELINE
    )
    stack.callback(lifeline.close)
    try:
        client = stack.enter_context(closing(docker.from_env()))
        own = client.containers.get(own_id)
        if own.attrs["HostConfig"]["NetworkMode"] == "host":
            return
        sibling = await asyncio.to_thread(_start_sibling, client, own, folder, ports, run_id)
        stack.callback(remove, sibling)
        reader, writer = await asyncio.wait_for(greeting, 60)
    except (docker.errors.DockerException, TimeoutError) as error:
        raise FiregoatError(
            f"Could not reach the runner's localhost through a container on the host's network: {error!r}. "
            "Run the server under `services:` and use that name, or map the host to a `directory`."
        ) from error
    stack.callback(writer.close)
    if closed := (await reader.readline()).decode().split():
        raise FiregoatError(
            f"Nothing listens on the runner's localhost:{', '.join(closed)}. Start the server in an earlier "
            "step, in the background, and wait until it answers. In a job with `container:`, use `services:`."
        )
    for port in ports:
        carry = partial(forward.carry, partial(asyncio.open_unix_connection, folder / str(port)))
        stack.callback((await asyncio.start_server(carry, "127.0.0.1", port)).close)
        with suppress(OSError):  # containers often have no IPv6
            stack.callback((await asyncio.start_server(carry, "::1", port)).close)


def _start_sibling(
    client: "DockerClient", own: "Container", folder: Path, ports: list[int], run_id: str
) -> str:
    from firegoat_ci.sandbox.sweep import labels_for

    # The engine resolves a mount's source on the host.
    source = next(mount["Source"] for mount in own.attrs["Mounts"] if mount["Destination"] == SHARED)
    sibling = client.containers.run(
        own.attrs["Image"],
        entrypoint=[sys.executable, "-I", "-m", forward.__name__, "/sockets", *map(str, ports)],
        volumes=[f"{source}/{folder.name}:/sockets"],
        network_mode="host",
        cap_drop=["ALL"],
        labels=labels_for(run_id),
        auto_remove=True,
        detach=True,
    )
    return str(sibling.id)
