"""The real binaries, in a real sandbox, behind the gateway and the model proxy."""

import asyncio
import json
import threading
from contextlib import AsyncExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import pytest
from harnesses import mcp_server
from harnesses.vendors import CLAUDE_CODE, CODEX, CODEX_WITHOUT_CODE_MODE, Mcp, Run
from standins import anthropic, openai

from firegoat_ci.agents.protocol import Assignment, ModelAccess, Stop
from firegoat_ci.agents.registry import harness
from firegoat_ci.definitions.plan import AgentSpec, NetworkPolicy
from firegoat_ci.errors import Fault
from firegoat_ci.gateway.gateway import Gateway
from firegoat_ci.gateway.handler import Response
from firegoat_ci.models.budget import Budget
from firegoat_ci.models.client import Models
from firegoat_ci.models.proxy import HOST, ModelProxy
from firegoat_ci.records.trace import Trace
from firegoat_ci.redaction import Redactor
from firegoat_ci.sandbox.protocol import SharedFolder

both = pytest.mark.parametrize("vendor", [CLAUDE_CODE, CODEX], ids=lambda vendor: vendor.harness)
SERVE = [
    Run("exec python3 -m http.server 8123", background=True),
    Run("until curl -so /dev/null localhost:8123; do sleep 0.05; done"),
]


class RemoteMcp:
    def claims(self, host):
        return host == "mcp.acme.test"

    async def handle(self, request, onward):
        if request.method != "POST" or request.headers.get("x-team") != "team-42":
            return Response(405)
        message = json.loads(await request.read(1 << 20))
        if "id" not in message:
            return Response(202)
        response = Response(200, body=mcp_server.reply_to(message).encode())
        response.headers["content-type"] = "application/json"
        return response


@pytest.fixture
async def start(start_sandbox):
    async with AsyncExitStack() as stack:

        async def start(vendor, script, *, env={}, max_turns=None, shared=None, **spec):  # noqa: B006
            server = stack.enter_context(vendor.server(script))
            spec = AgentSpec(harness=vendor.harness, model=vendor.model, **spec)
            shared = shared or await harness(vendor.harness).prepare(spec)
            models, meter, gateway = Models(server.env), Budget(None).meter(), Gateway(NetworkPolicy())
            stack.push_async_callback(gateway.close)
            proxy = ModelProxy(vendor.model, models, meter)
            stack.callback(proxy.revoke)
            session = gateway.session([proxy, RemoteMcp()], sealed=True)
            sandbox = await start_sandbox(session, shared=shared, trust=gateway.trust)
            trace = Trace(harness=vendor.harness, model=vendor.model)
            assignment = Assignment(
                spec=spec,
                sandbox=sandbox,
                env=env,
                trace=trace,
                max_turns=max_turns,
                redactor=Redactor(),
                models=models,
                meter=meter,
                access=ModelAccess(proxy.url, proxy.token),
                shared=shared,
            )
            agent = harness(vendor.harness).start(assignment)
            stack.push_async_callback(agent.close)
            return SimpleNamespace(agent=agent, trace=trace, sandbox=sandbox, server=server, log=session.log)

        yield start


def calls(trace, *names):
    return [call for _, call in trace.agent_calls() if call.name in names]


def commands(trace):
    return calls(trace, "Bash", "exec_command")


async def sh(sandbox, script):
    return (await sandbox.run(script, timeout_s=30)).output.strip()


@pytest.mark.parametrize(
    "vendor", [CLAUDE_CODE, CODEX, CODEX_WITHOUT_CODE_MODE], ids=lambda vendor: vendor.model
)
async def test_works_with_the_products_own_settings_tools_and_skills(start, vendor, tmp_path):
    (skill := tmp_path / "acme-setup").mkdir()
    (skill / "SKILL.md").write_text(
        "\ufeff\r\n---\nname: acme-setup\ndescription: Sets up Acme widgets.\n---\nSteps.\n"
    )
    env = {
        "ANTHROPIC_API_KEY": 'product\'s "key" $HOME',
        "ANTHROPIC_AUTH_TOKEN": "product-token",
        "OPENAI_API_KEY": "product-openai",
        "CODEX_API_KEY": "product-codex",
        "HTTP_PROXY": "http://127.0.0.1:9",
        "ACME_SECRET": "team-42",
        "PATH": "/opt/acme/bin:/usr/local/bin:/usr/bin:/bin",
    }
    shown = "TEAM PLAN OPENAI_API_KEY ANTHROPIC_AUTH_TOKEN ANTHROPIC_BASE_URL"
    servers = {
        # Codex by default waits only a second for it.
        "acme-dev": {
            "command": "python3",
            "args": ["/opt/mcp_server.py", "1.3" if vendor == CODEX else "0"],
            "env": {"TEAM": "${ACME_SECRET}", "PLAN": "${ACME_PLAN:-free}"},
        },
        "remote": {
            "type": "http",
            "url": "https://mcp.acme.test/mcp",
            "headers": {"x-team": "${ACME_SECRET}"},
        },
        "broken": {"command": "no-such-program"},
    }
    script = vendor.plays(
        ["Looking around.", Run("env > /tmp/env; echo 'caf\u00e9' | tee made.txt"), Run("echo oops; exit 3")],
        Mcp("acme-dev", "show-env", {"names": shown}),
        [Mcp("acme-dev", "show-env", {"names": ""}), Mcp("remote", "show-env", {"names": "NOTHING"})],
        Mcp("acme-dev", "no-such-tool", {}),
        "Which path?",
        "Done.",
    )
    rig = await start(vendor, script, env=env, mcp_servers=servers, skills=(skill,))
    await rig.sandbox.write("/opt/mcp_server.py", Path(mcp_server.__file__).read_bytes())

    assert await rig.agent.tell("Set up Acme.") == Stop("finished", "Which path?")
    assert await rig.agent.tell("/clear") == Stop("finished", "Done.")

    first, last = (json.dumps(rig.server.requests[index]) for index in (0, -1))
    assert "Sets up Acme widgets." in first
    assert "Set up Acme." in last and '"/clear"' in last
    turns = [turn for turn in rig.trace.turns if turn.source == "agent"]
    assert [turn.text for turn in turns] == ["Looking around.", "", "", "", "Which path?", "Done."]
    assert rig.trace.harness_version[0].isdigit()
    good, bad = commands(rig.trace)
    assert ("caf\u00e9" in good.output, good.is_error) == (True, False)
    assert ("oops" in bad.output, bad.is_error) == (True, True)
    assert good in turns[0].calls and bad in turns[0].calls
    answered, refused = calls(rig.trace, "mcp__acme-dev__show-env")
    assert (answered.arguments, answered.is_error, refused.is_error) == ({"names": shown}, False, True)
    assert (
        "TEAM=team-42 PLAN=free OPENAI_API_KEY=product-openai ANTHROPIC_AUTH_TOKEN=product-token "
        "ANTHROPIC_BASE_URL=None"
    ) in answered.output
    assert [call.is_error for call in calls(rig.trace, "mcp__remote__show-env")] == [False]
    assert [call.is_error for call in turns[3].calls] == [True]
    notes = [turn.text for turn in rig.trace.turns if turn.source == "system"]
    assert len(notes) == 1 and notes[0].startswith("The MCP server broken did not start.")

    listing = (await rig.sandbox.read("/tmp/env")).decode()
    seen = dict(line.partition("=")[::2] for line in listing.splitlines())
    assert env.pop("PATH") in seen["PATH"]
    assert {name: seen.get(name) for name in env} == env
    assert HOST not in listing and "CODEX_HOME" not in seen and "CLAUDE_CONFIG_DIR" not in seen
    assert await sh(rig.sandbox, "ls -A") == "made.txt"
    assert {exchange.host for exchange in rig.log} == {HOST, "mcp.acme.test"}


@both
async def test_max_turns_holds_across_resumes_and_a_server_outlives_it(start, vendor):
    rig = await start(vendor, vendor.plays(SERVE, "Which port?", Run("echo x >> count")), max_turns=4)

    async with asyncio.timeout(30):
        assert await rig.agent.tell("Serve it.") == Stop("finished", "Which port?")
        assert await rig.agent.tell("Any.") == Stop("max_turns")
    await rig.agent.close()

    assert len(rig.server.requests) == 4
    assert [turn.source for turn in rig.trace.turns] == ["agent"] * 4
    assert await sh(rig.sandbox, "curl -sS localhost:8123/count") == "x\nx"
    assert not any(call.is_error for call in commands(rig.trace))


async def test_claude_code_is_waited_for_while_a_subagent_or_a_build_runs(start):
    build = Run("until [ -e sub ]; do sleep 0.05; done; sleep 0.5; touch built", background=True)
    delegate = anthropic.call("Agent", description="Help", prompt="SUBTASK", model="haiku")
    main = CLAUDE_CODE.plays(
        [build, delegate],
        lambda body: "Built." if "(exit code 0)" in str(body["messages"]) else "Waiting.",
    )
    helper = CLAUDE_CODE.plays(Run("touch sub"), "Helped.")
    rig = await start(
        CLAUDE_CODE, lambda body: (helper if "SUBTASK" in str(body["messages"][0]) else main)(body)
    )

    assert await rig.agent.tell("Build it.") == Stop("finished", "Built.")
    assert await sh(rig.sandbox, "ls") == "built\nsub"
    assert "touch sub" in [call.arguments["command"] for call in commands(rig.trace)]


@pytest.mark.parametrize(
    ("vendor", "failure", "ending"),
    [
        (CLAUDE_CODE, anthropic.PROMPT_TOO_LONG, "context"),
        (CLAUDE_CODE, anthropic.REFUSAL, "refused"),
        (CLAUDE_CODE, anthropic.Failure(400, "Could not process image"), "finished"),
        (CODEX, openai.Failure(200, "context_length_exceeded"), "context"),
        (CODEX, openai.Failure(400, "invalid_value"), "finished"),
    ],
)
async def test_an_error_that_the_agent_brought_about_is_an_ending(start, vendor, failure, ending):
    rig = await start(vendor, vendor.plays(Run("true"), lambda body: failure))
    assert await rig.agent.tell("Go.") == Stop(ending)
    assert rig.trace.turns[-1].text.startswith("The harness stopped with an error")


@both
async def test_an_agent_that_ends_its_own_harness_is_graded(start, vendor):
    rig = await start(vendor, vendor.plays(Run("kill -9 $PPID")))
    assert await rig.agent.tell("Go.") == Stop("finished")
    assert rig.trace.turns[-1].text.startswith("The harness exited with code 137")


@both
async def test_cancelling_between_calls_spares_the_agents_server(start, vendor):
    asked, may_answer = threading.Event(), threading.Event()

    def slow(body):
        asked.set()
        may_answer.wait(30)
        return vendor.plays(Run("touch late"))(body)

    rig = await start(vendor, vendor.plays(SERVE, slow))
    telling = asyncio.create_task(rig.agent.tell("Go."))
    await asyncio.to_thread(asked.wait, 30)
    await asyncio.sleep(0.2)
    telling.cancel()
    await asyncio.wait([telling])
    may_answer.set()

    assert await sh(rig.sandbox, "sleep 0.2; ls; curl -sSI localhost:8123 | grep -o '200 OK'") == "200 OK"
    assert [turn.source for turn in rig.trace.turns] == ["agent"]


@both
async def test_cancelling_kills_the_running_command(start, vendor):
    rig = await start(vendor, vendor.plays(Run("echo $$ > pid; exec sleep 600")))
    telling = asyncio.create_task(rig.agent.tell("Go."))
    await sh(rig.sandbox, "until [ -s pid ]; do sleep 0.02; done")
    telling.cancel()
    await asyncio.wait([telling])

    assert await sh(rig.sandbox, "while [ -e /proc/$(cat pid) ]; do sleep 0.02; done; echo gone") == "gone"
    assert rig.trace.agent_calls()[0][1].is_error


async def test_an_image_that_cannot_run_the_binary_is_a_setup_fault(start, shared_folder):
    # As on musl: the loader that the binary names is not there.
    program = Path("/bin/true").read_bytes().replace(b"/ld-linux", b"/no-linux")
    rig = await start(CLAUDE_CODE, CLAUDE_CODE.plays("Hi."), shared=[shared_folder("claude", program)])
    with pytest.raises(Fault, match=r"before the agent's first turn.*glibc.*Alpine") as raised:
        await rig.agent.tell("Go.")
    assert (raised.value.kind, raised.value.passing) == ("setup", False)


async def test_a_variable_that_an_mcp_server_lacks_is_a_setup_fault(start):
    rig = await start(CODEX, CODEX.plays("Hi."), mcp_servers={"acme": {"command": "x", "args": ["${TOKEN}"]}})
    with pytest.raises(Fault, match=r"acme uses \$\{TOKEN\}, which is not set"):
        await rig.agent.tell("Go.")


@pytest.fixture
def shared_folder():
    with TemporaryDirectory() as folder:

        def holding(name, content):
            Path(folder, name).write_bytes(content)
            for path in (Path(folder), Path(folder, name)):
                path.chmod(0o755)
            return SharedFolder("unrunnable-claude", Path(folder))

        yield holding
