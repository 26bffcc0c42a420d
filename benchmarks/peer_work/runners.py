"""One piece of work, written out for each tool, and each tool's own record of what passed."""

import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Protocol

from firegoat_ci.definitions.plan import DEFAULT_MODEL
from firegoat_ci.store.results import RunFolder
from peer_work.machine import IMAGE, TOOLS, Command, Measure, environment

FIREGOAT = Path(sys.executable).with_name("firegoat-ci")
# By default Inspect waits 1 s for each container to stop, and Harbor 10 s and makes it a network too.
_QUICK_SERVICE = {"init": True, "network_mode": "none", "stop_grace_period": "0s"}


@dataclass(frozen=True, kw_only=True)
class Work:
    rollouts: int
    concurrency: int = 4
    prompt: str = "Write the file."
    script: str | None = "echo done > /tmp/result"  # with none, the tool's own agent asks the model
    check: str = "grep done /tmp/result"
    setup: str | None = None
    image: str = IMAGE
    env: dict[str, str] = field(default_factory=dict)


class Runner(Protocol):
    @property
    def name(self) -> str: ...

    def prepare(self, work: Work, folder: Path) -> list[object]:
        """Writes the tool's files, and gives its command."""

    def passes(self, folder: Path) -> list[str]:
        """For each rollout that passed, a text that holds its check's output."""


@dataclass(frozen=True)
class Firegoat:
    sandbox: str

    @property
    def name(self) -> str:
        return f"Firegoat CI, {'Docker' if self.sandbox == 'docker' else self.sandbox}"

    def prepare(self, work: Work, folder: Path) -> list[object]:
        prompt = {
            "prompt": work.prompt,
            "end-goal": {"run": work.check},
            "default-checks": False,
            "agent": {"harness": "command", "run": work.script} if work.script else {"harness": "builtin"},
            **({"image": work.image} if self.sandbox == "docker" else {}),
            **({"setup": work.setup} if work.setup else {}),
        }
        _write(folder / "firegoat-ci.yml", json.dumps({"prompts": {"work": prompt}}))
        counts = ["--rollouts", work.rollouts, "--concurrency", work.concurrency]
        return [FIREGOAT, "run", "--sandbox", self.sandbox, *counts]

    def passes(self, folder: Path) -> list[str]:
        return [
            (report.parent / "rollouts" / rollout.id / "trace.json").read_text()
            for report in folder.glob("firegoat-results/*/report.html")
            for rollout in RunFolder(report.parent).rollouts()
            if rollout.outcome == "succeeded"
        ]


class Inspect:
    name = "Inspect"

    def prepare(self, work: Work, folder: Path) -> list[object]:
        service = {"image": work.image, "x-local": True, "command": "tail -f /dev/null", **_QUICK_SERVICE}
        _write(folder / "compose.yaml", json.dumps({"services": {"default": service}}))
        _write(folder / "work.json", json.dumps(asdict(work)))
        shutil.copy(Path(__file__).with_name("inspect_task.py"), folder)
        model = "none" if work.script else f"anthropic/{DEFAULT_MODEL}"
        limits = [f"--max-{what}={work.concurrency}" for what in ("samples", "sandboxes", "subprocesses")]
        quiet = ["--display=none", "--no-log-realtime"]
        return [TOOLS / "inspect/bin/inspect", "eval", "inspect_task.py", "--model", model, *limits, *quiet]

    def passes(self, folder: Path) -> list[str]:
        reader = [TOOLS / "inspect/bin/python", "inspect_task.py"]
        return list(json.loads(subprocess.check_output(reader, cwd=folder, env=environment())))


class Harbor:
    name = "Harbor"

    def prepare(self, work: Work, folder: Path) -> list[object]:
        task = folder / "work"
        _write(task / "instruction.md", work.prompt)
        if work.setup:
            # A task's set-up belongs in its Dockerfile, where the build's cache keeps it.
            _write(task / "environment/Dockerfile", f"FROM {work.image}\nRUN {work.setup} # {folder.name}\n")
        _write(task / "task.toml", "" if work.setup else f'[environment]\ndocker_image = "{work.image}"\n')
        _write(task / "solution/solve.sh", f"#!/bin/bash\n{work.script}\n")
        reward = (
            f"if {work.check}; then reward=1; else reward=0; fi\necho $reward > /logs/verifier/reward.txt"
        )
        _write(task / "tests/test.sh", f"#!/bin/bash\n{reward}\n")
        _write(folder / "quick.yaml", json.dumps({"services": {"main": _QUICK_SERVICE}}))
        agent = ["--agent=oracle"]
        if not work.script:
            settings = ["record_terminal_session=false", "enable_summarize=false"]
            agent = ["--agent=terminus-2", f"--model=anthropic/{DEFAULT_MODEL}"]
            agent += [f"--agent-kwarg={setting}" for setting in settings]
        counts = ["--n-attempts", work.rollouts, "--n-concurrent", work.concurrency]
        quick = ["--extra-docker-compose=quick.yaml", "--quiet", "--yes"]
        return [TOOLS / "harbor/bin/harbor", "run", "--path=work", *agent, *counts, *quick]

    def passes(self, folder: Path) -> list[str]:
        return [
            (result.parent / "verifier/test-stdout.txt").read_text()
            for result in folder.glob("jobs/*/*/result.json")
            if json.loads(result.read_text())["verifier_result"] == {"rewards": {"reward": 1}}
        ]


@contextmanager
def started(runner: Runner, work: Work) -> Iterator[tuple[Command, Path]]:
    with tempfile.TemporaryDirectory(prefix="firegoat-peers-") as name:
        command = Command(runner.prepare(work, Path(name)), Path(name), work.env)
        try:
            yield command, Path(name)
        finally:
            command.interrupt()
            command.process.wait()


def run(runner: Runner, work: Work) -> tuple[Measure, list[str]]:
    """Stops the benchmark unless every rollout passed."""
    with started(runner, work) as (command, folder):
        measure = command.wait()
        passes = runner.passes(folder)
        if measure.exit_code or len(passes) != work.rollouts:
            tally = f"exited {measure.exit_code} with {len(passes)} of {work.rollouts} passed"
            sys.exit(f"{runner.name} {tally}.\n{command.said()}")
        return measure, passes


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
