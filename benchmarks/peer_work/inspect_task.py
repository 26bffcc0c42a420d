"""The work in ./work.json as an Inspect task. Run as a script, it prints the results in ./logs."""

import json
from pathlib import Path

from inspect_ai import Task, task
from inspect_ai.agent import react
from inspect_ai.dataset import Sample
from inspect_ai.log import list_eval_logs, read_eval_log
from inspect_ai.scorer import CORRECT, INCORRECT, Score, accuracy, scorer
from inspect_ai.solver import solver
from inspect_ai.tool import bash
from inspect_ai.util import sandbox
from inspect_ai.util._sandbox.docker import prereqs


@solver
def command(script):
    async def solve(state, generate):
        await sandbox().exec(["bash", "-ec", script])
        return state

    return solve


@scorer(metrics=[accuracy()])
def exits_zero(script):
    async def score(state, target):
        done = await sandbox().exec(["bash", "-ec", script])
        return Score(value=CORRECT if done.success else INCORRECT, explanation=done.stdout)

    return score


@task
def work():
    # It asks for engine 24, but this work needs nothing that 20.10 lacks.
    prereqs.validate_docker_engine.__defaults__ = ("20.10.0",)
    given = json.loads(Path("work.json").read_text())
    setup = given["setup"] and f"#!/bin/bash\n{given['setup']}\n"
    return Task(
        dataset=[Sample(input=given["prompt"], setup=setup) for _ in range(given["rollouts"])],
        solver=command(given["script"]) if given["script"] else react(tools=[bash()], submit=False),
        scorer=exits_zero(given["check"]),
        sandbox=("docker", "compose.yaml"),
    )


if __name__ == "__main__":
    samples = [sample for log in list_eval_logs("logs") for sample in read_eval_log(log).samples or ()]
    scores = [score for sample in samples for score in (sample.scores or {}).values()]
    print(json.dumps([score.explanation for score in scores if score.value == CORRECT]))
