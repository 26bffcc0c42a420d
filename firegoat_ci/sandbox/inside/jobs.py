"""Work on the sandbox's files. Each job runs in a fork of the supervisor, on its stdin and stdout."""

import errno
import os
import stat
import struct

from . import processes

TREE_ENTRY = struct.Struct("!HQqi")  # lengths of path and content (-1 if left out) around size and mtime
MAX_TREE_FILES = 5000
MAX_TREE_FILE_BYTES = 256 << 10
MAX_TREE_BYTES = 8 << 20
# Installed or generated, so no part of what the agent wrote.
_NOT_WORK = {".git", "node_modules", "__pycache__", "site-packages", ".venv", "venv", ".next", ".cache"}
_SYSTEM = {"/proc", "/sys", "/dev", "/.firegoat", "/usr", "/lib", "/var", "/etc"}  # if the workspace is /
_MAX_VISITED = 20_000


def read(path: str, limit: int) -> None:
    _output(_regular_file(path, limit))


def write(path: str) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    # Not blocking, in case it is a FIFO.
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NONBLOCK, 0o644)
    with open(descriptor, "wb") as file:
        while chunk := os.read(0, 1 << 20):
            file.write(chunk)


def busy() -> None:
    """Prints something if any other process is running, or shared memory holds a file."""
    _output(b"busy" if set(processes.others()) - {os.getpid()} or os.listdir("/dev/shm") else b"")


def pack(folder: str) -> None:
    from .archives import pack

    pack(folder)


def pack_carried(path: str) -> None:
    from .archives import pack_carried

    pack_carried(path)


def unpack_carried(path: str) -> None:
    from .archives import unpack_carried

    unpack_carried(path)


def unpack(folder: str, replace: bool) -> None:
    from .archives import unpack

    unpack(folder, replace)


def tree(root: str) -> None:
    """The newest files under `root`, with the content of as many as fit. Links are shown, never followed."""
    room = MAX_TREE_BYTES
    entries = []
    for path, status in sorted(_walk(root), key=lambda found: -found[1].st_ctime_ns)[:MAX_TREE_FILES]:
        try:
            if stat.S_ISLNK(status.st_mode):
                content = b"symbolic link to " + os.fsencode(os.readlink(path))
            else:
                content = _regular_file(path, min(room, MAX_TREE_FILE_BYTES))
            length = len(content)
        except OSError:
            content, length = b"", -1
        room = max(0, room - len(content))
        name = os.fsencode(path[len(root) :].lstrip("/"))
        entries += [TREE_ENTRY.pack(len(name), status.st_size, int(status.st_mtime), length), name, content]
    _output(b"".join(entries))


def _walk(root: str) -> list[tuple[str, os.stat_result]]:
    found: list[tuple[str, os.stat_result]] = []
    folders = [root]
    visited = 0
    # Breadth first, so that one huge folder does not crowd out the files beside it.
    for folder in folders:
        try:
            for entry in os.scandir(folder):
                if (visited := visited + 1) > _MAX_VISITED:
                    return found
                if not entry.is_dir(follow_symlinks=False):
                    found.append((entry.path, entry.stat(follow_symlinks=False)))
                elif entry.name not in _NOT_WORK and entry.path not in _SYSTEM:
                    folders.append(entry.path)
        except OSError:
            continue
    return found


def _regular_file(path: str, limit: int) -> bytes:
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode):
            raise OSError(errno.EINVAL, "Not a regular file", path)
        if status.st_size > limit or len(content := file.read(limit + 1)) > limit:
            raise OSError(errno.EFBIG, f"Larger than {limit} bytes", path)
        return content


def _output(content: bytes) -> None:
    with open(1, "wb", closefd=False) as stdout:
        stdout.write(content)
