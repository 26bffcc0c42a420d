"""Why a container ended. It removes itself, so only the engine's events can say."""

import contextlib
import math
from datetime import datetime

import docker

from firegoat_ci.sandbox.sweep import ENGINE_ERRORS


def outside_cause(api: docker.APIClient, container: str) -> str | None:
    """Null if it died of what ran in it. Blocks."""
    with contextlib.suppress(*ENGINE_ERRORS):
        api.wait(container, timeout=10, condition="removed")
    # By the engine's own clock, since it answers only once that time has come.
    now = math.ceil(datetime.fromisoformat(api.info()["SystemTime"]).timestamp())
    told = api.events(since=1, until=now, filters={"container": container}, decode=True)
    events = {event["Action"]: event["Actor"]["Attributes"] for event in told}
    if "kill" in events:
        return "The Docker engine was told to stop the sandbox."
    # The supervisor exits 0 only when its stdin closes, and an engine that restarts forgets its events.
    if events.get("die", {}).get("exitCode", "0") == "0":
        return "The connection to the sandbox was lost, or the Docker engine restarted."
    return None
