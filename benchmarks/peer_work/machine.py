"""Installs the peers under .tools, and times whole commands."""

import io
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import docker

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / ".tools"
IMAGE = "firegoat-base"
REQUIREMENTS = {"inspect": ("inspect-ai==0.3.299", "anthropic"), "harbor": ("harbor==0.26.0",)}
_DOCKER_CONFIG = TOOLS / "peers-docker"
_COMPOSE = "docker-compose=2.40.1"  # later builds give their version as "dev", which Inspect refuses
_GIVE_UP_S = 900


def install() -> None:
    subprocess.run([ROOT / "scripts/base-image.sh"], check=True)
    uv = Path(sys.executable).with_name("uv")
    for name, requirements in REQUIREMENTS.items():
        folder = TOOLS / name
        if not folder.exists():
            # Where pyenv has 3.12, its shim runs it only when asked.
            asking = {**os.environ, "PYENV_VERSION": "3.12"}
            subprocess.run([uv, "venv", "-q", "--python", "3.12", folder], check=True, env=asking)
        pip = [uv, "pip", "install", "-q", "--compile-bytecode", "--python", folder]
        subprocess.run([*pip, *requirements], check=True)
    if subprocess.run(["docker", "compose", "version"], capture_output=True).returncode:
        _install_compose()


def _install_compose() -> None:
    plugin = _DOCKER_CONFIG / "cli-plugins/docker-compose"
    if plugin.exists():
        return
    if not shutil.which("micromamba"):
        sys.exit("The peers need Docker's compose plugin. Install it, or micromamba to fetch it with.")
    create = ["micromamba", "create", "-qy", "-p", TOOLS / "compose", "-c", "conda-forge", _COMPOSE]
    subprocess.run(create, check=True, stdout=subprocess.DEVNULL)
    plugin.parent.mkdir(parents=True, exist_ok=True)
    plugin.symlink_to("../../compose/bin/docker-compose")


def image_with_tmux() -> str:
    """Harbor's own agent works through tmux, and would otherwise install it in every rollout."""
    recipe = f"FROM {IMAGE}\nRUN apt-get update -qq && apt-get install -qq --no-install-recommends tmux\n"
    tag = "firegoat-peers-tmux"
    docker.from_env().images.build(fileobj=io.BytesIO(recipe.encode()), tag=tag, rm=True, network_mode="host")
    return tag


def environment() -> dict[str, str]:
    """No key of the caller's, no telemetry and no look-up of prices."""
    dropped = ("ANTHROPIC_", "OPENAI_", "CLAUDE", "INSPECT_", "HARBOR_", "GITHUB_", "PYTHON")
    env = {name: os.environ[name] for name in os.environ if not name.startswith(dropped)}
    env |= {"HARBOR_TELEMETRY": "0", "LITELLM_LOCAL_MODEL_COST_MAP": "True", "HF_HUB_OFFLINE": "1"}
    if _DOCKER_CONFIG.exists():
        # That folder has no buildx plugin, so compose builds as we do, with the engine's own builder.
        env |= {"DOCKER_CONFIG": str(_DOCKER_CONFIG), "DOCKER_BUILDKIT": "0"}
    return env


@dataclass(frozen=True)
class Measure:
    seconds: float
    peak_mb: float  # of the command's own process: not its children, the engine or the sandboxes
    exit_code: int


class Command:
    def __init__(self, argv: Sequence[object], folder: Path, env: Mapping[str, str]) -> None:
        self._log = folder / "output.log"
        self._started = time.perf_counter()
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                list(map(str, argv)),
                cwd=folder,
                env={**environment(), **env},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def wait(self) -> Measure:
        """Past a quarter of an hour, or on Ctrl-C, it stops the command."""
        # The figure from wait4 would count this process's memory, which a child starts with.
        status, peak_kb = Path(f"/proc/{self.process.pid}/status"), 0
        try:
            while self.process.poll() is None and time.perf_counter() - self._started < _GIVE_UP_S:
                if found := re.search(r"VmHWM:\s*(\d+)", status.read_text()):
                    peak_kb = int(found[1])
                time.sleep(0.01)
        finally:
            self.interrupt()
            self.process.wait()
        return Measure(time.perf_counter() - self._started, peak_kb / 1024, self.process.returncode)

    def interrupt(self) -> None:
        """As Ctrl-C in a terminal does, on which every tool removes its containers."""
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGINT)

    def said(self) -> str:
        return self._log.read_text(errors="replace")[-3000:]
