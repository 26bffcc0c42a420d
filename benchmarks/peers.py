"""Firegoat CI beside Inspect and Harbor, on the same work, image and concurrency. Prints Markdown tables.

Each time is of one whole command, from start to exit, after an untimed run of one rollout. A tool that
does not pass every rollout, by its own records, stops the benchmark. Needs Linux and Docker.
"""

import argparse
import os
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))

import docker
from peer_work.cases import CASES, Field
from peer_work.machine import REQUIREMENTS, install
from peer_work.runners import Firegoat, Harbor, Inspect, Work, run
from sandboxes import works


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"{', '.join(CASES)}; all by default")
    parser.add_argument("--tiny", action="store_true", help="only a few rollouts, to see that it works")
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    given = parser.parse_args()
    if unknown := [name for name in given.cases if name not in CASES]:
        parser.error(f"There is no case {unknown[0]}. They are: {', '.join(CASES)}.")

    if not given.alone:
        install()
    ours = [Firegoat("docker"), *([Firegoat("bubblewrap")] if works("bubblewrap") else [])]
    field = Field(ours, () if given.alone else (Inspect(), Harbor()), given.tiny)
    peers = "no peers" if given.alone else ", ".join(first for first, *_ in REQUIREMENTS.values())
    engine = docker.from_env().version()["Version"]
    print(f"{os.cpu_count()} cores at load {os.getloadavg()[0]:.1f}; Docker {engine}; {peers}.")
    for runner in field.everyone:
        run(runner, Work(rollouts=1))
    for name in given.cases or CASES:
        print(f"\n**{name}**: {CASES[name].__doc__}\n", flush=True)
        for line in CASES[name](field):
            print(line, flush=True)


if __name__ == "__main__":
    main()
