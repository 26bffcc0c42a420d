"""Fetches a maker's own binary from its wheel, once."""

import asyncio
import os
import platform
import subprocess
import sys
import tempfile
import threading
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from packaging.version import InvalidVersion, Version

from firegoat_ci.cache import cached_folder
from firegoat_ci.errors import FiregoatError, UsageError
from firegoat_ci.sandbox.protocol import MACHINES, SharedFolder
from firegoat_ci.text import one_line


@dataclass(frozen=True, kw_only=True)
class Binary:
    package: str
    pinned: str  # the package's version, unless `agent.version` names another
    folder: str  # the part of the wheel that sandboxes get
    program: str  # within that folder

    async def fetch(self, version: str | None, machine: str | None) -> SharedFolder:
        """For Linux on `machine`, which is this computer's architecture if null."""
        machine = (machine or platform.machine()).lower()
        machine, version = MACHINES.get(machine, machine), self._checked(version or self.pinned)
        name, cancelled = f"{self.package}-{version}-{machine}", threading.Event()

        def fill(folder: Path) -> None:
            with tempfile.TemporaryDirectory(dir=folder) as downloads:
                _download(f"{self.package}=={version}", machine, downloads, cancelled)
                self._unpack(next(Path(downloads).glob("*.whl")), folder)

        try:
            return SharedFolder(name, await asyncio.to_thread(cached_folder, name, fill))
        except (OSError, zipfile.BadZipFile) as error:
            raise FiregoatError(
                f"Could not store {self.package} {version}: {error}. FIREGOAT_CACHE chooses another folder."
            ) from error
        finally:
            cancelled.set()

    def _checked(self, version: str) -> str:
        try:
            return str(Version(version))
        except InvalidVersion:
            raise UsageError(
                f"agent.version must be an exact version of PyPI's {self.package}, such as {self.pinned}, "
                f"not {one_line(version, 40)!r}."
            ) from None

    def _unpack(self, wheel: Path, folder: Path) -> None:
        with zipfile.ZipFile(wheel) as archive:
            for member in archive.infolist():
                if member.filename.startswith(self.folder) and not member.is_dir():
                    member.filename = member.filename.removeprefix(self.folder)
                    path = Path(archive.extract(member, folder))
                    path.chmod(0o755 if member.external_attr >> 16 & 0o100 else 0o644)
        if not (folder / self.program).is_file():
            raise UsageError(f"{wheel.name} holds no {self.program}. Set agent.version to another version.")


def _download(requirement: str, machine: str, destination: str, cancelled: threading.Event) -> None:
    """pip applies the user's index, credentials and certificates, and checks the index's hash."""
    systems = [*(f"manylinux_2_{minor}" for minor in range(36, 16, -1)), "manylinux2014", "musllinux_1_1"]
    # -P: the current folder is the repository under test, and may hold a `pip` of its own.
    command = [sys.executable, "-P", "-m", "pip", "download", "--quiet", "--no-input", "--no-cache-dir"]
    command += ["--no-deps", "--only-binary=:all:", "--ignore-requires-python", "--dest", destination]
    command += [*(f"--platform={system}_{machine}" for system in systems), requirement]
    # These guard what the user installs, and nothing is installed here.
    relaxed = {"PIP_REQUIRE_VIRTUALENV": "0", "PIP_REQUIRE_HASHES": "0", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    with subprocess.Popen(
        command, env=os.environ | relaxed, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
    ) as pip:
        said = None
        while said is None:
            if cancelled.is_set():
                pip.kill()
            with suppress(subprocess.TimeoutExpired):
                said = pip.communicate(timeout=0.1)[0]
    if pip.returncode:
        lines = [line for line in said.strip().splitlines() if "versions: " not in line]
        last_lines = " ".join(one_line(line, 240) for line in lines[-4:])
        raise FiregoatError(
            f"Could not fetch {requirement} for Linux on {machine}. Check pip's index, and that any "
            f"agent.version is the package's version, not the binary's own. pip said: {last_lines}"
        )
