"""Helpers that any test may import."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
FIREGOAT = str(Path(sys.executable).with_name("firegoat-ci"))

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared is absent")


def firegoat(*args, cwd, env=None, stdin=None):
    """Runs the installed command as a user would."""
    return subprocess.run(
        [FIREGOAT, *map(str, args)],
        cwd=cwd,
        env={**os.environ, "COLUMNS": "200", **(env or {})},
        input=stdin,
        capture_output=True,
        text=True,
    )
