"""Reports and history at scale: python benchmarks/history.py [ROLLOUTS_IN_HISTORY]"""

import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

import samples

from firegoat_ci.report.dashboard.site import Site
from firegoat_ci.report.files import write_reports
from firegoat_ci.store.history import History

LANES, SLOTS = 10, 5
DICE = random.Random(0)
WORDS = ["".join(DICE.choices("abcdefghiklmnoprstu", k=7)) for _ in range(2000)]

# In a process of its own, with what the engine has loaded by then.
FINISH = """
import sys, time, pathlib, click
from firegoat_ci.store.results import RunFolder
import firegoat_ci.gates.tally
folder = RunFolder(pathlib.Path(sys.argv[1]))
run = folder.load()
folder.artifacts(run.lanes[0].rollouts[0].id)
start = time.perf_counter()
from firegoat_ci.cli.finish import finish
try:
    finish(run, folder, False)
finally:
    print(time.perf_counter() - start)
"""

LOAD_TIMES = """() => new Promise((resolve) => new PerformanceObserver((paints) => resolve([
  paints.getEntries().at(-1).startTime, performance.getEntriesByType("navigation")[0].loadEventStart,
])).observe({type: "largest-contentful-paint", buffered: true}))"""

Row = tuple[str, float, str]


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def reports(out: Path) -> Iterator[Row]:
    small = samples.saved(samples.run(samples.lane("a", "PPPF" * 5)), out)
    command = [sys.executable, "-c", FINISH, str(small.path)]
    times = [float(subprocess.run(command, capture_output=True).stdout.split()[-1]) for _ in range(5)]
    yield "Summary and reports of 20 rollouts, imports included (best of 5)", min(times), "0.1 s"

    run = samples.run(*(samples.lane(f"p{i}", "PPPPF" * 10) for i in range(10)), day=1)
    folder = samples.saved(run, out, lambda r: samples.artifacts(r, " ".join(DICE.choices(WORDS, k=6000))))
    yield "Write the reports of 500 rollouts with 50 kB traces", timed(lambda: write_reports(run, folder)), ""
    if chromium := shutil.which("chromium"):
        path, empty = folder.path / "report.html", out / "empty.html"
        empty.write_text("<!doctype html><h1>Empty</h1>")
        loads = [(first_load(chromium, path), first_load(chromium, empty)) for _ in range(3)]
        size = f"{path.stat().st_size / 1e6:.0f} MB"
        painted, loaded, busy = map(median, zip(*(report for report, _ in loads), strict=True))
        yield f"That report ({size}) in a new Chromium, until the verdict shows (median of 3)", painted, "1 s"
        yield "The same, until every trace is loaded", loaded, "1 s"
        yield "The processor time that the page took", busy, ""
        yield "A page of one word in a new Chromium", median(times[0] for _, times in loads), ""


def first_load(chromium: str, path: Path) -> list[float]:
    """Seconds until the page is painted, until the whole file is read, and of its own thread's work."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        tools = page.context.new_cdp_session(page)
        tools.send("Performance.enable", {"timeDomain": "threadTicks"})
        page.goto(path.as_uri())
        times = [milliseconds / 1000 for milliseconds in page.evaluate(LOAD_TIMES)]
        metrics = {each["name"]: each["value"] for each in tools.send("Performance.getMetrics")["metrics"]}
        return [*times, metrics["TaskDuration"]]


def history(folder: Path, rollouts: int) -> Iterator[Row]:
    """Every run is recent, and every failure has advice: 500 ideas, each worded in many ways."""
    past, runs = History(folder), rollouts // (LANES * SLOTS)
    ideas = [DICE.sample(WORDS, 7) for _ in range(500)]
    for number in range(runs):
        lanes = []
        for index in range(LANES):
            title = " ".join([*DICE.sample(DICE.choice(ideas), 6), DICE.choice(WORDS)])
            advice = [(title, " ".join(DICE.choices(WORDS, k=25)))]
            lanes.append(samples.lane(f"p{index}", "PPPFF", rollouts={"advice": advice}))
        past.record(samples.run(*lanes, day=80 * number / runs), default_branch="main")
    usual = samples.run(*(samples.lane(f"p{i}") for i in range(LANES)), day=81)
    new = samples.run(samples.lane("p0", fingerprint="new"), samples.lane("unseen"), day=81)
    yield (
        f"Baselines of {LANES} lanes among {rollouts:,} rollouts",
        timed(lambda: past.baselines(usual)),
        "0.5 s",
    )
    yield "The same where none exists, so all are searched", timed(lambda: past.baselines(new)), "0.5 s"
    yield "Record a run", timed(lambda: past.record(usual)), ""
    yield "Build the dashboard", timed(lambda: Site(past).export(folder / "site")), "10 s"


def main() -> None:
    rollouts = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
    print("| Measure | Time | Target |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        for rows in (reports(Path(scratch, "out")), history(Path(scratch, "history"), rollouts)):
            for name, seconds, target in rows:
                print(f"| {name} | {seconds:.3f} s | {target} |", flush=True)


if __name__ == "__main__":
    main()
