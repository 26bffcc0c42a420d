"""Hashes that are equal on every machine that has the same checkout."""

import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from firegoat_ci.errors import UsageError

# What tools leave beside a checkout's own files.
_LITTER = frozenset(
    {".git", ".DS_Store", "__pycache__", "node_modules", ".venv", ".firegoat", "firegoat-results"}
    | {".pytest_cache", ".mypy_cache", ".ruff_cache"}
)


def data_hash(data: Any) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()


def content_hash(path: Path) -> str:
    """Of a file, or of a folder's names and contents. A link inside counts as where it points."""
    try:
        return data_hash(sorted(_entries(path, "")) if path.is_dir() else _file_hash(path))
    except OSError as error:
        raise UsageError(f"Cannot read {error.filename}: {error.strerror}.") from error


def _entries(folder: Path, prefix: str) -> Iterator[tuple[str, str]]:
    for path in folder.iterdir():
        if path.name in _LITTER:
            continue
        if path.is_symlink():
            yield prefix + path.name, f"-> {os.readlink(path)}"
        elif path.is_dir():
            yield from _entries(path, f"{prefix}{path.name}/")
        elif path.is_file():
            yield prefix + path.name, _file_hash(path)


def _file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
