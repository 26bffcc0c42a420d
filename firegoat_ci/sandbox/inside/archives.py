"""Folders to and from tar streams. Apart from the other jobs because tarfile is slow to import."""

import os
import shutil
import tarfile

# A look-up of a user's name would load the image's libraries into an interpreter that is not theirs.
tarfile.pwd = tarfile.grp = None  # type: ignore[attr-defined]


def pack(folder: str) -> None:
    with open(1, "wb", closefd=False) as stdout, tarfile.open(fileobj=stdout, mode="w|") as archive:
        archive.add(folder, ".", filter=lambda member: None if member.isdev() else member)


def unpack(folder: str, replace: bool) -> None:
    if replace:
        _remove(folder)
    os.makedirs(folder, exist_ok=True)
    with open(0, "rb", closefd=False) as stdin, tarfile.open(fileobj=stdin, mode="r|") as archive:
        archive.extraction_filter = lambda member, path: member
        for member in archive:
            path = os.path.normpath(os.path.join(folder, member.name))
            # The agent may have left a link or a FIFO here, to divert a check's files.
            if not (member.isdir() and os.path.isdir(path) and not os.path.islink(path)):
                _remove(path)
            member.uid = member.gid = 0
            archive.extract(member, folder, numeric_owner=True)


def pack_carried(path: str) -> None:
    """Prints nothing if it is absent. A link that leads out of it could name the check's own files."""

    def keep(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        leaves = member.issym() and (member.linkname.startswith("/") or ".." in member.linkname.split("/"))
        member.mode &= 0o777
        return None if leaves or member.isdev() else member

    if os.path.exists(path) and not os.path.islink(path):
        with open(1, "wb", closefd=False) as stdout, tarfile.open(fileobj=stdout, mode="w|") as archive:
            archive.add(path, os.path.basename(path), filter=keep)


def unpack_carried(path: str) -> None:
    _remove(path)
    unpack(os.path.dirname(path), replace=False)


def _remove(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)
