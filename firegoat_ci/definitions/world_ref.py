"""A world's version."""

from pathlib import Path

from firegoat_ci.definitions.hashing import content_hash

VERSION_LENGTH = 12


def world_version(folder: Path) -> str:
    return content_hash(folder)[:VERSION_LENGTH]
