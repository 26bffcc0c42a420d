"""What Harbor's container does as it starts, as a lane's `setup`: its entry point, then its health check."""

import asyncio
import math
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from firegoat_ci.definitions.plan import Dockerfile
from firegoat_ci.errors import FiregoatError
from firegoat_ci.sandbox.choose import open_backend
from firegoat_ci.store.results import new_run_id
from firegoat_ci.suites.harbor_toml import Healthcheck

_FOLDERS = """\
mkdir -p /logs/agent /logs/verifier /logs/artifacts /.harbor
chmod 777 /logs/agent /logs/verifier /logs/artifacts
if [ -d /tests ]; then cp -a /tests /.harbor/tests; fi
"""
# Most entry points end by running their arguments. One that never does gets five seconds' start.
_ENTRY_POINT = """\
({entry_point} sh -c ': > /.harbor/started; exec sleep infinity' || :; : > /.harbor/ended) \\
  < /dev/null > /.harbor/entrypoint.log 2>&1 &
for _ in {{1..50}}; do
  if [ -e /.harbor/started ]; then break; fi
  if [ -e /.harbor/ended ]; then cat /.harbor/entrypoint.log; echo "Error: the ENTRYPOINT ended."; exit 1; fi
  sleep 0.1
done
"""
_HEALTHCHECK = """\
failures=0 grace=$((SECONDS + {grace}))
until early=$((SECONDS < grace)); timeout {check.timeout_sec} bash -c {command}; do
  if ((early)); then sleep {check.start_interval_sec}; continue; fi
  if ((++failures >= {check.retries})); then echo "Error: the health check never passed."; exit 1; fi
  sleep {check.interval_sec}
done
"""


@dataclass(frozen=True)
class ImageFacts:
    user: str = ""
    entry_point: tuple[str, ...] = ()
    healthcheck: Healthcheck | None = None


def look_at(image: str | Dockerfile, timeout_s: float) -> ImageFacts:
    """Pulls or builds it, since a base image can set these too. The engine then finds it ready."""
    import docker

    async def obtain() -> str:
        backend = await open_backend("docker", new_run_id())
        try:
            async with asyncio.timeout(timeout_s):
                return str(await backend.image(image))
        except TimeoutError:
            raise FiregoatError(f"Its image took over {timeout_s:g} s (`build_timeout_sec`).") from None
        finally:
            await backend.close()

    image_id = asyncio.run(obtain())
    config = docker.from_env().images.get(image_id).attrs.get("Config") or {}
    return ImageFacts(
        user=config.get("User") or "",
        entry_point=tuple(config.get("Entrypoint") or ()),
        healthcheck=_own_healthcheck(config.get("Healthcheck") or {}),
    )


def _own_healthcheck(given: Mapping[str, Any]) -> Healthcheck | None:
    """Docker gives nanoseconds, and 0 for its defaults."""
    kind, *command = given.get("Test") or ["NONE"]
    if kind == "NONE":
        return None
    return Healthcheck(
        command=command[0] if kind == "CMD-SHELL" else shlex.join(command),
        interval_sec=given.get("Interval", 0) / 1e9 or 30,
        timeout_sec=given.get("Timeout", 0) / 1e9 or 30,
        start_period_sec=given.get("StartPeriod", 0) / 1e9,
        retries=given.get("Retries") or 3,
    )


def start_script(image: ImageFacts, healthcheck: Healthcheck | None, env: Mapping[str, str]) -> str:
    steps = [_ENTRY_POINT.format(entry_point=shlex.join(image.entry_point))] if image.entry_point else []
    steps += [
        _HEALTHCHECK.format(
            check=check, command=shlex.quote(check.command), grace=math.ceil(check.start_period_sec)
        )
        for check in (image.healthcheck, healthcheck)
        if check
    ]
    return "".join([_FOLDERS, exports(env) if steps else "", *steps])


def exports(env: Mapping[str, str]) -> str:
    return "".join(f"export {name}={shlex.quote(value)}\n" for name, value in env.items())
