"""What a vendor's harness adds to a rollout, beyond the binary's own time. The target is 0.5 s.

The binary alone runs on the host, straight against the stand-in. A rollout's time is from its record, less
that of a rollout whose agent does nothing. Each figure is a median.
"""

import asyncio
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

# This script would hide the tests' folder of the same name.
sys.path.remove(str(Path(__file__).resolve().parent))
sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from harnesses.vendors import CLAUDE_CODE, CODEX, Run, Vendor
from sandboxes import works
from support import FIREGOAT

from firegoat_ci.agents import claude_code, codex
from firegoat_ci.definitions.plan import AgentSpec
from firegoat_ci.records.run import Run as RunRecord

ENV = {k: v for k, v in os.environ.items() if not k.startswith(("ANTHROPIC_", "OPENAI_", "CLAUDE", "CODEX_"))}
REPEATS = 7


def run(argv: list[str], env: dict[str, str], definitions: str = "") -> tuple[float, bytes]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "firegoat-ci.yml").write_text(definitions)
        started = time.perf_counter()
        done = subprocess.run(argv, cwd=folder, env={"HOME": folder} | env, input=b"Go.", capture_output=True)
        if done.returncode:
            sys.exit(done.stderr.decode())
        return time.perf_counter() - started, done.stdout


def alone(vendor: Vendor, url: str, env: dict[str, str]) -> float:
    module = claude_code if vendor.is_claude else codex
    (shared,) = asyncio.run(module.prepare(AgentSpec(harness=vendor.harness)))
    argv = [str(shared.source / module.BINARY.program)]
    if vendor.is_claude:
        argv += ["--print", "--dangerously-skip-permissions"]
    else:
        provider = f'{{name="standin", base_url="{url}", env_key="OPENAI_API_KEY"}}'
        settings = ["model_provider=standin", f"model_providers.standin={provider}", "features.plugins=false"]
        settings += [
            "analytics.enabled=false",
            "check_for_update_on_startup=false",
            "allow_login_shell=false",
        ]
        argv += ["exec", "--skip-git-repo-check", "--dangerously-bypass-approvals-and-sandbox"]
        argv += [f"--config={setting}" for setting in settings]
    quiet = {"PATH": os.defpath, "IS_SANDBOX": "1", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    return statistics.median(run([*argv, "--model", vendor.model], env | quiet)[0] for _ in range(REPEATS))


def per_rollout(agent: str, backend: str, env: dict[str, str]) -> float:
    definitions = f"""\
budget: none
prompts:
  go: {{prompt: Go., end-goal: {{run: "true"}}, default-checks: false, agent: {agent}}}
"""
    argv = [FIREGOAT, "run", "--json", "--sandbox", backend, "--concurrency=1", f"--rollouts={REPEATS}"]
    # The simulated user needs a key, though an agent that asks nothing never calls on it.
    unused = {"ANTHROPIC_API_KEY": "unused", "ANTHROPIC_BASE_URL": env.get("OPENAI_BASE_URL", "")}
    (lane,) = RunRecord.model_validate_json(run(argv, ENV | unused | env, definitions)[1]).lanes
    return statistics.median((one.finished_at - one.started_at).total_seconds() for one in lane.rollouts)


def main() -> None:
    backends = [name for name in ("bubblewrap", "docker") if works(name)]
    idle = {name: per_rollout('{harness: command, run: "true"}', name, {}) for name in backends}
    print("| Harness | Sandbox | Commands | Binary alone | In a rollout | Added |\n|---|---|--:|--:|--:|--:|")
    for vendor in (CLAUDE_CODE, CODEX):
        for commands, names in ((0, backends), (30, backends[:1])):
            with vendor.server(vendor.plays(*[Run("true")] * commands, "Done.")) as server:
                own = alone(vendor, server.url, server.env)
                for name in names:
                    agent = f"{{harness: {vendor.harness}, model: {vendor.model}}}"
                    ours = per_rollout(agent, name, server.env) - idle[name]
                    times = f"{own:.2f} s | {ours:.2f} s | {ours - own:+.2f} s"
                    print(f"| {vendor.harness} | {name} | {commands} | {times} |")


if __name__ == "__main__":
    main()
