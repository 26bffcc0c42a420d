"""The durable queue. A run goes from pending to running to completed or failed, each in one transaction."""

from collections import Counter
from sqlite3 import Row

from firegoat_ci.definitions.plan import Lane
from firegoat_ci.records.rollout import Rollout
from firegoat_ci.server import budget
from firegoat_ci.server.database import Database, new_id, stamp
from firegoat_ci.server.jobs import Job
from firegoat_ci.server.refusals import Refusal
from firegoat_ci.server.state import Caller, State
from firegoat_ci.store.results import new_run_id

MOST_PENDING = 1000  # of one organisation


def add(caller: Caller, prompt_id: str, job: Job, lane: Lane, slots: int) -> list[str]:
    """An eval of one lane. Gives its runs' ids."""
    db, eval_id = caller.db, new_run_id() + new_id("")[1:7]
    sealed = caller.state.vault.seal(job.model_dump_json())
    with db.transaction():
        budget.allowance(caller)
        pending = db.value("SELECT count(*) FROM runs WHERE status = 'pending' AND org = ?", caller.org)
        if pending + slots > MOST_PENDING:
            raise Refusal(429, f"At most {MOST_PENDING:,} runs can wait. Try again later, or cancel some.")
        db.insert("evals", id=eval_id, org=caller.org, sealed=sealed, previewed=bool(job.url_map))
        same = {"org": caller.org, "prompt": prompt_id, "eval": eval_id, "status": "pending"}
        same |= {"harness": lane.agent.harness, "model": lane.agent.model, "created_at": stamp()}
        same |= {"spends": _uses_a_model(lane)}
        ids = [new_id("run") for _ in range(slots)]
        for slot, run_id in enumerate(ids):
            db.insert("runs", id=run_id, slot=slot, **same)
    return ids


def _uses_a_model(lane: Lane) -> bool:
    judged = any(check.kind in ("judge", "browser") for check in lane.checks)
    return judged or bool(lane.agent.model or lane.agent.resume or lane.competitor)


def running(db: Database) -> list[Row]:
    return db.all("SELECT * FROM runs WHERE status = 'running'")


def claim(state: State) -> Row | None:
    """The oldest run of the organisation with the fewest running, so that none waits behind another's."""
    db = state.db
    heads = db.all(
        "SELECT * FROM runs WHERE number IN"
        " (SELECT min(number) FROM runs WHERE status = 'pending' GROUP BY org)"
    )
    in_progress = running(db) if heads else []
    busy = Counter(row["org"] for row in in_progress)
    spending = Counter(row["org"] for row in in_progress if row["spends"])
    statement = "UPDATE runs SET status = 'running', started_at = ? WHERE number = ? AND status = 'pending'"
    for head in sorted(heads, key=lambda head: (busy[head["org"]], head["number"])):
        may_start = not head["spends"] or budget.has_room(Caller(state, head["org"]), spending[head["org"]])
        if may_start and db.run(statement, stamp(), head["number"]):
            return head
    return None


def retry(db: Database, run_id: str, *, crashed: bool = False, started: bool = False) -> str:
    """A new run in the same slot. It belongs in one transaction with the end of the old one."""
    old, new = db.all("SELECT * FROM runs WHERE id = ?", run_id)[0], new_id("run")
    db.insert(
        "runs",
        **{column: old[column] for column in ("org", "prompt", "eval", "slot", "harness", "model", "spends")},
        id=new,
        crashes=old["crashes"] + crashed,
        status="running" if started else "pending",
        created_at=stamp(),
        started_at=stamp() if started else None,
    )
    db.run("UPDATE runs SET retried_as = ? WHERE id = ?", new, run_id)
    return new


def fail(db: Database, run_id: str, reason: str) -> None:
    _end(db, run_id, status="failed", failure_reason=reason)


def settle(db: Database, rollout: Rollout, unreached: list[str]) -> None:
    """Takes over a stored rollout, whose id is the run's. Clients know no `cancelled`."""
    _end(
        db,
        rollout.id,
        status="completed" if rollout.status == "completed" else "failed",
        failure_reason=rollout.failure_reason,
        rollout=rollout.model_dump_json(),
        unreached=" ".join(unreached),
        waiting=rollout.status == "completed" and any(check.result == "pending" for check in rollout.checks),
    )


def _end(db: Database, run_id: str, **columns: object) -> None:
    with db.transaction():
        changes = ", ".join(f"{column} = ?" for column in columns)
        statement = f"UPDATE runs SET {changes}, finished_at = coalesce(finished_at, ?) WHERE id = ?"
        db.run(statement, *columns.values(), stamp(), run_id)
        # The job holds secrets, so it goes with the last run that needs it.
        db.run(
            "UPDATE evals SET stale = stale + 1, sealed = CASE WHEN EXISTS (SELECT 1 FROM runs"
            " WHERE eval = evals.id AND finished_at IS NULL) THEN sealed END"
            " WHERE id = (SELECT eval FROM runs WHERE id = ?)",
            run_id,
        )
