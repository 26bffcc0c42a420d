"""Harbor tasks through `suite run`, in real containers."""

import json

import pytest
from harbor.tasks import PREBUILT, SOLVABLE, rewarding, write_task
from projects import lanes, rollouts
from sandboxes import require
from standins.anthropic import ModelServer, bash, last_said, steps
from support import firegoat


@pytest.fixture
def suite(tmp_path):
    require("docker")

    def run(*args, exit_code, env=None):
        done = firegoat("suite", "run", "tasks", "--json", *args, cwd=tmp_path, env=env)
        assert done.returncode == exit_code, done.stderr + done.stdout
        return json.loads(done.stdout) if done.stdout else done.stderr

    return run


def test_the_reference_passes_and_doing_nothing_fails(suite, tmp_path):
    for name, task in SOLVABLE.items():
        write_task(tmp_path / "tasks" / name, **task)
    run = suite("--harness", "reference", exit_code=0)
    assert {id: lane["passed"] for id, lane in lanes(run).items()} == dict.fromkeys(SOLVABLE, 1)
    run = suite("--harness", "nothing", "*built", exit_code=1)
    assert {id: lane["verdict"] for id, lane in lanes(run).items()} == {
        "built": "failed",
        "prebuilt": "failed",
    }


def test_only_a_full_reward_from_the_tests_passes(suite, tmp_path):
    def writes(text, name="txt"):
        return f"printf '{text}' > /logs/verifier/reward.{name}\n"

    full, malformed = writes("1") + writes('{"reward": 1}', "json"), "not an object of numbers"
    # A task's parts, and the reason why it fails.
    cases = {
        "spaced": ({"test": writes(r" 1.0e0\r\n") + "exit 3"}, None),
        "named": ({"test": writes(r'{"a \\"b": 0,\n "reward": 1}', "json")}, None),
        "all-full": ({"test": writes('{"a": 1.0, "b": true}', "json")}, None),
        "partial": ({"test": writes("0.999")}, "reward is 0.999"),
        "negative": ({"test": writes("\\x2d1")}, "reward is -1"),
        "overflow": ({"test": writes("1e309")}, "reward is 1e309"),
        "two-numbers": ({"test": writes(r"1\n0\n")}, "one number"),
        "with-nul": ({"test": writes(r"1\0")}, "one number"),
        "empty": ({"test": writes("")}, "one number"),
        "one-short": ({"test": writes('{"a": 1, "b": 0.5}', "json")}, "b is 0.5"),
        "no-keys": ({"test": writes("{}", "json")}, malformed),
        "quoted": ({"test": writes('{"reward": "1"}', "json")}, malformed),
        "cut": ({"test": writes('{"reward": 1', "json")}, malformed),
        "disagree": ({"test": full + writes("0")}, "reward is 0"),
        "planted": ({"solve": full, "test": "true"}, "neither"),
        "linked": (
            {"solve": f"mv /logs/verifier /v; ln -s /v /logs/verifier; {full}", "test": ":"},
            "neither",
        ),
        "own-tests": (
            {"solve": "mkdir /tests; touch /tests/ok", "test": rewarding("[ -e /tests/ok ]")},
            "is 0",
        ),
        "slow-tests": (
            {"toml": f"[verifier]\ntimeout_sec = 0.5\n{PREBUILT}", "test": f"{full}sleep 60"},
            "timed out",
        ),
    }
    for name, (task, _) in cases.items():
        write_task(tmp_path / "tasks" / name, **task)
    run = suite("--harness", "reference", exit_code=1)
    for name, (_, reason) in cases.items():
        (rollout,) = rollouts(run, name)
        assert rollout["outcome"] == ("goal_not_met" if reason else "succeeded"), name
        assert (reason or "") in rollout["checks"][0]["reason"], name


def test_a_model_gets_the_instruction_and_no_sight_of_tests_or_solution(suite, tmp_path):
    instruction = "\ufeff<!-- a canary -->\r\n# CANARY too\r\n\r\nWrite {{name}} in /out.\r\n"
    toml = f'{PREBUILT}allow_internet = false\n[environment.env]\nTOKEN = "${{ACME_TOKEN}}"\n'
    test = rewarding("test $(cat /out) = tok-0123456789")
    write_task(tmp_path / "tasks", toml=toml, test=test, files={"instruction.md": instruction})
    look = "echo $TOKEN | tee /out; ls -d /tests /solution /harbor-* /.firegoat/agent 2>/dev/null; true"
    with ModelServer(steps(bash(look), "Done.")) as server:
        env = {**server.env, "ACME_TOKEN": "tok-0123456789"}
        assert "--pass-env ACME_TOKEN" in suite(exit_code=2, env=env)
        suite("--pass-env", "ACME_TOKEN", exit_code=0, env=env)
    assert last_said(server.requests[0]) == "Write {{name}} in /out."
    assert last_said(server.requests[1]).strip() == "[secret:ACME_TOKEN]"


def test_an_image_that_cannot_start_as_under_harbor_is_never_graded(suite, tmp_path):
    write_task(
        tmp_path / "tasks/user", toml="", files={"environment/Dockerfile": "FROM scratch\nUSER nobody"}
    )
    write_task(tmp_path / "tasks/x-ends", toml="", dockerfile='ENTRYPOINT ["false"]')
    write_task(tmp_path / "tasks/x-sick", toml=PREBUILT + 'healthcheck = {command = "false", retries = 1}')
    assert "its image's USER, nobody" in suite("--harness", "reference", "user", exit_code=2)
    run = suite("--harness", "reference", "x-*", exit_code=3)
    assert "ENTRYPOINT ended" in rollouts(run, "x-ends")[-1]["failure_reason"]
    assert "health check never passed" in rollouts(run, "x-sick")[-1]["failure_reason"]
