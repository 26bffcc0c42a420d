"""The kinds of task, by theme. A function's name is its id, and `reference/solve.py` has one of that name."""

from firegoat_ci.suites.scenario import Task
from firegoat_ci.suites.tasks import authentication, cleanup, idempotency, migration, paging, retries

THEMES: dict[str, tuple[Task, ...]] = {
    "authentication": authentication.TASKS,
    "paging": paging.TASKS,
    "retries": retries.TASKS,
    "idempotency": idempotency.TASKS,
    "migration": migration.TASKS,
    "cleanup": cleanup.TASKS,
}
