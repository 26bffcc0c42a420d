"""The Action's cold build, and what it adds to a run. Needs Docker and scripts/base-image.sh."""

import os
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parent.parent
IMAGE = "firegoat-action-benchmark"
REPEATS = 5
AGENT = {"harness": "command", "run": "true"}
PROMPT = {
    "prompt": "Try.",
    "agent": AGENT,
    "end-goal": {"run": "true"},
    "default-checks": False,
    "rollouts": 1,
}


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def median(work):
    work()
    return statistics.median(seconds(work) for _ in range(REPEATS))


def docker(*arguments):
    return subprocess.run(["docker", *map(str, arguments)], check=True, capture_output=True, text=True).stdout


def measure(job, github):
    def step(*, post=False):
        done = job.finish(job.start_container(IMAGE, post=post, network="host"))
        assert done.code == 0, done.log

    def action():
        github.requests.clear()
        job.prepare(inside=True, env={"FIREGOAT_RETRY_SECONDS": "1"})
        step()

    def command():
        program = Path(sys.executable).with_name("firegoat-ci")
        subprocess.run(
            [program, "run", "--sandbox", "docker"], cwd=job.workspace, check=True, capture_output=True
        )

    job.check_out({"firegoat-ci.yml": {"prompts": {"hello": PROMPT}}})
    plain, whole = median(command), median(action)
    return {
        "One rollout, `firegoat-ci run`": f"{plain:.2f} s",
        "One rollout, the Action in its container": f"{whole:.2f} s",
        "The Action's overhead, with GitHub on loopback": f"{whole - plain:.2f} s",
        "API requests for one lane": len(github.requests),
        "The post step": f"{median(lambda: step(post=True)):.2f} s",
    }


def main():
    for name in [name for name in os.environ if name.startswith(("ANTHROPIC_", "OPENAI_", "CLAUDE"))]:
        del os.environ[name]
    sys.path.append(str(ROOT / "tests"))
    runner = runpy.run_path(str(ROOT / "tests/github/conftest.py"))
    build = seconds(
        lambda: docker("build", "--no-cache", "--build-arg", "BASE=firegoat-base", "-t", IMAGE, ROOT)
    )
    try:
        size, base = map(
            int, docker("image", "inspect", "--format={{.Size}}", IMAGE, "firegoat-base").split()
        )
        rows = {
            "Cold build, the base aside": f"{build:.1f} s",
            "Size over the base": f"{(size - base) / 1e6:.0f} MB",
        }
        with tempfile.TemporaryDirectory() as folder, runner["GitHub"]() as github:
            rows |= measure(runner["RunnerJob"](Path(folder), github), github)
    finally:
        docker("image", "rm", IMAGE)
    print("| The Action | |\n|---|--:|")
    for name, value in rows.items():
        print(f"| {name} | {value} |")


if __name__ == "__main__":
    main()
