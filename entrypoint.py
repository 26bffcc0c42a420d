#!/opt/firegoat/bin/python -Iu
"""The Action's main step. `-I` keeps the pull request's checkout off the import path."""

import os
import sys

from firegoat_ci.github.action import main

if __name__ == "__main__":
    # The runner reads the two streams apart, and `stop-commands` needs them in order.
    os.dup2(1, 2)
    sys.exit(main())
