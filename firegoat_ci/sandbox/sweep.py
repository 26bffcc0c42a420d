"""Removes what dead runs left in a Docker engine, and nothing of a live run's.

A running sandbox ends by itself when its run does, so this is for containers that never started, and
for snapshots.
"""

import contextlib
import os
import time
from pathlib import Path
from typing import Any

import docker
from docker.errors import DockerException
from requests import RequestException

RUN_LABEL = "firegoat-ci.run"
_OWNER_LABEL = "firegoat-ci.owner"
# A run on another machine, or in another container, can be taken for dead only by its age.
_LONGEST_RUN_S = 24 * 3600

ENGINE_ERRORS = (DockerException, RequestException, OSError)


def labels_for(run_id: str) -> dict[str, str]:
    return {RUN_LABEL: run_id, _OWNER_LABEL: f"{_place()} {os.getpid()} {_start_time(os.getpid())}"}


def sweep(run_id: str | None = None, api: docker.APIClient | None = None) -> None:
    """With an id, removes all of that run's, dead or not. Does nothing where there is no engine."""
    filters = {"label": f"{RUN_LABEL}={run_id}" if run_id else RUN_LABEL}
    with contextlib.suppress(*ENGINE_ERRORS):
        api = api or docker.from_env().api
        for container in api.containers(all=True, filters=filters):
            if run_id or _abandoned(container):
                remove_container(api, container["Id"])
        for image in api.images(filters=filters):
            if run_id or _abandoned(image):
                with contextlib.suppress(*ENGINE_ERRORS):
                    api.remove_image(image["Id"], noprune=True)


def remove_container(api: docker.APIClient, container: str) -> None:
    try:
        api.remove_container(container, force=True, v=True)
    except ENGINE_ERRORS:
        # The engine is removing it already, or has done so.
        with contextlib.suppress(*ENGINE_ERRORS):
            api.wait(container, timeout=10, condition="removed")


def _abandoned(thing: Any) -> bool:
    place, _, process = thing["Labels"].get(_OWNER_LABEL, "").partition(" ")
    pid, _, started = process.partition(" ")
    if place and place == _place() and pid.isdigit():
        return bool(_start_time(int(pid)) != started)
    return bool(time.time() - thing["Created"] > _LONGEST_RUN_S)


def _place() -> str:
    """Equal for processes that can see each other. Empty where /proc cannot tell."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot}/{os.readlink('/proc/self/ns/pid')}/{os.getuid()}"
    except OSError:
        return ""


def _start_time(pid: int) -> str:
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return ""
    return "" if fields[0] == "Z" else fields[19]
