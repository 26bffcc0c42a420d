"""The supervisor's own interpreter, packed from the one that runs us. With it, an image needs no Python."""

import hashlib
import io
import subprocess
import sys
import tarfile
from collections.abc import Callable
from pathlib import Path

from firegoat_ci.cache import cached_folder
from firegoat_ci.errors import FiregoatError

SOURCES = Path(__file__).with_name("inside")
MOUNT = "/.firegoat/runtime"
COMMAND = [
    *(f"{MOUNT}/bin/loader", "--library-path", f"{MOUNT}/lib", f"{MOUNT}/bin/python"),
    *("-I", "-S", "-B", "-X", "utf8", "-c", "import inside.supervisor as s; s.main()"),
]


def runtime_name(interpreter: str = sys.version) -> str:
    digest = hashlib.sha256(interpreter.encode())
    for source in sorted(SOURCES.glob("*.py")):
        digest.update(source.read_bytes())
    return f"runtime-{digest.hexdigest()[:16]}"


def pack_here() -> bytes:
    done = subprocess.run([sys.executable, "-I", str(SOURCES / "packer.py")], capture_output=True)
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise FiregoatError(
            f"{sys.executable} could not be packed for the sandbox, which takes `ldd`: {said}"
        )
    return done.stdout


def runtime_folder(name: str, pack: Callable[[], bytes] = pack_here) -> Path:
    def fill(folder: Path) -> None:
        with tarfile.open(fileobj=io.BytesIO(pack())) as archive:
            # As an attribute, since Debian 12's Python has no `filter` argument. We made this archive.
            archive.extraction_filter = lambda member, path: member
            archive.extractall(folder)

    try:
        return cached_folder(name, fill)
    except OSError as error:
        raise FiregoatError(
            f"The sandbox's supervisor could not be stored: {error}. FIREGOAT_CACHE chooses another folder."
        ) from error


def only_file(tar: bytes) -> bytes:
    with tarfile.open(fileobj=io.BytesIO(tar)) as archive:
        file = archive.extractfile(archive.getmembers()[0])
        return file.read() if file else b""
