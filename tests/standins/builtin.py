"""Runs the builtin agent in a real sandbox, against a scripted model."""

from contextlib import asynccontextmanager

from standins.anthropic import ModelServer

from firegoat_ci.agents.protocol import Assignment
from firegoat_ci.agents.registry import harness
from firegoat_ci.definitions.plan import AgentSpec
from firegoat_ci.models.budget import Budget
from firegoat_ci.models.client import Models
from firegoat_ci.records.trace import Trace
from firegoat_ci.redaction import Redactor


@asynccontextmanager
async def builtin_agent(sandbox, script, *, secrets=None, max_turns=None, cap_usd=None, **spec):
    """Gives the agent, its `Assignment` and the model's server."""
    with ModelServer(script) as server:
        job = Assignment(
            spec=AgentSpec(**spec),
            sandbox=sandbox,
            env=secrets or {},
            trace=Trace(harness="builtin"),
            max_turns=max_turns,
            redactor=Redactor(secrets or {}),
            models=Models(server.env),
            meter=Budget(None).meter(cap_usd),
            access=None,
        )
        await harness("builtin").prepare(job.spec)
        agent = harness("builtin").start(job)
        try:
            yield agent, job, server
        finally:
            await agent.close()
            await job.models.close()
    assert not server.rejected


def results(job):
    return [(call.output.strip(), call.is_error) for _, call in job.trace.agent_calls()]
