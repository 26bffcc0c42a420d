"""The agent's turn: the task, the simulated user's answers, and the clock."""

import asyncio
import time
from dataclasses import replace
from typing import Any

from firegoat_ci.agents.protocol import Agent, Assignment, ModelAccess, Stop
from firegoat_ci.agents.registry import harness
from firegoat_ci.engine.attempt import Attempt
from firegoat_ci.errors import CostCapReached
from firegoat_ci.records.rollout import Ending, Metrics
from firegoat_ci.sandbox.protocol import SandboxDied
from firegoat_ci.sandbox.supervised import SupervisedSandbox

MAX_INTERRUPTIONS = 10


async def work(attempt: Attempt, sandbox: SupervisedSandbox) -> Ending:
    """Raises only what is not the agent's doing."""
    lane, metrics = attempt.lane, attempt.rollout.metrics
    agent = harness(lane.agent.harness).start(_assignment(attempt, sandbox))
    metrics.time_s, metrics.interruptions = 0, 0
    attempt.session.phase = "agent"
    try:
        return await _converse(attempt, agent, metrics)
    except CostCapReached:
        return "max_cost"
    except SandboxDied:
        await attempt.rule_out_engine(sandbox)
        return "sandbox_wrecked"
    finally:
        if attempt.proxy:
            attempt.proxy.revoke()
        await agent.close()
        attempt.session.phase = "check"
        metrics.errors = sum(call.is_error for _, call in attempt.trace.agent_calls())
        # A script with no model of ours may still be paying for one of its own.
        metrics.cost_usd = attempt.agent_meter.usage.cost_usd if lane.agent.model else None


async def _converse(attempt: Attempt, agent: Agent, metrics: Metrics) -> Ending:
    lane, message = attempt.lane, attempt.lane.task
    for answers in range(MAX_INTERRUPTIONS + 1):
        metrics.interruptions = answers
        attempt.trace.add("user", message)
        stop = await _timed(attempt, agent, message, metrics)
        if stop.ending != "finished" or not agent.can_resume:
            return stop.ending
        from firegoat_ci.agents.user import SimulatedUser

        judge = attempt.judge
        user = SimulatedUser(judge.models, judge.model, judge.meter, lane.persona)
        answer = await user.reply(judge.redactor.text(lane.task), judge.redactor.text(stop.said))
        if answer is None:
            return "finished"
        message = answer
    return "max_turns"


async def _timed(attempt: Attempt, agent: Agent, message: str, metrics: Metrics) -> Stop:
    """Time spent waiting on the model's API is not the agent's, so an outage cannot time it out."""
    meter, proxy = attempt.agent_meter, attempt.proxy
    origin = time.monotonic() - meter.waited_s - (metrics.time_s or 0)

    def used_s() -> float:
        return time.monotonic() - meter.waited_s - origin

    telling = asyncio.create_task(agent.tell(message))
    watched: list[asyncio.Future[Any]] = [telling, proxy.stopped] if proxy else [telling]
    try:
        while not any(each.done() for each in watched) and (left := attempt.lane.timeout_s - used_s()) > 0:
            await asyncio.wait(watched, timeout=max(left, 0.05), return_when=asyncio.FIRST_COMPLETED)
    finally:
        metrics.time_s = round(max(used_s(), 0), 3)
        finished = telling.done()
        telling.cancel()
        await asyncio.gather(telling, return_exceptions=True)
    # Only the proxy is believed about the model's API: the agent could say anything.
    if proxy and proxy.stopped.done():
        raise proxy.stopped.result()
    if proxy and finished:
        proxy.require_no_outage()
    return telling.result() if finished else Stop("timeout")


def _assignment(attempt: Attempt, sandbox: SupervisedSandbox) -> Assignment:
    lane, proxy = attempt.lane, attempt.proxy
    servers = {**(attempt.world.mcp_servers if attempt.world else {}), **lane.agent.mcp_servers}
    return Assignment(
        spec=replace(lane.agent, mcp_servers=servers),
        sandbox=sandbox,
        env=attempt.env,
        trace=attempt.trace,
        max_turns=lane.max_turns,
        redactor=attempt.redactor,
        models=attempt.resources.models,
        meter=attempt.agent_meter,
        access=ModelAccess(proxy.url, proxy.token) if proxy else None,
        shared=attempt.resources.shared[lane.id],
    )
