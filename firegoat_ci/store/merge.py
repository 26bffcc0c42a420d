"""Joins the shards of a run. Their rollouts' files are the truth; no shard's own verdict is used."""

from collections.abc import Sequence
from pathlib import Path

from firegoat_ci.errors import FiregoatError, UsageError
from firegoat_ci.gates.tally import LOST_SHARDS, tally
from firegoat_ci.records.base import now
from firegoat_ci.records.run import Run
from firegoat_ci.store.results import RunFolder, new_run_id
from firegoat_ci.text import one_line


def merge(folders: Sequence[Path], out: Path) -> tuple[Run, RunFolder]:
    """Takes every shard at or below the folders, and saves the whole as a new run under `out`."""
    shards = _shards_under(folders)
    _refuse_strangers(shards)
    found = [(rollout, folder) for _, folder in shards for rollout in folder.rollouts()]
    run = tally(_whole([shard for shard, _ in shards]), [rollout for rollout, _ in found])
    sources = {id(rollout): folder for rollout, folder in found}
    merged = RunFolder(out / run.id)
    try:
        for lane in run.lanes:
            for rollout in lane.rollouts:
                merged.copy_from(sources[id(rollout)], rollout.id)
        merged.save(run)
    except OSError as error:
        raise FiregoatError(f"Cannot write the merged run to {merged.path}: {error}") from error
    return run, merged


def _shards_under(folders: Sequence[Path]) -> list[tuple[Run, RunFolder]]:
    places = [path.parent if path.name == "run.json" else path for path in folders]
    runs = [(folder.load(), folder) for place in places for folder in RunFolder.all_under(place)]
    if not runs:
        raise FiregoatError(
            f"There are no results under {', '.join(map(str, folders))}. "
            "Name the folders that the shards wrote."
        )
    # An earlier merge's own result may lie beside its shards.
    return sorted([pair for pair in runs if pair[0].shard] or runs, key=lambda pair: pair[0].started_at)


def _refuse_strangers(shards: list[tuple[Run, RunFolder]]) -> None:
    first, first_folder = shards[0]
    for shard, folder in shards:
        if shard.regraded_from:
            raise UsageError(
                f"{folder.path} is a regrade. Merge the original shards, then regrade the whole."
            )
        differences = {
            "other definitions, variables or previews": shard.digest != first.digest,
            "another commit": shard.source.commit != first.source.commit,
            "another number of shards": _position(shard)[1] != _position(first)[1],
        }
        for what, differs in differences.items():
            if differs:
                raise UsageError(
                    f"{folder.path} was run with {what} than {first_folder.path}. "
                    "Merge the shards of one run only."
                )


def _position(shard: Run) -> tuple[int, int]:
    return shard.shard or (1, 1)


def _whole(shards: list[Run]) -> Run:
    total = _position(shards[0])[1]
    latest = {_position(shard)[0]: shard for shard in shards}
    notes = [note for shard in shards for note in shard.notes]
    if len({shard.id for shard in shards}) > len(latest):
        notes.append("A shard ran more than once. In each slot, the first result counts.")
    tasks = {(lane.id, lane.task) for shard in shards for lane in shard.lanes if lane.competitor}
    if len(tasks) > len(dict(tasks)):
        notes.append(
            "The shards worded a competitor's task differently, and one wording is shown. "
            "Give the competitor a `prompt` to keep it the same."
        )
    gaps = [
        f"Shard {number} of {total}: {shard.interrupted or 'It did not finish.'}"
        for number, shard in sorted(latest.items())
        if shard.interrupted or not shard.finished_at
    ]
    if lost := [str(number) for number in range(1, total + 1) if number not in latest]:
        gaps.insert(0, f"{LOST_SHARDS}{'s' * (len(lost) > 1)} {', '.join(lost)} of {total}.")
    budgets = [shard.budget_usd for shard in latest.values()]
    return shards[0].model_copy(
        update={
            "id": new_run_id(),
            "shard": None,
            "finished_at": now(),
            "early_stop": any(shard.early_stop for shard in shards),
            "budget_usd": None if None in budgets else sum(filter(None, budgets)) * total / len(budgets),
            "interrupted": one_line(" ".join(gaps), 500) or None,
            "notes": list(dict.fromkeys(notes)),
            "baselines": {},
        }
    )
