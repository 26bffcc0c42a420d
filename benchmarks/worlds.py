"""How long a world takes to load and to answer. At 50,000 exchanges: 1 s, and a median of 1 ms."""

import asyncio
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path
from random import Random

from multidict import CIMultiDict

from firegoat_ci.gateway.handler import Request
from firegoat_ci.worlds.capture import prepare
from firegoat_ci.worlds.recording import Captured
from firegoat_ci.worlds.store import save
from firegoat_ci.worlds.world import World

HOST = "api.acme.test"
HEADERS = [("Authorization", "Bearer key-0123456789"), ("Content-Type", "application/json")]
REQUESTS = 5_000


def call(number: int, endpoints: int) -> tuple[str, str, bytes]:
    """Reads by id, searches and writes, spread over this many resources."""
    resource = f"/v1/things{chr(97 + number % endpoints % 26)}{chr(97 + number % endpoints // 26)}"
    if number % 3 == 0:
        return "GET", f"{resource}/{number}", b""
    if number % 3 == 1:
        return "GET", f"{resource}?q=word{number}&limit=20", b""
    body = {"text": f"Message {number}", "customer_id": f"cus_{number}", "channel": "sms"}
    return "POST", resource, json.dumps(body).encode()


def captured(number: int, endpoints: int) -> Captured:
    method, target, body = call(number, endpoints)
    reply = {
        "id": number,
        "name": f"Thing {number}",
        "tags": ["a", "b"],
        "created_at": "2026-01-01T00:00:00Z",
    }
    return Captured(
        method=method,
        url=f"https://{HOST}{target}",
        request_headers=HEADERS,
        request_body=body,
        status=200,
        response_headers=HEADERS[1:],
        response_body=json.dumps(reply).encode(),
    )


async def answer_times(world: World, calls: list[tuple[str, str, bytes]], *, missed: bool) -> list[float]:
    session, times = world.session(), []
    for method, target, body in calls:
        request = Request(method, "https", HOST, 443, target, headers=CIMultiDict(HEADERS), body=body)
        start = time.perf_counter()
        response = await session.handle(request, None)
        times.append((time.perf_counter() - start) * 1000)
        assert response.missed == missed, target
    return times


def measure(size: int, endpoints: int) -> str:
    with tempfile.TemporaryDirectory() as name:
        exchanges = [captured(number, endpoints) for number in range(size)]
        start = time.perf_counter()
        save(Path(name), prepare(exchanges))
        imported = time.perf_counter()
        del exchanges
        loading = time.perf_counter()
        world = World.load(Path(name))
        load_s = time.perf_counter() - loading
        calls = [call(number, endpoints) for number in Random(1).choices(range(size), k=REQUESTS)]
        hits = asyncio.run(answer_times(world, calls, missed=False))
        wrong = [(method, f"{target}&x=1", body) for method, target, body in calls if "?" in target][:100]
        misses = asyncio.run(answer_times(world, wrong, missed=True))
    figures = (
        statistics.median(hits),
        statistics.quantiles(hits, n=100)[-1],
        max(hits),
        statistics.median(misses),
    )
    times = " | ".join(f"{figure:.2f} ms" for figure in figures)
    return f"| {size:,} | {endpoints} | {imported - start:.1f} s | {load_s:.2f} s | {times} |"


if __name__ == "__main__":
    largest = int(sys.argv[1]) if sys.argv[1:] else 50_000
    print(
        "| Exchanges | Resources | Import | Load | Median answer | 99th percentile | Slowest | Median miss |"
    )
    print("|---|---|---|---|---|---|---|---|")
    for size, endpoints in ((largest // 10, 100), (largest, 100), (largest, 1)):
        print(measure(size, endpoints), flush=True)
