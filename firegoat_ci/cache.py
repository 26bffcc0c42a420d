"""Where things that are costly to make are kept between runs."""

import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path


def cache_root() -> Path:
    if chosen := os.environ.get("FIREGOAT_CACHE"):
        return Path(chosen).absolute()
    if sys.platform == "linux" and os.geteuid() == 0:
        # Root's bubblewrap sandboxes run as nobody, who cannot enter root's home.
        return Path("/var/cache/firegoat-ci")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "firegoat-ci"


def cached_folder(name: str, fill: Callable[[Path], None]) -> Path:
    """The cache's folder of that name, readable by all. `fill` runs once, whatever else is running."""
    folder = cache_root() / name
    if folder.is_dir():
        return folder
    from filelock import FileLock

    if not folder.parent.is_dir():
        folder.parent.mkdir(parents=True, exist_ok=True)
        folder.parent.chmod(0o755)
    with FileLock(folder.with_name(f".{name}.lock")):
        if not folder.is_dir():
            draft = folder.with_name(f".{name}.draft")
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            fill(draft)
            for path in (draft, *draft.rglob("*")):
                if not path.is_symlink():
                    path.chmod(0o755 if path.is_dir() or path.stat().st_mode & 0o100 else 0o644)
            draft.rename(folder)
    return folder
