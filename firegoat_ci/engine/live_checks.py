"""The checks that need the rollout's sandbox or world, and so cannot be decided from its record."""

from firegoat_ci.definitions.plan import BrowserCheck, RunCheck, WorldCheck
from firegoat_ci.engine.attempt import Attempt
from firegoat_ci.engine.setup import LaneSetup
from firegoat_ci.judge.evidence import result_of
from firegoat_ci.judge.run_check import run_check
from firegoat_ci.records.rollout import CheckResult
from firegoat_ci.sandbox.protocol import SandboxDied
from firegoat_ci.sandbox.supervised import SupervisedSandbox


async def live_checks(
    attempt: Attempt, sandbox: SupervisedSandbox, setup: LaneSetup
) -> dict[str, CheckResult]:
    checks = attempt.lane.checks
    # The world comes first, before another check can change it.
    results = [attempt.world.check(c) for c in checks if isinstance(c, WorldCheck) and attempt.world]
    for check in checks:
        if isinstance(check, RunCheck) and check.env is not None:
            results.append(await _in_fresh_sandbox(attempt, check, sandbox, setup))
        elif isinstance(check, RunCheck):
            results.append(await run_check(check, sandbox, attempt.env, attempt.trace))
        elif isinstance(check, BrowserCheck):
            from firegoat_ci.judge.browser import browser_check

            results.append(await browser_check(check, sandbox, attempt.artifacts, attempt.judge))
    await attempt.rule_out_engine(sandbox)
    return {result.slug: result for result in results}


async def _in_fresh_sandbox(
    attempt: Attempt, check: RunCheck, sandbox: SupervisedSandbox, setup: LaneSetup
) -> CheckResult:
    """Its own secrets go where nothing that the agent left running can read them."""
    apart = check.apart
    fresh = await (attempt.start_sandbox(apart=apart) if apart else setup.another(attempt))
    try:
        await (sandbox.carry_to(fresh, apart.carried) if apart else sandbox.copy_workspace_to(fresh))
    except (OSError, SandboxDied) as error:
        result = result_of(check, "fail", f"The workspace could not be copied as the agent left it.\n{error}")
    else:
        env = ({} if apart else attempt.env) | attempt.resources.plan.values(check.env or {})
        result = await run_check(check, fresh, env, attempt.trace)
    await attempt.rule_out_engine(fresh)
    await fresh.close()
    return result
