"""Reads what `world import` is given: HAR files and past runs."""

import re
from collections import Counter
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import urlsplit

from firegoat_ci.errors import UsageError
from firegoat_ci.store.results import RunFolder
from firegoat_ci.worlds.capture import Batch
from firegoat_ci.worlds.har import read_har
from firegoat_ci.worlds.recorder import from_log
from firegoat_ci.worlds.recording import Captured, host_of, origin, split_url


def read_source(name: str, out: Path, skipped: Counter[str]) -> list[Captured]:
    path = Path(name)
    if path.suffix.lower() == ".har" or (path.is_file() and path.name != "run.json"):
        return read_har(path, skipped)
    run = RunFolder.find(name, out)
    return [
        exchange
        for rollout in sorted(run.rollouts(), key=lambda rollout: rollout.started_at)
        for exchange in from_log(run.artifacts(rollout.id).network, skipped)
    ]


def keep_hosts(batch: Batch, hosts: Sequence[str], skipped: Counter[str]) -> Batch:
    kept = [
        recording
        for recording in batch.recordings
        if not hosts or any(fnmatchcase(host_of(recording["request"]["url"]), host.lower()) for host in hosts)
    ]
    skipped["another host"] += len(batch.recordings) - len(kept)
    return Batch(kept, batch.files)


def move(exchanges: Sequence[Captured], moves: Sequence[str]) -> None:
    """Puts what was recorded at one address, such as localhost:9090, under the name that agents will use."""
    for old, _, new in (pair.partition("=") for pair in moves):
        source, target = _origin(old), _origin(new)
        address = re.compile(
            (re.escape(source) if "://" in old else "https?://" + re.escape(source.partition("://")[2]))
            + r"(?![\w:-]|\.\w)"
        )
        if not any(address.fullmatch(split_url(exchange.url)[0]) for exchange in exchanges):
            raise UsageError(f"--move: nothing was recorded at {old}.")
        for exchange in exchanges:
            exchange.url = address.sub(target, exchange.url)
            exchange.response_headers = [
                (name, address.sub(target, v)) for name, v in exchange.response_headers
            ]
            if exchange.response_body:  # links must lead to the new name too
                exchange.response_body = re.sub(
                    address.pattern.encode(), target.encode(), exchange.response_body
                )


def _origin(text: str) -> str:
    try:
        parts = urlsplit(text if "://" in text else f"https://{text}")
        if (
            parts.scheme in ("http", "https")
            and re.fullmatch(r"[\w.-]+", parts.hostname or "")
            and not parts.path[1:]
        ):
            return origin(parts.scheme, parts.hostname or "", parts.port)
    except ValueError:
        pass
    raise UsageError(f"--move: '{text}' is not an address. Write it as localhost:9090=https://api.acme.com.")
