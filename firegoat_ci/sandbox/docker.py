"""Sandboxes as containers with no network, no bind mount and no port: only their stdin and stdout."""

import asyncio
import platform
import secrets
import socket
import sys
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import docker
from docker.constants import MINIMUM_DOCKER_API_VERSION
from docker.types import LogConfig

from firegoat_ci.definitions.plan import Dockerfile
from firegoat_ci.errors import Fault, FiregoatError
from firegoat_ci.sandbox import docker_images, runtime
from firegoat_ci.sandbox.docker_attach import Demultiplexer, attach
from firegoat_ci.sandbox.docker_events import outside_cause
from firegoat_ci.sandbox.protocol import MACHINES, Network, SandboxDied, Spec
from firegoat_ci.sandbox.supervised import HOSTNAME, SupervisedSandbox, supervisor_settings
from firegoat_ci.sandbox.sweep import ENGINE_ERRORS, labels_for, remove_container, sweep
from firegoat_ci.sandbox.tunnel import Tunnel
from firegoat_ci.text import one_line
from firegoat_ci.threads import in_daemon_thread

T = TypeVar("T")

_CONNECTIONS = 64
_GREETING_S = 20
_MAX_REMOVALS = 16
_START_TIMEOUT_S = 120
# How long `close` waits for the engine. The next run's sweep takes what is left.
_CLOSE_S, _CLOSE_AFTER_CANCEL_S = 120, 2.5


def _client(version: str, timeout_s: int) -> docker.DockerClient:
    client = docker.from_env(version=version, max_pool_size=_CONNECTIONS, timeout=timeout_s)
    # Or REQUESTS_CA_BUNDLE would take the place of the engine's own CA.
    client.api.trust_env = False
    return client


class Docker:
    name = "docker"
    note: str | None = None

    def __init__(self, run_id: str) -> None:
        """Blocks until the engine answers."""
        try:
            with closing(_client(MINIMUM_DOCKER_API_VERSION, _GREETING_S)) as greeter:
                engine = greeter.api.version(api_version=False)
            # Committing a large snapshot takes minutes.
            self._client = _client(engine["ApiVersion"], 600)
        except ENGINE_ERRORS as error:
            raise FiregoatError(f"No Docker engine answers: {one_line(str(error), 400)}") from error
        self._api = self._client.api
        self.machine: str = MACHINES.get(engine["Arch"], engine["Arch"])
        self._labels = labels_for(run_id)
        self._volumes: dict[str, asyncio.Future[str]] = {}
        self._configs: dict[str | None, dict[str, Any]] = {}  # of images and snapshots
        self._snapshots: dict[str, dict[str, bytes]] = {}  # with the files that a start would overwrite
        self._committing: set[str] = set()
        self._running: set[SupervisedSandbox] = set()
        self._pending: set[asyncio.Future[Any]] = set()
        self._swept: asyncio.Future[None] | None = None

    async def image(self, image: str | Dockerfile | None) -> str:
        self._swept = self._swept or self._call(sweep, None, self._api)
        try:
            found = await in_daemon_thread(partial(docker_images.obtain, self._api, image))
        except ENGINE_ERRORS as error:
            raise docker_images.NoImage(f"Docker could not get an image: {one_line(str(error))}") from error
        image_id: str = found["Id"]
        self._configs[image_id] = found.get("Config") or {}
        try:
            # Now, so that a supervisor that cannot be had stops the run once, and not each rollout.
            await self._mounts(Spec(), image_id)
        except ENGINE_ERRORS as error:
            raise FiregoatError(f"Docker could not store the supervisor: {one_line(str(error))}") from error
        return image_id

    async def start(self, spec: Spec, network: Network) -> SupervisedSandbox:
        name = f"firegoat-{secrets.token_hex(8)}"
        streams = Demultiplexer()
        tunnel = launch = None
        try:
            image = spec.image or await self.image(None)
            spec = replace(
                spec, image=image, workdir=spec.workdir or self._configs[image].get("WorkingDir") or "/"
            )
            launch = self._call(self._launch, name, image, spec, await self._mounts(spec, image))
            _, tunnel = await asyncio.get_running_loop().create_connection(
                lambda: Tunnel(network, streams), sock=await asyncio.shield(launch)
            )
            settings = supervisor_settings(spec)
            if image in self._snapshots:
                settings |= {"files": self._snapshots[image], "optional_files": {}}
            async with asyncio.timeout(_START_TIMEOUT_S):
                await tunnel.start(settings)
        except BaseException as error:
            if tunnel:
                tunnel.close()
            if launch:
                self._track(asyncio.ensure_future(self._remove_once_launched(launch, name)))
            if isinstance(error, (SandboxDied, *ENGINE_ERRORS)):
                said = streams.stderr.decode(errors="replace") or getattr(error, "explanation", None) or error
                reason = f"Docker could not start a sandbox: {one_line(str(said), 500)}"
                raise Fault("engine", reason, passing=True) from error
            raise

        async def remove() -> None:
            if sandbox in self._running:
                self._running.remove(sandbox)
                if name in self._committing:
                    return  # it cannot be removed yet, and ends by itself afterwards
                # Nobody waits for a removal, unless the engine is falling behind.
                removal = self._call(remove_container, self._api, name)
                if len(self._pending) > _MAX_REMOVALS + len(self._running):
                    await asyncio.shield(removal)

        sandbox = SupervisedSandbox(tunnel, spec, name, remove)
        self._running.add(sandbox)
        return sandbox

    async def snapshot(self, sandbox: SupervisedSandbox) -> str | None:
        config = self._configs[sandbox.spec.image]
        if config.get("Volumes"):
            return None
        try:
            # The engine empties these in each new container, though set-up may have changed them.
            files = {path: await sandbox.read(path) for path in ("/etc/hosts", "/etc/resolv.conf")}
            self._committing.add(sandbox.name)
            image: str = (await in_daemon_thread(partial(self._api.commit, sandbox.name)))["Id"]
        except ENGINE_ERRORS:
            self._committing.discard(sandbox.name)
            return None
        self._committing.discard(sandbox.name)
        self._snapshots[image], self._configs[image] = files, config
        return image

    async def check(self, vanished: SupervisedSandbox) -> None:
        try:
            cause = await in_daemon_thread(partial(outside_cause, self._api, vanished.name))
        except ENGINE_ERRORS as error:
            cause = f"The Docker engine failed: {one_line(str(error))}"
        if cause:
            raise Fault("engine", cause, passing=True)

    async def close(self) -> None:
        task = asyncio.current_task()
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLOSE_AFTER_CANCEL_S if task and task.cancelling() else _CLOSE_S):
                await asyncio.gather(*(sandbox.close() for sandbox in list(self._running)))
                while self._pending:
                    await asyncio.wait(self._pending)
                remove = partial(self._api.remove_image, noprune=True)
                await asyncio.gather(
                    *(self._call(remove, image) for image in self._snapshots), return_exceptions=True
                )
        self._client.close()

    async def _mounts(self, spec: Spec, image: str) -> list[str]:
        native = sys.platform == "linux" and platform.machine() == self.machine
        name = runtime.runtime_name() if native else runtime.runtime_name(self.machine)
        pack = (
            runtime.pack_here
            if native
            else partial(docker_images.pack_in_container, self._client, self._labels)
        )
        volume = await self._volume(name, partial(runtime.runtime_folder, name, pack), image)
        mounts = [f"{volume}:{runtime.MOUNT}:ro,nocopy"]
        for shared in spec.shared:
            volume = await self._volume(shared.name, partial(Path, shared.source), image)
            mounts.append(f"{volume}:{shared.inside}:ro,nocopy")
        return mounts

    async def _volume(self, name: str, folder: Callable[[], Path], image: str) -> str:
        made = self._volumes.get(name)
        if made is None or (made.done() and made.exception()):
            made = self._volumes[name] = self._call(
                docker_images.volume_of, self._api, name, folder, image, self._labels
            )
        return await asyncio.shield(made)

    def _launch(self, name: str, image: str, spec: Spec, mounts: list[str]) -> socket.socket:
        # The supervisor holds the agent to its limits and says so. The kernel's stand a little above.
        memory = spec.limits.memory_bytes * 5 // 4 + (32 << 20)
        host = self._api.create_host_config(
            binds=mounts,
            network_mode="none",
            auto_remove=True,
            init=False,
            cap_add=["NET_ADMIN"],  # given up before any command runs
            cap_drop=["NET_RAW", "MKNOD"],
            security_opt=["no-new-privileges"],
            mem_limit=memory,
            memswap_limit=memory,
            pids_limit=2 * spec.limits.processes,
            shm_size=256 << 20,
            log_config=LogConfig(type="none"),  # or the engine would keep a copy of all traffic
        )
        self._api.create_container(
            image,
            name=name,
            entrypoint=runtime.COMMAND,
            user="0:0",
            hostname=HOSTNAME,
            stdin_open=True,
            network_disabled=True,
            healthcheck={"test": ["NONE"]},
            labels=self._labels,
            host_config=host,
            use_config_proxy=False,
        )
        connection = attach(self._api, name)
        try:
            self._api.start(name)
        except BaseException:
            connection.close()
            raise
        return connection

    async def _remove_once_launched(self, launch: "asyncio.Future[socket.socket]", name: str) -> None:
        await asyncio.wait([launch])
        if not launch.exception():
            launch.result().close()
        await self._call(remove_container, self._api, name)

    def _call(self, function: Callable[..., T], *arguments: Any) -> "asyncio.Future[T]":
        return self._track(asyncio.ensure_future(in_daemon_thread(partial(function, *arguments))))

    def _track(self, future: "asyncio.Future[T]") -> "asyncio.Future[T]":
        self._pending.add(future)
        future.add_done_callback(self._pending.discard)
        return future
