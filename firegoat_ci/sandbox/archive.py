"""Host folders as tar files, for copying into sandboxes and volumes."""

import tarfile
import tempfile
from pathlib import Path, PurePosixPath
from typing import IO


def archive_of(folder: Path, name: str = ".") -> IO[bytes]:
    """Links stay links, so nothing outside the folder goes with it."""

    def keep(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        # A checkout's .git can hold the job's token.
        if member.isdev() or PurePosixPath(member.name).name == ".git":
            return None
        member.uid = member.gid = 0
        member.uname = member.gname = ""
        member.mode |= 0o200
        return member

    file = tempfile.TemporaryFile()  # noqa: SIM115 (the caller closes it)
    with tarfile.open(fileobj=file, mode="w") as archive:
        archive.add(folder.resolve(), name, filter=keep)
    file.seek(0)
    return file
