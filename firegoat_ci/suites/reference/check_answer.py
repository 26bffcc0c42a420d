"""`check_answer.py in-order|any-order LINE...`. Spaces, quotes, blank lines and line ends do not matter."""

import re
import sys
from pathlib import Path


def tidy(lines: list[str], order: str) -> list[str]:
    kept = [bare for line in lines if (bare := re.sub(r'[\s"]', "", line))]
    return kept if order == "in-order" else sorted(kept)


if __name__ == "__main__":
    order, *wanted = sys.argv[1:]
    if not Path("answer.txt").is_file():
        sys.exit("Error: there is no answer.txt.")
    given = Path("answer.txt").read_text(encoding="utf-8-sig", errors="replace").splitlines()
    if tidy(given, order) != tidy(wanted, order):
        sys.exit(f"Error: answer.txt says {given[:10]}, not {wanted}.")
