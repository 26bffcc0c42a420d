"""The cases. Each yields the lines of one Markdown table, and its docstring is the table's title."""

import itertools
import json
import re
import secrets
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import docker
from docker.errors import APIError
from standins.anthropic import ModelServer, bash, steps
from standins.judge import judging, seeing

from firegoat_ci.records.rollout import Usage
from firegoat_ci.store.results import RunFolder
from peer_work.machine import Command, Measure, image_with_tmux
from peer_work.runners import FIREGOAT, Firegoat, Harbor, Runner, Work, run, started

Body = dict[str, Any]
_CALL = "echo called >> /tmp/calls"


@dataclass(frozen=True)
class Field:
    ours: Sequence[Firegoat]
    peers: Sequence[Runner]
    tiny: bool

    @property
    def everyone(self) -> list[Runner]:
        return [*self.ours, *self.peers]

    def count(self, full: int) -> int:
        return max(2, full // 100) if self.tiny else full


def short(field: Field) -> Iterator[str]:
    """One command and one check, 4 at a time. Targets: 4 times as fast on Docker, 10 on bubblewrap."""
    work = Work(rollouts=field.count(20))
    yield from _race(field, {runner.name: (work, run(runner, work)[0]) for runner in field.everyone})


def calls(field: Field) -> Iterator[str]:
    """50 tool calls by each tool's own agent, 4 at a time. Target: 10 times as fast on Docker."""
    number = field.count(50)
    check = f'test "$(wc -l < /tmp/calls)" = {number}'
    image = image_with_tmux()
    measures = {}
    for runner in field.everyone:
        # Harbor, by far the slowest here, would take minutes over all of them.
        rollouts = field.count(8 if isinstance(runner, Harbor) else 20)
        with ModelServer(_calling(number), keep_requests=False) as server:
            work = Work(rollouts=rollouts, script=None, check=check, image=image, env=server.env)
            measures[runner.name] = work, run(runner, work)[0]
        if server.rejected:
            sys.exit(f"The stand-in refused a request of {runner.name}: {server.rejected[0]}")
    yield from _race(field, measures)


def _calling(number: int) -> Callable[[Body], Any]:
    """Harbor's agent has no tools: it reads keystrokes out of the model's text."""

    def keys(*commands: str) -> str:
        typed = [{"keystrokes": f"{command}\n", "duration": 0} for command in commands]
        return json.dumps({"analysis": "-", "plan": "-", "commands": typed, "task_complete": not commands})

    with_tools, with_keys = steps(*[bash(_CALL)] * number, "Done."), steps(*[keys(_CALL)] * number, keys())
    return lambda body: (with_tools if body.get("tools") else with_keys)(body)


def setup(field: Field) -> Iterator[str]:
    """A set-up of 10 s, 4 rollouts at a time. Target: it runs once."""
    script = f"sleep {1 if field.tiny else 10}; echo stamp-$(date +%s%N) > /tmp/stamp"
    work = Work(rollouts=field.count(20), setup=script, script="cp /tmp/stamp /tmp/result")
    yield from _head("Tool", "Rollouts", "Time", "Set-ups run")
    for runner in field.everyone:
        measure, passes = run(runner, replace(work, check="grep stamp /tmp/result"))
        stamps = set(re.findall(r"stamp-\d+", "\n".join(passes)))
        yield _row(runner.name, work.rollouts, f"{measure.seconds:.1f} s", len(stamps))


def broken(field: Field) -> Iterator[str]:
    """A broken lane, gated at 50 rollouts and 90%. Target: decided with at most 10 of them."""
    prompt = {"prompt": "Send a message with the Acme SDK.", "end-goal": "A message was sent."}
    definitions = {"gate": {"min-pass-rate": "90%", "min-rollouts": 50}, "prompts": {"send": prompt}}
    tokens = ("Agent's tokens", "Input from cache", "Judge's tokens", "Input from cache")
    yield from _head("The agent succeeds", "Rollouts run", "Time", *tokens)
    for title, endings in (("never", ["refused"]), ("every other time", ["delivered", "refused"])):
        with tempfile.TemporaryDirectory() as name, ModelServer(_sending(endings)) as server:
            Path(name, "firegoat-ci.yml").write_text(json.dumps(definitions))
            argv = [FIREGOAT, "run", "--early-stop", "--sandbox", field.ours[0].sandbox]
            measure = _timed(argv, Path(name), server.env, exit_code=1)
            rollouts = RunFolder.find("latest", Path(name, "firegoat-results")).rollouts()
        agent, judge = [r.agent_usage for r in rollouts], [r.judge_usage for r in rollouts]
        yield _row(title, len(rollouts), f"{measure.seconds:.1f} s", *_tokens(agent), *_tokens(judge))


def _sending(endings: list[str]) -> Any:
    """Ten commands that print about 2 kB each, then one that sends."""
    turns = itertools.cycle(endings)
    reading = [bash(f"date +%N; seq {page}000 {page}400") for page in range(1, 11)]
    agent = steps(*reading, lambda _: bash(f"echo message {next(turns)}"), "Done.")
    return judging(seeing("message delivered"), agent=agent)


def _tokens(usages: list[Usage]) -> tuple[str, str]:
    cached = sum(usage.cache_read_tokens for usage in usages)
    read = cached + sum(usage.input_tokens + usage.cache_write_tokens for usage in usages)
    return f"{read + sum(usage.output_tokens for usage in usages):,}", f"{cached / read:.0%}"


def scale(field: Field) -> Iterator[str]:
    """32 at a time. Targets: 1,000 no slower each than 100, under 300 MB and under either peer."""
    # A peer would need well over five minutes for 1,000.
    sizes = [(runner, size) for runner in field.ours for size in (100, 1000)]
    yield from _head("Tool", "Rollouts", "Time", "Each", "Peak memory")
    for runner, size in [*sizes, *((peer, 100) for peer in field.peers)]:
        work = Work(rollouts=field.count(size), concurrency=32)
        measure = run(runner, work)[0]
        times = f"{measure.seconds:.1f} s", f"{measure.seconds / work.rollouts * 1000:,.0f} ms"
        yield _row(runner.name, f"{work.rollouts:,}", *times, f"{measure.peak_mb:.0f} MB")


def demo(field: Field) -> Iterator[str]:
    """`firegoat-ci demo`, both of its runs."""
    yield from _head("Tool", "Time", "Peak memory")
    for runner in field.ours:
        with tempfile.TemporaryDirectory() as name:
            measure = _timed([FIREGOAT, "demo", "--sandbox", runner.sandbox], Path(name), {}, exit_code=0)
        yield _row(runner.name, f"{measure.seconds:.1f} s", f"{measure.peak_mb:.0f} MB")


def interrupt(field: Field) -> Iterator[str]:
    """Ctrl-C while 4 agents are at work. Target: all down within 5 s, with a partial report."""
    api = docker.from_env().api
    yield from _head("Tool", "Until it exits", "Containers left")
    for runner in (Firegoat("docker"), *field.peers):
        script = f"sleep 600.{secrets.randbelow(10**9):09}"
        with started(runner, Work(rollouts=20, script=script)) as (command, folder):
            while len(containers := _running(api, script)) < 4:
                if command.process.poll() is not None:
                    sys.exit(f"{runner.name} ended before it was interrupted.\n{command.said()}")
                time.sleep(0.5)
            pressed = time.perf_counter()
            command.interrupt()
            command.wait()
            seconds = time.perf_counter() - pressed
            left = containers & {container["Id"] for container in api.containers(all=True)}
            if isinstance(runner, Firegoat) and not any(folder.glob("firegoat-results/*/report.html")):
                sys.exit(f"There is no partial report.\n{command.said()}")
        for container in left:
            with suppress(APIError):
                api.remove_container(container, force=True)
        yield _row(runner.name, f"{seconds:.1f} s", len(left))


def _running(api: docker.APIClient, script: str) -> set[str]:
    found = set()
    for container in api.containers():
        with suppress(APIError):  # it has just ended
            if script in (process[-1] for process in api.top(container["Id"])["Processes"] or ()):
                found.add(container["Id"])
    return found


def _timed(argv: list[object], folder: Path, env: dict[str, str], exit_code: int) -> Measure:
    command = Command(argv, folder, env)
    if (measure := command.wait()).exit_code != exit_code:
        sys.exit(f"`{argv[1]}` exited {measure.exit_code}, not {exit_code}.\n{command.said()}")
    return measure


def _race(field: Field, measures: dict[str, tuple[Work, Measure]]) -> Iterator[str]:
    each = {name: measure.seconds / work.rollouts for name, (work, measure) in measures.items()}
    best = min((each[peer.name] for peer in field.peers), default=None)
    yield from _head("Tool", "Rollouts", "Time", "Peak memory", "Speed a rollout, against the faster peer")
    for name, (work, measure) in measures.items():
        ratio = f"{best / each[name]:.1f}×" if best else ""
        yield _row(name, work.rollouts, f"{measure.seconds:.1f} s", f"{measure.peak_mb:.0f} MB", ratio)


def _head(*titles: str) -> tuple[str, str]:
    return _row(*titles), "|---" + "|--:" * (len(titles) - 1) + "|"


def _row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


CASES = {case.__name__: case for case in (short, calls, setup, broken, scale, demo, interrupt)}
