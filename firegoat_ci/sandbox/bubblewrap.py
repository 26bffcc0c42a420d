"""Sandboxes from Linux namespaces alone: the host's /usr, read-only, over a root in memory."""

import asyncio
import contextlib
import glob
import os
import shutil
import socket
import subprocess
import tempfile
from typing import IO, Any

from firegoat_ci.definitions.plan import Dockerfile
from firegoat_ci.errors import Fault, FiregoatError, UsageError
from firegoat_ci.sandbox import runtime
from firegoat_ci.sandbox.protocol import Network, SandboxDied, Spec
from firegoat_ci.sandbox.supervised import HOME, HOSTNAME, SupervisedSandbox, supervisor_settings
from firegoat_ci.sandbox.tunnel import Tunnel
from firegoat_ci.text import one_line

_NOBODY = 65534
# What the programs under /usr need of /etc. Nothing here holds a credential.
_FROM_ETC = (
    *("alternatives", "ld.so.cache", "os-release", "debian_version", "protocols", "services", "mime.types"),
    *("fonts", "java*", "maven", "perl", "php", "python3*", "ssl/openssl.cnf", "crypto-policies"),
)
_TOOLS = "/.firegoat/bin"
_ENV = {
    "PATH": f"{HOME}/.local/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:{_TOOLS}",
    # /usr is read-only, so global installs go to the home folder. pip does that by itself.
    "NPM_CONFIG_PREFIX": f"{HOME}/.local",
    # Root is the only user here, so there is nobody to give files to.
    "TAR_OPTIONS": "--no-same-owner",
}
# The supervisor keeps the first two for the agent, and gives the rest up before any command runs.
_CAPABILITIES = ("NET_BIND_SERVICE", "DAC_OVERRIDE", "NET_ADMIN", "SYS_RESOURCE", "SETPCAP")


class Bubblewrap:
    name = "bubblewrap"

    def __init__(self, note: str | None = None) -> None:
        self.note = note
        program = shutil.which("bwrap")
        if not program:
            raise FiregoatError(
                "bubblewrap is not installed. On Debian or Ubuntu: apt-get install bubblewrap"
            )
        self.machine = os.uname().machine
        self._program = program
        self._runtime = runtime.runtime_folder(runtime.runtime_name())
        self._system = [path for name in _FROM_ETC for path in glob.glob(f"/etc/{name}")]
        self._links = {}
        for path in ("/usr", "/bin", "/sbin", *glob.glob("/lib*")):
            if os.path.islink(path):
                self._links[path] = os.readlink(path)
            else:
                self._system.append(path)
        self._snapshots: dict[str, IO[bytes]] = {}
        self._running: dict[SupervisedSandbox, subprocess.Popen[bytes]] = {}

    async def image(self, image: str | Dockerfile | None) -> None:
        if image is not None:
            raise UsageError(
                "The bubblewrap sandbox cannot use `image`. Use --sandbox docker, or drop the key."
            )

    async def start(self, spec: Spec, network: Network) -> SupervisedSandbox:
        ours, theirs = socket.socketpair()
        for end in (ours, theirs):
            end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 20)
        # Real root is exempt from the limit on processes, and owns the host's devices.
        user: dict[str, Any] = (
            {"user": _NOBODY, "group": _NOBODY, "extra_groups": []} if not os.geteuid() else {}
        )
        with theirs:
            process = subprocess.Popen(
                self._command(spec),
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=subprocess.PIPE,
                env={},
                cwd="/",
                start_new_session=True,
                **user,
            )
        _, tunnel = await asyncio.get_running_loop().create_connection(lambda: Tunnel(network), sock=ours)

        async def remove() -> None:
            if self._running.pop(sandbox, None):
                await asyncio.to_thread(_end, process)

        sandbox = SupervisedSandbox(tunnel, spec, str(process.pid), remove)
        self._running[sandbox] = process
        try:
            await tunnel.start(_settings(spec))
            if spec.image:
                restoring = await sandbox.spawn(["tar", "-C", "/", "-xpf", "-"])
                await sandbox.pipe(restoring, source=self._snapshots[spec.image])
        except BaseException as error:
            tunnel.close()
            self._running.pop(sandbox, None)
            said = await asyncio.to_thread(_end, process)
            if isinstance(error, SandboxDied | OSError):
                raise Fault("engine", f"bubblewrap could not start: {said or error}", passing=True) from error
            raise
        return sandbox

    async def snapshot(self, sandbox: SupervisedSandbox) -> str | None:
        mounts = [
            f"--exclude=.{path}" for path in (*self._system, *self._links, "/proc", "/dev", "/.firegoat")
        ]
        archive = tempfile.TemporaryFile()  # noqa: SIM115 (kept until the back end closes)
        name = f"snapshot-{len(self._snapshots)}"
        self._snapshots[name] = archive
        saving = await sandbox.spawn(
            ["tar", "-C", "/", "--format=posix", "--anchored", *mounts, "-cf", "-", "."]
        )
        try:
            await sandbox.pipe(saving, sink=archive.write, limit=2 * sandbox.spec.limits.disk_bytes)
        except OSError:
            return None
        return name

    async def check(self, vanished: SupervisedSandbox) -> None:
        # Nothing inside can signal bwrap itself, which passes the supervisor's end on as an exit code.
        if (code := await asyncio.to_thread(self._running[vanished].wait)) < 0:
            raise Fault("engine", f"The sandbox was killed from outside, by signal {-code}.", passing=True)

    async def close(self) -> None:
        await asyncio.gather(*(sandbox.close() for sandbox in list(self._running)))
        for archive in self._snapshots.values():
            archive.close()

    def _command(self, spec: Spec) -> list[str]:
        size = ["--size", str(spec.limits.disk_bytes)]
        command = [self._program, "--unshare-all", "--unshare-user", "--uid", "0", "--gid", "0", "--as-pid-1"]
        command += ["--die-with-parent", "--hostname", HOSTNAME, *size, "--tmpfs", "/", "--proc", "/proc"]
        command += ["--dev", "/dev", "--size", str(256 << 20), "--tmpfs", "/dev/shm", "--remount-ro", "/dev"]
        for capability in _CAPABILITIES:
            command += ["--cap-add", f"CAP_{capability}"]
        for folder in (HOME, "/tmp", "/var/tmp", "/run", "/home", "/opt"):
            command += ["--dir", folder]
        for path in self._system:
            command += ["--ro-bind-try", path, path]
        for path, target in {**self._links, f"{_TOOLS}/python": "/usr/bin/python3"}.items():
            command += ["--symlink", target, path]
        for shared in spec.shared:
            command += ["--ro-bind", str(shared.source), shared.inside]
        return [*command, "--ro-bind", str(self._runtime), runtime.MOUNT, *runtime.COMMAND]


def _settings(spec: Spec) -> dict[str, Any]:
    settings = supervisor_settings(spec)
    settings["env"] |= _ENV
    settings["files"] |= {
        "/etc/passwd": f"root:x:0:0::{HOME}:/bin/bash\n".encode(),
        "/etc/group": b"root:x:0:\n",
    }
    # In a user namespace of its own the agent could mount more memory than its limit.
    settings["optional_files"]["/proc/sys/user/max_user_namespaces"] = b"0"
    settings["rlimits"]["RLIMIT_NPROC"] = 2 * spec.limits.processes
    return settings


def _end(process: "subprocess.Popen[bytes]") -> str:
    """What it said on stderr. The supervisor ends as its stdin closes, so killing is a last resort."""
    with contextlib.suppress(subprocess.TimeoutExpired):
        return one_line(process.communicate(timeout=2)[1].decode(errors="replace"), 500)
    process.kill()
    process.communicate()
    return ""
