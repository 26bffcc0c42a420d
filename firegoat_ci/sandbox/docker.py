"""Sandboxes as containers with no network, no bind mount and no port: only their stdin and stdout."""

import asyncio
import platform
import secrets
import socket
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import docker
from docker.types import LogConfig

from firegoat_ci.definitions.plan import Dockerfile
from firegoat_ci.errors import Fault, FiregoatError
from firegoat_ci.sandbox import docker_images, runtime
from firegoat_ci.sandbox.docker_attach import Demultiplexer, attach
from firegoat_ci.sandbox.protocol import Network, SandboxDied, Spec
from firegoat_ci.sandbox.supervised import HOSTNAME, SupervisedSandbox, supervisor_settings
from firegoat_ci.sandbox.sweep import ENGINE_ERRORS, labels_for, remove_container, sweep
from firegoat_ci.sandbox.tunnel import Tunnel
from firegoat_ci.text import one_line
from firegoat_ci.threads import in_daemon_thread

T = TypeVar("T")

_THREADS = 64
_MAX_REMOVALS = 16
_START_TIMEOUT_S = 120
_MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}


class Docker:
    name = "docker"

    def __init__(self, run_id: str) -> None:
        try:
            # Committing a large snapshot takes longer than the default minute.
            self._client = docker.from_env(max_pool_size=_THREADS, timeout=600)
            engine = self._client.api.version()
        except ENGINE_ERRORS as error:
            raise FiregoatError(f"No Docker engine answers: {one_line(str(error))}") from error
        self._api = self._client.api
        self.machine: str = _MACHINES.get(engine["Arch"], engine["Arch"])
        self._labels = labels_for(run_id)
        self._threads = ThreadPoolExecutor(_THREADS)
        self._volumes: dict[str, asyncio.Future[str]] = {}
        self._configs: dict[str | None, dict[str, Any]] = {}  # of images and snapshots
        self._snapshots: list[str] = []
        self._running: set[SupervisedSandbox] = set()
        self._pending: set[asyncio.Future[Any]] = set()
        self._swept = self._threads.submit(sweep, api=self._api)

    async def image(self, image: str | Dockerfile | None) -> str:
        try:
            found = await in_daemon_thread(partial(docker_images.obtain, self._api, image))
        except ENGINE_ERRORS as error:
            raise docker_images.NoImage(f"Docker could not get an image: {one_line(str(error))}") from error
        image_id: str = found["Id"]
        self._configs[image_id] = found.get("Config") or {}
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
            async with asyncio.timeout(_START_TIMEOUT_S):
                await tunnel.start(supervisor_settings(spec))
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

        def commit() -> str:
            self._snapshots.append(image := self._api.commit(sandbox.name)["Id"])
            self._configs[image] = config
            return str(image)

        try:
            return await asyncio.shield(self._call(commit))
        except ENGINE_ERRORS:
            return None

    async def check(self) -> None:
        try:
            await self._call(self._api.ping)
        except ENGINE_ERRORS as error:
            raise Fault(
                "engine", f"The Docker engine failed: {one_line(str(error))}", passing=True
            ) from error

    async def close(self) -> None:
        await asyncio.gather(*(sandbox.close() for sandbox in list(self._running)))
        while self._pending:
            await asyncio.wait(self._pending)
        removals = [
            self._call(partial(self._api.remove_image, image, noprune=True)) for image in self._snapshots
        ]
        await asyncio.gather(asyncio.wrap_future(self._swept), *removals, return_exceptions=True)
        self._threads.shutdown(wait=False)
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
        return self._track(asyncio.get_running_loop().run_in_executor(self._threads, function, *arguments))

    def _track(self, future: "asyncio.Future[T]") -> "asyncio.Future[T]":
        self._pending.add(future)
        future.add_done_callback(self._pending.discard)
        return future
