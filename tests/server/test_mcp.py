import asyncio
import json
import os
import subprocess

import httpx2
import mcp
import pytest
from mcp.client.streamable_http import streamable_http_client
from server.servers import scripted
from standins.anthropic import ModelServer, call, last_said, steps
from support import FIREGOAT

from firegoat_ci.agents.claude_code import BINARY


@pytest.mark.parametrize("transport", ["http", "stdio"])
async def test_the_mcp_packages_client_calls_every_tool(server, api, transport):
    http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {api.key}"}, trust_env=False, timeout=60)
    env = {"EVALS_API_KEY": api.key, "EVALS_BASE_URL": server.url}
    stdio = mcp.StdioServerParameters(command=FIREGOAT, args=["mcp"], env=env)
    way = stdio if transport == "stdio" else streamable_http_client(f"{server.url}/api/mcp", http_client=http)
    async with http, mcp.Client(way) as client:
        unused = {tool.name for tool in (await client.list_tools()).tools}
        assert len(unused) == 15

        async def use(tool, **arguments):
            unused.discard(tool)
            result = await client.call_tool(tool, arguments)
            assert not result.is_error, result.content
            return json.loads(result.content[0].text)

        prompt = await use("create_prompt", **scripted("echo hello"))
        ours = {"promptId": prompt["id"]}
        run = await asyncio.to_thread(api.ended, prompt["runs"][0])
        assert await use("get_run", runId=run["id"]) == await use("get_run", id=run["id"]) == run
        assert await use("get_report", slug=run["reportSlug"]) == api.ok(
            "GET", f"/reports/{run['reportSlug']}"
        )
        assert await use("list_runs", **ours) == [run] and await use("list_reports") == [run["report"]]
        assert [
            turn["number"] for turn in (await use("get_trace", runId=run["id"], fromTurn=2, limit=1))["turns"]
        ] == [2]
        assert (await use("get_prompt_benchmarks", **ours))[0]["passRate"] == 1
        changed = await use("update_prompt_config", **ours, frequency="daily")
        assert changed["frequency"] == "daily" and changed["text"] == prompt["text"]
        assert await use("list_prompts") == [await use("get_prompt", **ours)] == [changed]
        rival = await use("add_competitor", **ours, name="Rival", url="https://rival.dev", text="Do it.")
        assert [each["id"] for each in await use("list_sub_prompts", **ours)] == [rival["id"]]
        assert (await use("request_run", **ours))["statusUrl"].startswith(server.url)
        assert await use("list_insights") == []
        assert [await use("send_feedback", message="Works.")] == api.ok("GET", "/feedback")
        assert not unused
        for tool, arguments, code in (
            ("get_run", {"runId": "x"}, "NOT_FOUND"),
            ("get_run", {}, "BAD_REQUEST"),
        ):
            result = await client.call_tool(tool, arguments)
            assert result.is_error and json.loads(result.content[0].text)["code"] == code


async def test_claude_code_creates_a_prompt_and_reads_its_report(server, api, tmp_path):
    binary = (await BINARY.fetch(None, None)).source / BINARY.program
    servers = {
        "web": {
            "type": "http",
            "url": f"{server.url}/api/mcp",
            "headers": {"Authorization": f"Bearer {api.key}"},
        },
        "pipe": {
            "command": FIREGOAT,
            "args": ["mcp"],
            "env": {"EVALS_API_KEY": api.key, "EVALS_BASE_URL": server.url},
        },
    }

    def result_in(body):
        said = last_said(body)
        return json.JSONDecoder().raw_decode(said[said.index("{") :])[0]

    def poll(body):
        (started,) = result_in(body)["runs"]
        return call("mcp__pipe__get_run", runId=api.ended(started)["id"])

    script = steps(
        call("mcp__web__create_prompt", scripted(title="From Claude Code")),
        poll,
        lambda body: call("mcp__web__get_report", slug=result_in(body)["reportSlug"]),
        lambda body: f"The outcome is {result_in(body)['outcome']}.",
    )
    with ModelServer(script) as model:
        env = {"HOME": str(tmp_path), "PATH": os.environ["PATH"], "MCP_TIMEOUT": "60000", **model.env}
        env |= {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "ENABLE_TOOL_SEARCH": "false"}
        command = [binary, "--print", "--model", "claude-sonnet-5-6", "--allowedTools", "mcp__web,mcp__pipe"]
        command += ["--strict-mcp-config", "--mcp-config", json.dumps({"mcpServers": servers})]
        done = subprocess.run(
            command, input="Test it.", env=env, cwd=tmp_path, capture_output=True, text=True
        )
    assert done.stdout.strip() == "The outcome is succeeded.", done.stderr
    assert [prompt["title"] for prompt in api.ok("GET", "/prompts")] == ["From Claude Code"]
