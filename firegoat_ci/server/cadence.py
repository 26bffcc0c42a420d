"""Requests the evals that are due. A prompt runs once in each period of the calendar, as with `run --due`."""

import logging
from datetime import datetime

from firegoat_ci.server import catalog, runs
from firegoat_ci.server.inputs import EvalRequest
from firegoat_ci.server.refusals import Refusal
from firegoat_ci.server.state import Caller
from firegoat_ci.store.cadence import next_due


def request_due(caller: Caller, at: datetime) -> None:
    db = caller.db
    rows = db.all("SELECT prompt, at FROM schedule WHERE org = ?", caller.org)
    last = {row["prompt"]: datetime.fromisoformat(row["at"]) for row in rows}
    for prompt in (entry.view for entry in catalog.entries(caller)):
        # The period in which a prompt is first seen counts as done, so starting a server spends nothing.
        day = next_due(prompt.frequency, last[prompt.id]) if prompt.id in last else None
        due = bool(day and day <= at.date() and prompt.status == "active")
        if not due and prompt.id in last:
            continue
        with db.transaction():
            try:
                if due:
                    runs.request_eval(caller, prompt.id, EvalRequest())
            except Refusal as refusal:
                if refusal.status == 429:
                    continue  # it stays due until there is room
                logging.getLogger(__name__).warning("%s is due, but cannot run: %s", prompt.id, refusal)
            db.run("REPLACE INTO schedule VALUES (?, ?, ?)", caller.org, prompt.id, at.isoformat())
