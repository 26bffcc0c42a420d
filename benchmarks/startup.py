"""How long the command takes to start, and to validate definitions. Prints a Markdown table."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

FIREGOAT = str(Path(sys.executable).with_name("firegoat-ci"))
PROMPT = """\
  task-NUMBER:
    prompt: Use https://docs.acme.com to do task NUMBER with the Acme SDK.
    end-goal: The task is done.
    scaffold: node
    setup: npm install {{package}}
    env: [ACME_TOKEN]
    checks:
      tests-pass: {run: npm test}
      called-api: {request: POST api.acme.com/v1/messages, status: 2xx}
"""


def best_of_five(*command: str) -> float:
    times = []
    for _ in range(5):
        start = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - start)
    return min(times)


def validate(prompts: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder) / "firegoat-ci.yml"
        config.write_text("prompts:\n" + "".join(PROMPT.replace("NUMBER", str(n)) for n in range(prompts)))
        return best_of_five(FIREGOAT, "validate", "--config", str(config))


def main() -> None:
    python = best_of_five(sys.executable, "-c", "pass")
    rows = [
        ("`--help`", best_of_five(FIREGOAT, "--help"), "0.15 s"),
        ("`validate`, 200 prompts", validate(200), "0.6 s"),
        ("`validate`, 2,000 prompts", validate(2000), ""),
    ]
    print("| Command | Best of 5 | Times a bare Python's start | Target |\n|---|---|---|---|")
    for name, seconds, target in rows:
        print(f"| {name} | {seconds:.2f} s | {seconds / python:.1f} | {target} |")


if __name__ == "__main__":
    main()
