"""How quickly polls are answered, with 100,000 runs stored and rollouts in progress."""

import asyncio
import os
import random
import re
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import aiohttp

from firegoat_ci.server.client import Client

FIREGOAT = str(Path(sys.executable).with_name("firegoat-ci"))
KEY = "the-key-of-the-benchmark"
CLIENTS, SECONDS, PAST_EVALS = 50, 6, 20_000
PROMPT = {
    "text": "Do the task.",
    "endGoal": {"run": "true"},
    "harnessModel": {"harness": "command", "run": "seq 20000; sleep 0.5"},
    "defaultChecks": False,
    "checks": {f"check-{number}": {"run": "true"} for number in range(8)},
}


def store_copies(database: Path, run_id: str, total: int) -> None:
    """Copies of a real completed run, named run_0 and so on."""
    columns = "org, prompt, slot, harness, status, created_at, started_at, finished_at, rollout"
    with closing(sqlite3.connect(database, timeout=60)) as db, db:
        db.executemany(
            f"INSERT OR IGNORE INTO runs (id, eval, {columns})"
            f" SELECT ?1, ?1, {columns} FROM runs WHERE id = ?2",
            ((f"run_{number}", run_id) for number in range(total)),
        )


def store_history(folder: Path) -> None:
    first = min(folder.glob("runs/*/*.json"))
    for number in range(PAST_EVALS):
        first.with_stem(f"{first.stem}-{number}").write_bytes(first.read_bytes())


async def poll(url: str, stored: int, pause_s: float, pages: Sequence[str]) -> list[float]:
    times: list[float] = []
    dice, end = random.Random(0), time.monotonic() + SECONDS

    async def client(session: aiohttp.ClientSession) -> None:
        while time.monotonic() < end:
            await asyncio.sleep(dice.uniform(0, 2 * pause_s))
            start = time.perf_counter()
            async with session.get(f"{url}/api/v1/runs/run_{dice.randrange(stored)}") as response:
                await response.read()
            times.append(1000 * (time.perf_counter() - start))

    async def reader(session: aiohttp.ClientSession, page: str) -> None:
        while time.monotonic() < end:
            async with session.get(f"{url}/{page}") as response:
                await response.read()

    async with aiohttp.ClientSession(
        headers={"Authorization": f"Bearer {KEY}"}, raise_for_status=True
    ) as session:
        await asyncio.gather(
            *(client(session) for _ in range(CLIENTS)), *(reader(session, page) for page in pages)
        )
    return times


def measure(url: str, folder: Path) -> None:
    api = Client({"EVALS_API_KEY": KEY}, url)
    prompt = api.post("/prompts", PROMPT)
    first = prompt["runs"][0]["runId"]
    while not api.get(f"/runs/{first}")["finishedAt"]:
        time.sleep(0.1)
    print(f"| Runs stored | Running | {CLIENTS} clients poll | Answers a second | Median | 95th percentile |")
    print("|--:|--:|---|--:|--:|--:|")
    for stored, is_busy, pause_s, pages in (
        (1000, False, 0.1, ()),
        (100_000, False, 0.1, ()),
        (100_000, True, 0.1, ()),
        (100_000, True, 0, ()),
        (100_000, True, 0.1, ("index.html", "api/v1/benchmarks")),
    ):
        store_copies(folder / "server.db", first, stored)
        if pages:
            store_history(folder / "orgs/1/history")
        for _ in range(100 if is_busy else 0):
            api.post(f"/prompts/{prompt['id']}/run", {})
        times = asyncio.run(poll(url, stored, pause_s, pages))
        running = len(api.get("/runs", status="running"))
        pace = f"every {pause_s:g} s" if pause_s else "with no pause"
        pace += f", while two read a history of {PAST_EVALS:,} evals" if pages else ""
        figures = f"{statistics.median(times):.1f} ms | {statistics.quantiles(times, n=20)[-1]:.1f} ms"
        print(f"| {stored:,} | {running} | {pace} | {len(times) / SECONDS:,.0f} | {figures} |")


def main() -> None:
    env = {k: v for k, v in os.environ.items() if not k.startswith(("ANTHROPIC_", "OPENAI_", "CLAUDE"))}
    command = [FIREGOAT, "serve", "--port", "0", "--data", "data", "--sandbox", "bubblewrap"]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(
            command, cwd=folder, env=env | {"EVALS_API_KEY": KEY}, stdout=subprocess.PIPE, text=True
        ) as server,
    ):
        try:
            assert server.stdout
            measure(re.findall(r"http\S+", server.stdout.readline())[0], Path(folder, "data"))
        finally:
            server.terminate()
            server.communicate()


if __name__ == "__main__":
    main()
