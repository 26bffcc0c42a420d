"""What a vendor's harness adds to a rollout, beyond the binary's own time. The target is 0.5 s.

The binary alone runs on the host, straight against the stand-in. A rollout's time is the extra time of a run
with more rollouts, less that of a rollout whose agent does nothing.
"""

import asyncio
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from harnesses.vendors import CLAUDE_CODE, CODEX, Run, Vendor
from sandboxes import works
from support import FIREGOAT

from firegoat_ci.agents import claude_code, codex
from firegoat_ci.definitions.plan import AgentSpec

ENV = {k: v for k, v in os.environ.items() if not k.startswith(("ANTHROPIC_", "OPENAI_", "CLAUDE", "CODEX_"))}
REPEATS = 3
EXTRA_ROLLOUTS = 4


def seconds(argv: list[str], env: dict[str, str], definitions: str = "") -> float:
    times = []
    for _ in range(REPEATS):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "firegoat-ci.yml").write_text(definitions)
            started = time.perf_counter()
            subprocess.run(
                argv, cwd=folder, env={"HOME": folder} | env, input=b"Go.", capture_output=True, check=True
            )
            times.append(time.perf_counter() - started)
    return statistics.median(times)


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
    return seconds([*argv, "--model", vendor.model], env | quiet)


def per_rollout(agent: str, backend: str, env: dict[str, str]) -> float:
    definitions = f"""\
budget: none
prompts:
  go: {{prompt: Go., end-goal: {{run: "true"}}, default-checks: false, agent: {agent}}}
"""
    argv = [FIREGOAT, "run", "--sandbox", backend, "--concurrency", "1", "--rollouts"]
    few, many = (seconds([*argv, str(count)], ENV | env, definitions) for count in (1, 1 + EXTRA_ROLLOUTS))
    return (many - few) / EXTRA_ROLLOUTS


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
