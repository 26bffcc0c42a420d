from importlib import import_module
from typing import cast

from firegoat_ci.agents.protocol import Harness


def harness(name: str) -> Harness:
    """The module of that name: `claude-code` is `claude_code.py`. Imported only when a lane uses it."""
    return cast(Harness, import_module(f"firegoat_ci.agents.{name.replace('-', '_')}"))
