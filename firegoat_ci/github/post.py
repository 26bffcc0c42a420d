#!/opt/firegoat/bin/python -Iu
"""The post step, which runs whatever became of the main one. After a usual run it has nothing to do."""

import os
import sys
from pathlib import Path


def main() -> int:
    handover = os.environ.get("STATE_handover")  # noqa: SIM112
    if handover and Path(handover).is_file():
        from firegoat_ci.github.recovery import recover

        recover(Path(handover))
    return 0


if __name__ == "__main__":
    sys.exit(main())
