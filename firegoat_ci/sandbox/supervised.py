"""A sandbox, given a tunnel to its supervisor. All that the back ends share is here."""

import asyncio
import errno
import os
import posixpath
import tempfile
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import IO, Any

from firegoat_ci.errors import Fault
from firegoat_ci.sandbox import trust
from firegoat_ci.sandbox.archive import archive_of
from firegoat_ci.sandbox.output import Output
from firegoat_ci.sandbox.protocol import TRUST_BUNDLE, Completed, SandboxDied, Spec
from firegoat_ci.sandbox.shell import PipeShell
from firegoat_ci.sandbox.tunnel import Opened, Tunnel
from firegoat_ci.threads import in_daemon_thread

HOSTNAME = "sandbox"
HOME = "/root"
_JOB_TIMEOUT_S = 300
# A script stays off the command line, where its own `pgrep -f` or `pkill -f` would find it.
_SCRIPT = (
    """run='eval "unset FIREGOAT_SCRIPT; $FIREGOAT_SCRIPT"';"""
    ' command -v bash >/dev/null && exec bash -ec "$run"; exec sh -ec "$run"'
)
_SHELL = "exec 9>&1; command -v bash >/dev/null && exec bash --noprofile --norc; exec sh"
_DEFAULT_ENV = {
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "LANG": "C.UTF-8",
    "DEBIAN_FRONTEND": "noninteractive",
    # The sandbox is thrown away, so Debian's guard on the system's Python would only add a stumble.
    "PIP_BREAK_SYSTEM_PACKAGES": "1",
    "PIP_ROOT_USER_ACTION": "ignore",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "NPM_CONFIG_UPDATE_NOTIFIER": "false",
}


def supervisor_settings(spec: Spec) -> dict[str, Any]:
    limits = spec.limits
    files = {
        # Any address will do: the relay takes every query.
        "/etc/resolv.conf": b"nameserver 192.0.0.8\noptions edns0\n",
        "/etc/hosts": f"127.0.0.1 localhost {HOSTNAME}\n::1 ip6-localhost\n".encode(),
        **(trust.trust_files(spec.trust) if spec.trust else {}),
    }
    return {
        "workdir": spec.workdir,
        "files": files,
        "optional_files": dict.fromkeys(trust.COPIES if spec.trust else (), TRUST_BUNDLE),
        "default_env": _DEFAULT_ENV,
        "env": {"HOME": HOME, **(trust.VARIABLES if spec.trust else {})},
        # The usual 1,024 descriptors are too few for the relay, which takes two a connection.
        "rlimits": {"RLIMIT_CORE": 0, "RLIMIT_FSIZE": limits.disk_bytes, "RLIMIT_NOFILE": 65536},
        "limits": (limits.memory_bytes, limits.disk_bytes, limits.processes),
    }


class SupervisedSandbox:
    home = HOME

    def __init__(self, tunnel: Tunnel, spec: Spec, name: str, remove: Callable[[], Awaitable[None]]) -> None:
        self.spec = spec
        self.name = name
        self.workdir = spec.workdir
        self.breaches = tunnel.breaches
        self._tunnel = tunnel
        self._remove = remove

    @property
    def vanished(self) -> bool:
        """Whether it ended without our closing it."""
        return self._tunnel.hung_up

    async def spawn(
        self,
        argv: Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        cwd: str | None = None,
        merge_stderr: bool = False,
    ) -> Opened:
        return self._spawn(argv, env, cwd, merge_stderr)

    def _spawn(
        self, argv: Sequence[str], env: Mapping[str, str] | None, cwd: str | None, merge_stderr: bool
    ) -> Opened:
        arguments = (list(argv), dict(env or {}), self._absolute(cwd or "."))
        return self._tunnel.open("exec", arguments, merge_stderr)

    async def run(
        self,
        script: str,
        *,
        timeout_s: float,
        env: Mapping[str, str] | None = None,
        stdin: bytes = b"",
        output: Output | None = None,
    ) -> Completed:
        env = {**(env or {}), "FIREGOAT_SCRIPT": script}
        process = self._spawn(["/bin/sh", "-c", _SCRIPT], env, None, merge_stderr=True)
        output = output or Output(self.spec.redact)
        process.stdin.write(stdin)
        process.close_stdin()
        try:
            async with asyncio.timeout(timeout_s):
                await output.drain(process.stdout)
                return Completed(await process.wait(), output.text())
        except TimeoutError:
            await process.kill()
            return Completed(137, output.text(), timed_out=True)
        finally:
            process.kill_soon()
            process.release()

    def shell(
        self, env: Mapping[str, str] | None = None, redact: Callable[[str], str] | None = None
    ) -> PipeShell:
        return PipeShell(
            lambda: self._spawn(["/bin/sh", "-c", _SHELL], env, None, True), redact or self.spec.redact
        )

    async def read(self, path: str, limit: int = 1 << 20) -> bytes:
        return await self.ask("read", self._absolute(path), limit, limit=limit)

    async def write(self, path: str, content: bytes) -> None:
        process = self._tunnel.open("write", (self._absolute(path),))
        process.stdin.write(content)
        await self.pipe(process)

    async def copy_in(self, folder: Path, destination: str) -> None:
        try:
            archive = await in_daemon_thread(partial(archive_of, folder))
        except OSError as error:
            raise Fault("setup", f"A folder could not be read for copying: {error}", passing=False) from error
        with archive:
            await self.pipe(self._tunnel.open("unpack", (self._absolute(destination), False)), source=archive)

    async def copy_workspace_to(self, other: "SupervisedSandbox") -> None:
        """The archive is only passed on: nothing of it is unpacked on the host."""
        with tempfile.TemporaryFile() as archive:
            packing = self._tunnel.open("pack", (self.workdir,))
            await self.pipe(packing, sink=archive.write, limit=self.spec.limits.disk_bytes)
            await other.pipe(other._tunnel.open("unpack", (other.workdir, True)), source=archive)

    async def carry_to(self, other: "SupervisedSandbox", paths: Sequence[str]) -> None:
        """Each of these files or folders that exists replaces the one at the same place there."""
        for path in map(self._absolute, paths):
            with tempfile.TemporaryFile() as archive:
                packing = self._tunnel.open("pack_carried", (path,))
                await self.pipe(packing, sink=archive.write, limit=self.spec.limits.disk_bytes)
                if archive.tell():
                    await other.pipe(other._tunnel.open("unpack_carried", (path,)), source=archive)

    async def busy(self) -> bool:
        """Whether it holds what no snapshot keeps: a running process, or a file in shared memory."""
        return bool(await self.ask("busy", limit=100))

    async def connect(self, port: int) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        connection = self._tunnel.open("connect", (port,))
        if code := await connection.wait():
            connection.release()
            raise OSError(code, os.strerror(code))
        return connection.as_connection()

    async def close(self) -> None:
        self._tunnel.close()
        await self._remove()

    async def ask(self, job: str, *arguments: Any, limit: int) -> bytes:
        """What one of `inside.jobs` prints."""
        parts: list[bytes] = []
        await self.pipe(self._tunnel.open(job, arguments), sink=parts.append, limit=limit)
        return b"".join(parts)

    async def pipe(
        self,
        process: Opened,
        *,
        source: IO[bytes] | None = None,
        sink: Callable[[bytes], object] = len,
        limit: int = 0,
    ) -> None:
        """Feeds it, then reads up to `limit` bytes from it. Raises `OSError` if it fails."""
        try:
            async with asyncio.timeout(_JOB_TIMEOUT_S):
                offset = 0
                # By offset, since several sandboxes may read one snapshot at once.
                while source and (chunk := _read_at(source, offset)):
                    offset += len(chunk)
                    await process.write(chunk)
                process.close_stdin()
                while chunk := await process.stdout.read(1 << 20):
                    if (limit := limit - len(chunk)) < 0:
                        raise OSError(errno.EFBIG, "The sandbox sent more than it may")
                    sink(chunk)
                if code := await process.wait():
                    said = (await process.stderr.read(2000)).decode(errors="replace")
                    raise OSError(code, said.removeprefix(f"[Errno {code}] ") or f"It ended with {code}")
        except TimeoutError as error:
            self._tunnel.close("The sandbox stopped answering.")
            raise SandboxDied("The sandbox stopped answering.") from error
        finally:
            process.kill_soon()
            process.release()

    def _absolute(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self.workdir, path))


def _read_at(file: IO[bytes], offset: int) -> bytes:
    file.seek(offset)
    return file.read(1 << 20)
