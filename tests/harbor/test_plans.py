"""What a Harbor task's files mean, and which are refused. No container is needed."""

import pytest
from harbor.tasks import PREBUILT, write_task

from firegoat_ci.definitions.planning import Choices
from firegoat_ci.errors import UsageError
from firegoat_ci.suites.harbor import harbor_plan


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("FIREGOAT_CACHE", str(tmp_path_factory.mktemp("cache")))


def plan_of(folder, passed=None, **choices):
    return harbor_plan(folder, Choices(**choices), passed, dry_run=True)


def test_settings_carry_over_and_the_rest_is_noted(tmp_path):
    toml = f"""\ufeffversion = "1.0"
[agent]
timeout_sec = 120
user = 0
[verifier]
timeout_sec = 30.0
timeuot = 1
{PREBUILT}cpus = 2
memory = "2G"
storage_mb = 10240
network_mode = "no-network"
mcp_servers = [{{name = "local", transport = "stdio", command = "serve"}}]
""".replace("\n", "\r\n")
    plan = plan_of(write_task(tmp_path / "My task!", toml=toml), rollouts=4, min_pass_rate="50%")
    (lane,) = plan.lanes
    assert (lane.id, lane.timeout_s, lane.checks[0].timeout_s) == ("My-task", 120, 30)
    assert (lane.limits.memory_bytes, lane.limits.disk_bytes) == (2 << 30, 10 << 30)
    assert (lane.slots, lane.gate.passes_needed, plan.network.internet) == (4, 2, False)
    assert lane.agent.mcp_servers["local"]["command"] == "serve"
    assert [note.split()[0] for note in plan.notes] == ["`cpus`", "`verifier.timeuot`"]


@pytest.mark.parametrize(
    ("task", "said"),
    [
        ({"toml": f"{PREBUILT}gpus = 1"}, "a GPU"),
        ({"toml": f'{PREBUILT}os = "windows"'}, "other than Linux"),
        ({"toml": f'{PREBUILT}network_mode = "allowlist"'}, "allowed hosts"),
        ({"toml": f'{PREBUILT}skills_dir = "/skills"'}, "skills_dir"),
        ({"toml": f'{PREBUILT}[[steps]]\nname = "one"'}, "several steps"),
        ({"toml": f'{PREBUILT}[agent]\nuser = "app"'}, "agent.user"),
        ({"toml": f'{PREBUILT}[agent]\nnetwork_mode = "no-network"'}, "agent.network_mode"),
        ({"toml": f"{PREBUILT}[verifier.environment]\ngpus = 1"}, "verifier.environment.gpus"),
        ({"toml": f'{PREBUILT}[verifier.env]\nKEY = "${{KEY}}"'}, "verifier.env"),
        ({"toml": f'{PREBUILT}[verifier.env]\n"a;b" = "c"'}, "a;b"),
        ({"toml": f"{PREBUILT}[agent]\ntimeout_sec = nan"}, "agent.timeout_sec"),
        ({"toml": "[environment"}, "not valid TOML"),
        ({"toml": "a = " + "[" * 100_000}, "not valid TOML"),
        ({"toml": "#" * 2_000_000}, "over 1 MB"),
        ({"toml": ""}, "no image"),
        ({"toml": None}, "task.toml: It cannot be read"),
        ({"files": {"environment/docker-compose.yaml": ""}}, "Docker Compose"),
        ({"files": {"instruction.md": "Do it.".encode("utf-16")}}, "not UTF-8"),
        ({"files": {"instruction.md": "\n"}}, "It is empty"),
        ({"files": {"tests/test.sh": None}}, "no tests/test.sh"),
        ({"files": {"tests/test.sh": "#!/bin/bash\r\ntrue\r\n"}}, "Windows line ends"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_one_task_that_cannot_be_honoured_stops_the_run_by_name(tmp_path, task, said):
    write_task(tmp_path / "good")
    write_task(tmp_path / "other", **task)
    with pytest.raises(UsageError) as refused:
        plan_of(tmp_path)
    assert said in str(refused.value) and str(tmp_path / "other") in str(refused.value)
    assert [lane.id for lane in plan_of(tmp_path, ids=["g*"]).lanes] == ["good"]


def test_a_task_reads_no_file_outside_itself_and_never_the_models_key(tmp_path):
    (tmp_path / "private").write_text("mine")
    task = write_task(tmp_path / "task", toml=f'{PREBUILT}env.KEY = "${{ANTHROPIC_API_KEY:-none}}"')
    (task / "tests/link").symlink_to("../instruction.md")
    (lane,) = plan_of(task).lanes
    assert lane.env == {"KEY": "none"}
    assert next(lane.checks[0].files.glob("*/tests/link")).read_text() == "Do the task.\n"
    with pytest.raises(UsageError, match="never enters a sandbox"):
        plan_of(task, {"ANTHROPIC_API_KEY": "not-a-real-key"})
    for target, said in ((tmp_path / "private", "leads out of the task"), (".", "folder that holds it")):
        (task / "tests/link").unlink()
        (task / "tests/link").symlink_to(target)
        with pytest.raises(UsageError, match=said):
            plan_of(task)


def test_any_change_to_a_task_changes_its_fingerprint_and_the_digest(tmp_path):
    plans = [
        plan_of(
            write_task(
                tmp_path / name / "task", toml="", dockerfile="COPY a .", files={"environment/a": text}
            )
        )
        for name, text in (("first", "1"), ("moved", "1"), ("changed", "2"))
    ]
    first, moved, changed = ((plan.digest, plan.lanes[0].fingerprint) for plan in plans)
    assert first == moved and not set(first) & set(changed)


def test_tasks_with_and_without_the_internet_do_not_share_a_run(tmp_path):
    write_task(tmp_path / "open")
    write_task(tmp_path / "closed", toml=f"{PREBUILT}allow_internet = false")
    with pytest.raises(UsageError, match="forbid the internet: closed"):
        plan_of(tmp_path)
