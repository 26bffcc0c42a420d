import asyncio
import json
import subprocess
import sys
from pathlib import Path

import pytest
from standins import anthropic as api
from standins.builtin import builtin_agent, results

from firegoat_ci.agents.mcp_client import McpClient
from firegoat_ci.agents.mcp_transports import McpError, transport_for
from firegoat_ci.definitions.plan import NetworkPolicy, Target
from firegoat_ci.errors import Fault
from firegoat_ci.gateway.gateway import Gateway
from firegoat_ci.sandbox.protocol import SandboxDied
from firegoat_ci.urlmap.handler import UrlMap

SERVER = Path(__file__).with_name("mcp_server.py")
TOKEN = "canary-7f3a9c1e5b2d"

# The mcp package is not in the sandbox, so this hands its stdio to a real server outside.
BRIDGE = """
import os, socket, threading
peer = socket.create_server(("127.0.0.1", 7000)).accept()[0]
threading.Thread(target=lambda: [peer.sendall(d) for d in iter(lambda: os.read(0, 65536), b"")]).start()
while data := peer.recv(65536):
    os.write(1, data)
"""

ROUGH = """
import json, os, sys
def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)
def tool(name, **schema):
    return {"name": name, "inputSchema": schema}
print("Starting...")
for line in sys.stdin:
    request = json.loads(line)
    params = request.get("params", {})
    if request["method"] == "initialize":
        send(id="p", method="ping")
        assert json.loads(next(sys.stdin)) == {"jsonrpc": "2.0", "id": "p", "result": {}}
        send(id=request["id"], result={"protocolVersion": "2024-11-05", "capabilities": {"tools": {}}})
    elif request["method"] == "tools/list" and not params:
        tools = [tool("a.b"), tool("a/b", anyOf=[{"required": ["x"]}]), tool("bad", type="text")]
        send(id=request["id"], result={"tools": tools, "nextCursor": "2"})
    elif request["method"] == "tools/list":
        send(id=request["id"], result={"tools": [tool(n) for n in ("env", "flood", "odd", "crash")]})
    elif params.get("name") == "crash":
        sys.exit("Out of cheese")
    elif params.get("name") == "odd":
        send(id=request["id"], result={"content": "text"})
    elif "id" in request:
        texts = {"env": os.environ["KEY"] + " " + sys.argv[1], "flood": "x" * 5_000_000}
        content = [{"type": "text", "text": texts.get(params["name"], params["name"])}]
        send(id=request["id"], result={"content": content})
"""


def python(code, *args, **more):
    return {"command": "python3", "args": ["-c", code, *args], **more}


def notices(job):
    return [turn.text for turn in job.trace.turns if turn.source == "system"]


@pytest.fixture(scope="module")
def http_url():
    with subprocess.Popen([sys.executable, SERVER, "http"], stdout=subprocess.PIPE, text=True) as server:
        yield f"http://127.0.0.1:{server.stdout.readline().strip()}"
        server.kill()


async def test_real_http_servers_are_reached_through_the_gateway(start_sandbox, http_url):
    gateway = Gateway(NetworkPolicy(internet=False))
    session = gateway.session([UrlMap({"mcp.acme.com": Target(url=http_url)}, dict)])
    sandbox = await start_sandbox(session, trust=gateway.trust)
    paths = {"events": "events/mcp", "json": "json/mcp/", "newest": "newest/mcp", "old": "old/sse"}
    headers = {"Authorization": "Bearer ${TOKEN}"}
    servers = {
        name: {"url": f"https://mcp.acme.com/{path}", "headers": headers} for name, path in paths.items()
    }
    servers["old"]["type"] = "sse"
    servers["locked"] = {"type": "http", "url": "https://mcp.acme.com/json/mcp"}
    calls = [api.call(f"mcp__{n}__add", a=1, b=2) + api.call(f"mcp__{n}__divide", a=1, b=0) for n in paths]
    options = {"secrets": {"TOKEN": TOKEN}, "mcp_servers": servers}
    try:
        async with builtin_agent(sandbox, api.steps(*calls, "Done."), **options) as (agent, job, server):
            await agent.tell("Go.")
    finally:
        await session.close()
        await gateway.close()
    assert notices(job) == [
        "The MCP server locked did not start: https://mcp.acme.com/json/mcp answered 401: Who are you?"
    ]
    assert results(job)[::2] == [("3", False)] * 4
    assert all(is_error and "by zero" in output for output, is_error in results(job)[1::2])
    assert api.text_of(server.requests[0]["system"]).count("Add before you divide.") == 4
    assert {exchange.host for exchange in session.log} == {"mcp.acme.com"}


async def test_a_real_stdio_server(quick_sandbox):
    async def pump(reader, writer):
        while data := await reader.read(65536):
            writer.write(data)

    async def bridge():
        while True:
            try:
                reader, writer = await quick_sandbox.connect(7000)
            except OSError:
                await asyncio.sleep(0.02)
            else:
                await asyncio.gather(pump(reader, real.stdin), pump(real.stdout, writer))
                return

    real = await asyncio.create_subprocess_exec(sys.executable, SERVER, stdin=-1, stdout=-1)
    bridging = asyncio.create_task(bridge())
    script = api.steps(api.call("mcp__acme__add", a=1, b=2), api.call("mcp__acme__add", a="x"), "Done.")
    try:
        async with builtin_agent(quick_sandbox, script, mcp_servers={"acme": python(BRIDGE)}) as (
            agent,
            job,
            server,
        ):
            await agent.tell("Go.")
    finally:
        bridging.cancel()
        real.kill()
        await real.wait()
    assert results(job)[0] == ("3", False) and results(job)[1][1]
    add = next(tool for tool in server.requests[0]["tools"] if tool["name"] == "mcp__acme__add")
    assert (add["description"], add["input_schema"]["required"]) == ("Adds.", ["a", "b"])


async def test_a_rough_server_costs_only_its_own_calls(quick_sandbox):
    servers = {
        "s": python(ROUGH, "${REGION:-eu}", env={"KEY": "${TOKEN}"}),
        "absent": {"command": "no-such-program"},
        "broken": python("import os, sys; sys.exit('Bad key ' + os.environ['TOKEN'])"),
        "deaf": {"url": "http://localhost:7001/mcp"},
    }
    names = ["a_b", "a_b_2", "env", "flood", "a_b", "odd", "crash", "a_b"]
    script = api.steps(*(api.call(f"mcp__s__{name}") for name in names), "Done.")
    options = {"secrets": {"TOKEN": TOKEN}, "mcp_servers": servers}
    async with builtin_agent(quick_sandbox, script, **options) as (agent, job, server):
        assert (await agent.tell("Go.")).ending == "finished"
    outputs = ["a.b", "a/b", "[secret:TOKEN] eu", "over 4 MB", "a.b", "malformed", "Out of cheese", "code 1"]
    assert all(expected in output for expected, (output, _) in zip(outputs, results(job), strict=True))
    assert [is_error for _, is_error in results(job)] == [False, False, False, True, False, True, True, True]
    expected = [
        "- bad: its input schema is not valid",
        "code 127",
        "Bad key [secret:TOKEN]",
        "not be reached",
    ]
    assert all(part in notice for part, notice in zip(expected, notices(job), strict=True)), notices(job)
    assert TOKEN not in json.dumps(server.requests)


async def test_a_server_that_never_answers_is_given_up_on(quick_sandbox):
    for script in ("sleep 99", "yes '{}'", "yes >&2"):
        client = McpClient(
            transport_for(quick_sandbox, {"command": "sh", "args": ["-c", script]}), start_s=0.2
        )
        with pytest.raises(McpError, match=r"not ready in 0.2 s"):
            await client.start()
        await client.close()


async def test_a_sandbox_that_dies_under_a_server_is_not_a_fault(quick_sandbox):
    async with builtin_agent(quick_sandbox, None, mcp_servers={"s": python("input(); input()")}) as (
        agent,
        _,
        _,
    ):
        working = asyncio.create_task(agent.tell("Go."))
        while (await quick_sandbox.run("grep -qa 'inpu[t]' /proc/*/cmdline", timeout_s=30)).exit_code:
            await asyncio.sleep(0.01)
        await quick_sandbox.close()
        with pytest.raises(SandboxDied):
            await working


async def test_an_unset_variable_is_a_fault_of_the_set_up(quick_sandbox):
    servers = {"s": {"command": "${SERVER}"}}
    async with builtin_agent(quick_sandbox, None, mcp_servers=servers) as (agent, _, _):
        with pytest.raises(Fault, match="SERVER"):
            await agent.tell("Go.")
