"""What an organisation may spend. A run in progress counts as its whole budget, until it ends."""

from firegoat_ci.records.base import now
from firegoat_ci.server.refusals import Refusal
from firegoat_ci.server.state import Caller


def spent_today(caller: Caller) -> float:
    row = caller.db.one("SELECT usd FROM spending WHERE org = ? AND day = ?", caller.org, str(now().date()))
    return float(row["usd"]) if row else 0.0


def allowance(caller: Caller) -> float | None:
    """What one more run may spend. Refuses if the day's budget is gone."""
    settings = caller.state.settings
    if settings.daily_budget is None:
        return settings.run_budget
    left = settings.daily_budget - spent_today(caller)
    if left <= 0:
        raise Refusal(
            429,
            f"Today's budget of ${settings.daily_budget:g} is spent. It starts anew at midnight UTC, "
            "and the server's operator can raise it with `--daily-budget`.",
        )
    return left if settings.run_budget is None else min(left, settings.run_budget)


def has_room(caller: Caller, spending: int) -> bool:
    """For one more run that uses a model, beside so many. Near the limit they go one by one."""
    daily, each = caller.state.settings.daily_budget, caller.state.settings.run_budget
    if daily is None or each is None or not spending:
        return True
    return spent_today(caller) + (spending + 1) * each <= daily


def charge(caller: Caller, usd: float) -> None:
    caller.db.run(
        "INSERT INTO spending VALUES (?, ?, ?) ON CONFLICT (org, day) DO UPDATE SET usd = usd + excluded.usd",
        caller.org,
        str(now().date()),
        usd,
    )
