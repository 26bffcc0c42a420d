import pytest
from standins.anthropic import ModelServer

from firegoat_ci.definitions.plan import DEFAULT_MODEL
from firegoat_ci.judge.grading import Judge
from firegoat_ci.models.budget import Budget
from firegoat_ci.models.client import Models
from firegoat_ci.redaction import Redactor


@pytest.fixture
async def judge_playing():
    """Gives a judge, on the real SDK, whose model plays the script, and that model's server."""
    with ModelServer(None) as server:
        models = Models(server.env)

        def make(script, secrets=(), budget=None):
            server.script = script
            server.requests.clear()
            return Judge(models, DEFAULT_MODEL, Budget(budget).meter(), Redactor(dict(secrets))), server

        yield make
        await models.close()
    assert server.rejected == []
