import asyncio
import json

import pytest
from standins import anthropic as api
from standins.builtin import builtin_agent, results

from firegoat_ci.agents import builtin
from firegoat_ci.agents.protocol import Stop
from firegoat_ci.definitions.plan import AgentSpec
from firegoat_ci.errors import DefinitionError, UsageError

CANARY = "canary-7f3a9c1e5b2d8046"


def edit(command, path, **more):
    return api.call("str_replace_based_edit_tool", command=command, path=path, **more)


async def test_it_works_asks_and_resumes_on_a_cached_history(quick_sandbox):
    many = sum((api.bash("true") for _ in range(15)), api.say("\n"))
    script = api.steps(
        api.say("", thinking="First a folder.") + api.bash("mkdir app && cd app; X=1; seq 600"),
        api.say("Checking.") + api.bash("echo $X $PWD") + api.bash("echo no >&2; false"),
        many + api.bash("set -e; false"),
        "Which region?",
        lambda body: api.bash(f"echo {api.last_said(body)}"),
        "Done.",
    )
    async with builtin_agent(quick_sandbox, script) as (agent, job, server):
        assert await agent.tell("Build it.") == Stop("finished", "Which region?")
        assert await agent.tell("eu-west") == Stop("finished", "Done.")
    assert results(job)[1:4] == [("1 /workspace/app", False), ("no\n[Exit code 1]", True), ("", False)]
    ended = "[The shell ended with exit code 1. The next command gets a new one.]"
    assert results(job)[-2:] == [(ended, True), ("eu-west", False)]
    assert (job.trace.turns[0].reasoning, job.trace.turns[1].text) == ("First a folder.", "Checking.")
    assert server.requests[2]["messages"][-1]["content"][1]["is_error"] is True
    # No token was written to the cache twice.
    whole = api.Prompt(server.requests[-1]).tokens
    assert job.meter.usage.cache_write_tokens == whole and job.meter.usage.cache_read_tokens > 2 * whole


async def test_no_part_of_a_secret_reaches_the_model_or_the_trace(quick_sandbox):
    script = api.steps(
        api.bash("for i in $(seq 3000); do printf '%s ' $TOKEN; done | tee file"),
        api.bash(r"printf '%s\033[0m%s\n\377' ${TOKEN:0:9} ${TOKEN:9}; printf %s $TOKEN | base64"),
        edit("view", "file"),
        "Done.",
    )
    async with builtin_agent(quick_sandbox, script, secrets={"TOKEN": CANARY}) as (agent, job, server):
        await agent.tell("Go.")
    everything = json.dumps(server.requests) + job.trace.model_dump_json()
    assert not any(part in everything for part in (CANARY[:9], CANARY[-9:], "Y2FuYXJ5LTdm"))
    assert all("[secret:TOKEN]" in output and len(output) < 31_000 for output, _ in results(job))


async def test_the_editor_edits_exactly_and_explains_its_refusals(quick_sandbox):
    await quick_sandbox.write("/workspace/dos.txt", b"caf\xe9\r\none\r\ntwo")
    good = [
        edit("create", "src/a.py", file_text="a\nb\nb\n"),
        edit("insert", "src/a.py", insert_line=0, insert_text="top"),
        edit("view", "/workspace/src/a.py", view_range=[2, 3]),
        edit("view", "src"),
        edit("str_replace", "dos.txt", old_str="one\ntwo", new_str="1\n2"),
        edit("insert", "dos.txt", insert_line=3, insert_text="3\n"),
        edit("view", "dos.txt", view_range=[1, 2]),
        api.bash("mkfifo pipe"),
    ]
    bad = {
        "occurs 2 times": edit("str_replace", "src/a.py", old_str="b", new_str="c"),
        "from 0 to 4": edit("insert", "src/a.py", insert_line=9, insert_text="x"),
        "lines are 1 to 4": edit("view", "src/a.py", view_range=[0, "x"]),
        "No such file": edit("view", "absent"),
        "/workspace/pipe": edit("view", "pipe"),
        "/workspace/src:": edit("create", "src", file_text=""),
        "NUL": edit("view", "a\0"),
        "`file_text` is missing": edit("create", "b"),
        "`command` is missing": api.call("bash", command=7),
        "no tool named browse": api.call("browse"),
    }
    async with builtin_agent(quick_sandbox, api.steps(*good, *bad.values(), "Done.")) as (agent, job, _):
        await agent.tell("Go.")
    assert results(job)[2:4] == [("2\ta\n3\tb", False), ("a.py", False)]
    assert results(job)[6] == ("1\tcaf\n2\t1", False)
    for expected, (output, is_error) in zip(bad, results(job)[len(good) :], strict=True):
        assert is_error and expected in output
    assert await quick_sandbox.read("/workspace/src/a.py") == b"top\na\nb\nb\n"
    assert await quick_sandbox.read("/workspace/dos.txt") == b"caf\xe9\r\n1\r\n2\r\n3\r\n"


async def test_each_way_of_stopping_has_its_ending(quick_sandbox):
    cut = api.Reply("So", calls=(("bash", {"command": "touch ran"}),), stop_reason="max_tokens")
    cases = [
        ("refused", [api.REFUSAL], {}),
        ("context", [api.CONTEXT_EXCEEDED], {}),
        ("context", [api.bash("true"), api.PROMPT_TOO_LONG], {}),
        ("context", [cut], {}),
        ("finished", [cut, api.Reply(stop_reason="max_tokens"), "Done."], {}),
        ("finished", [api.Reply("So", stop_reason="pause_turn"), api.Reply()], {}),
        ("finished", [api.Reply(calls=cut.calls, stop_reason="schema_enforcement_failed"), "Done."], {}),
        ("finished", [api.bash("true"), "Done."], {"model": "claude-haiku-4-5-20251001"}),
        ("max_cost", [api.bash("true")], {"cap_usd": 0.005}),
    ]
    for ending, script, options in cases:
        async with builtin_agent(quick_sandbox, api.in_order(*script), **options) as (agent, _, _):
            assert (await agent.tell("Go.")).ending == ending
    assert (await quick_sandbox.run("ls", timeout_s=30)).output == ""


async def test_max_turns_counts_across_resumes(quick_sandbox):
    script = api.steps(api.bash("true"), "Which?", api.bash("true"))
    async with builtin_agent(quick_sandbox, script, max_turns=3) as (agent, _, server):
        assert [(await agent.tell(text)).ending for text in ("Go.", "That.")] == ["finished", "max_turns"]
    assert len(server.requests) == 3


async def test_a_slow_command_is_killed_and_one_in_progress_at_a_cancel_is_traced(quick_sandbox):
    script = api.steps(api.call("bash", command="echo so far; sleep 99", timeout_s=1), api.bash("sleep 99"))
    async with builtin_agent(quick_sandbox, script) as (agent, job, _):
        working = asyncio.create_task(agent.tell("Go."))
        while len(results(job)) < 2 and not working.done():
            await asyncio.sleep(0.01)
        working.cancel()
        await asyncio.wait([working])
    (slow, _), stopped = results(job)
    assert "[Killed after 1 s." in slow
    assert stopped == ("[The agent was stopped before this call ended.]", True)


async def test_arguments_too_deep_to_store_are_a_failed_call(quick_sandbox):
    script = api.steps(api.call("bash", command="true", more=json.loads("[" * 200 + "]" * 200)), "Done.")
    async with builtin_agent(quick_sandbox, script) as (agent, job, _):
        await agent.tell("Go.")
    assert [(call.arguments, call.is_error) for _, call in job.trace.agent_calls()] == [({}, True)]


async def test_skills_are_listed_and_can_be_read(quick_sandbox, tmp_path):
    (skill := tmp_path / "acme").mkdir()
    text = (
        "\ufeff---\nname: acme-sdk\ndescription: >\n  Sends\n  messages.\nlicense: MIT\n---\nCall send().\n"
    )
    (skill / "SKILL.md").write_bytes(text.replace("\n", "\r\n").encode())

    def read_it(body):
        line = api.text_of(body["system"]).splitlines()[-1]
        assert line.startswith("- acme-sdk (") and line.endswith("): Sends messages.")
        return api.bash(f"tail -1 {line.split('(')[1].split(')')[0]}; ls -A")

    async with builtin_agent(quick_sandbox, api.steps(read_it, "Done."), skills=(skill,)) as (agent, job, _):
        await agent.tell("Go.")
    assert results(job) == [("Call send().", False)]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("# Acme", "SKILL.md:1: .*two `---` lines"),
        ("---\nname: a\n---\n", "description"),
        ("---\n\na: b: c\n---", "md:3"),
    ],
)
async def test_a_malformed_skill_is_refused_before_anything_is_spent(tmp_path, text, said):
    (tmp_path / "SKILL.md").write_text(text)
    with pytest.raises(DefinitionError, match=said):
        await builtin.prepare(AgentSpec(skills=(tmp_path,)))


async def test_an_openai_model_is_refused():
    with pytest.raises(UsageError, match="harness: codex"):
        await builtin.prepare(AgentSpec(model="gpt-5.5"))
