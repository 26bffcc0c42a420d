"""The model proxy, over real sockets through the gateway."""

import asyncio
import gzip
import json
import threading
from contextlib import AsyncExitStack
from types import SimpleNamespace

import dns.message
import httpx
import pytest
from harnesses.vendors import CLAUDE_CODE, CODEX, list_price
from standins import anthropic, openai

from firegoat_ci.definitions.plan import NetworkPolicy
from firegoat_ci.errors import BudgetSpent, CostCapReached, Fault
from firegoat_ci.gateway.gateway import Gateway
from firegoat_ci.models.budget import Budget
from firegoat_ci.models.client import Models
from firegoat_ci.models.proxy import HOST, ModelProxy

HELLO = [{"role": "user", "content": "Hello"}]
MESSAGES = (CLAUDE_CODE, "/v1/messages", {"model": CLAUDE_CODE.model, "max_tokens": 99, "messages": HELLO})
RESPONSES = (CODEX, "/v1/responses", {"model": CODEX.model, "input": HELLO})
CHAT = (CODEX, "/v1/chat/completions", {"model": CODEX.model, "messages": HELLO})
APIS = pytest.mark.parametrize("api", [MESSAGES, RESPONSES, CHAT], ids=lambda api: api[1])


@pytest.fixture
async def open_proxy():
    async with AsyncExitStack() as stack:

        async def open_proxy(api, script=lambda body: "Hi there", *, env=None, meter=None, **options):
            vendor, path, base = api
            server = stack.enter_context(vendor.server(script))
            meter, gateway = meter or Budget(None).meter(), Gateway(NetworkPolicy())
            stack.push_async_callback(gateway.close)
            proxy = ModelProxy(base["model"], Models(server.env | (env or {})), meter, **options)
            stack.callback(proxy.revoke)
            session = gateway.session([proxy], sealed=True)
            answer = await session.resolve(dns.message.make_query(HOST, "A").to_wire())
            address = dns.message.from_wire(answer).answer[0][0].address

            class Door(asyncio.Protocol):
                def connection_made(self, transport):
                    session.accept(transport, address, 80)

            door = await asyncio.get_running_loop().create_server(Door, "127.0.0.1", 0)
            stack.callback(door.close)
            client = httpx.AsyncClient(
                base_url=f"http://127.0.0.1:{door.sockets[0].getsockname()[1]}",
                headers={"host": HOST, "x-api-key": proxy.token, "anthropic-version": "2023-06-01"},
                timeout=30,
                verify=False,
                trust_env=False,
            )
            stack.push_async_callback(client.aclose)

            def ask(**fields):
                return client.post(path, json=base | fields)

            return SimpleNamespace(proxy=proxy, server=server, meter=meter, client=client, ask=ask)

        yield open_proxy


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.005)


@APIS
async def test_a_flaky_api_looks_healthy_and_every_token_is_metered(open_proxy, api):
    failures = (
        None
        if api is MESSAGES
        else (
            openai.Failure(429, "rate_limit_exceeded"),
            openai.Failure(503),
            openai.Failure(200),
            openai.Cut(),
            openai.Cut(clean=True),
        )
    )
    rig = await open_proxy(api, anthropic.flaky(lambda body: "Hi", failures=failures))
    for number in range(60):
        reply = await rig.ask(stream=number % 2 == 0)
        assert (reply.status_code, "Half" in reply.text, '"i"' in reply.text or "Hi" in reply.text) == (
            200,
            False,
            True,
        )
    assert len(rig.server.requests) > 70
    assert not rig.proxy.stopped.done()
    assert rig.meter.usage.cost_usd == pytest.approx(list_price(rig.server, api[0].model))


async def test_the_body_passes_unchanged_and_the_accounts_headers_do_not(open_proxy):
    rig = await open_proxy(RESPONSES)
    body = b'{ "input":"caf\xc3\xa9 \\u00e9",\n "model": "gpt-6.2-sol", "top_p": 1.50 }'
    headers = {"openai-project": "other", "x-openai-internal-codex-responses-lite": "true"}
    reply = await rig.client.post("/v1/responses?debug=1", content=body, headers=headers)

    ((path, seen, received),) = rig.server.received
    assert (reply.status_code, path, received) == (200, "/v1/responses", body)
    assert [seen[name] for name in (*headers, "x-api-key")] == [None, "true", None]
    assert "openai-organization" not in reply.headers


async def test_a_chat_stream_has_its_usage_chunk_only_if_it_asked(open_proxy):
    rig = await open_proxy(CHAT)
    plain, asked = (
        await rig.ask(stream=True),
        await rig.ask(stream=True, stream_options={"include_usage": True}),
    )
    assert ("usage" in plain.text, "usage" in asked.text) == (False, True)
    assert plain.text.endswith('"stop"}]}\n\ndata: [DONE]\n\n')
    assert rig.meter.usage.output_tokens == 50


async def test_the_token_works_in_either_header_on_inference_paths_until_revoked(open_proxy):
    rig = await open_proxy(MESSAGES)

    async def status(path="/v1/messages", method="POST", **headers):
        return (await rig.client.request(method, path, json=MESSAGES[2], headers=headers)).status_code

    assert await status(**{"x-api-key": "", "authorization": f"Bearer {rig.proxy.token}"}) == 200
    assert await status("/v1/messages/count_tokens?beta=true") == 200
    assert [await status(**{"x-api-key": key}) for key in ("", "wrong", anthropic.KEY)] == [401] * 3
    others = ("/v1/messages/batches", "/v1/files", "/v1/responses", "/v1/messages/%2e%2e/files")
    assert [*[await status(path) for path in others], await status(method="GET")] == [404] * 5
    rig.proxy.revoke()
    assert await status() == 401
    assert len(rig.server.requests) == 1
    assert not rig.proxy.stopped.done()


def saying(block):
    return [{"role": "user", "content": [block]}]


async def test_what_would_leave_the_sandbox_or_the_pinned_model_is_refused(open_proxy):
    search, by_url = {"type": "web_search_20260318", "name": "web_search"}, "https://docs.acme.test/a.pdf"
    added = {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": search}}
    document = {"type": "document", "source": {"type": "url", "url": by_url}}
    nested = {"type": "namespace", "name": "web", "tools": [{"type": "web_search"}]}
    refused = [
        (MESSAGES, {"model": "claude-opus-5-6"}),
        (MESSAGES, {"Model": "claude-opus-5-6"}),
        (MESSAGES, {"fallbacks": [{"model": "claude-opus-5-6"}]}),
        (MESSAGES, {"speed": "fast"}),
        (MESSAGES, {"mcp_servers": [{"type": "url", "url": by_url}]}),
        *(
            (MESSAGES, {"tools": [{"type": kind}]})
            for kind in ("web_fetch_20260318", "code_execution_20260521")
        ),
        *(
            (MESSAGES, {"tools": [tool]})
            for tool in (search, {"type": "new_2030"}, {"Type": "mcp"}, {"type": [1]}, 1)
        ),
        (MESSAGES, {"tools": search}),
        (MESSAGES, {"messages": saying(added)}),
        (MESSAGES, {"messages": saying({"type": "tool_result", "content": [document]})}),
        *(
            (RESPONSES, {"tools": [{"type": kind}]})
            for kind in ("web_search", "mcp", "code_interpreter", "shell")
        ),
        (RESPONSES, {"input": [{"type": "additional_tools", "tools": [nested]}]}),
        (RESPONSES, {"input": [{"type": "tool_search_output", "tools": [{"type": "mcp"}]}]}),
        (RESPONSES, {"input": saying({"type": "input_file", "file_url": by_url})}),
        (RESPONSES, {"type": "x", "input": saying({"type": "input_image", "image_url": by_url})}),
        (RESPONSES, {"background": True}),
        (RESPONSES, {"prompt": {"id": "pmpt_1"}}),
        (RESPONSES, {"service_tier": "priority"}),
        (CHAT, {"web_search_options": {}}),
        (CHAT, {"stream": "true"}),
        (CHAT, {"messages": saying({"type": "image_url", "image_url": {"url": by_url}})}),
    ]
    rigs = {api[1]: await open_proxy(api) for api in (MESSAGES, RESPONSES, CHAT)}
    for api, fields in refused:
        reply = await rigs[api[1]].ask(**fields)
        assert (reply.status_code, reply.json()["error"]["message"][:12]) == (400, "Firegoat CI:"), fields
    assert not any(rig.server.requests or rig.proxy.stopped.done() for rig in rigs.values())


async def test_a_products_own_data_may_look_like_anything(open_proxy):
    rig = await open_proxy(MESSAGES)
    lookalike = {
        "type": "url",
        "tools": [{"type": "web_search"}],
        "Name": "x",
        "image_url": "https://acme.test",
    }
    messages = [
        *HELLO,
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": "t", "name": "web_search", "input": lookalike}],
        },
        *saying({"type": "tool_result", "tool_use_id": "t", "content": "ok"}),
    ]
    tools = [{"name": "web_search", "input_schema": {"type": "object", "properties": lookalike}}]
    assert (await rig.ask(messages=messages, tools=tools)).status_code == 200


async def test_a_body_that_could_be_read_two_ways_is_refused(open_proxy):
    rig = await open_proxy(RESPONSES)
    good = json.dumps(RESPONSES[2])
    bodies = [
        '{"model": "gpt-5.5", ' + good[1:],
        '{"mod\\u0065l": "gpt-5.5", ' + good[1:],
        '{"tools": [{"type": "web_search", "type": "function"}], ' + good[1:],
        '{"top_p": NaN, ' + good[1:],
        good + good,
        good.encode("utf-16"),
        "[" * 100_000,
        "[]",
        gzip.compress(good.encode()),
    ]
    assert {(await rig.client.post("/v1/responses", content=body)).status_code for body in bodies} == {400}
    zipped = await rig.client.post("/v1/responses", content=bodies[-1], headers={"content-encoding": "gzip"})
    assert zipped.status_code == 415
    assert not rig.server.received


@pytest.mark.parametrize(
    ("api", "failure", "passing", "reason"),
    [
        (MESSAGES, anthropic.Failure(401, f"bad key {anthropic.KEY}"), True, "Check ANTHROPIC_API_KEY"),
        (MESSAGES, anthropic.Failure(400, "Your credit balance is too low"), False, "account's credit"),
        (MESSAGES, anthropic.Failure(404, "model: claude-sonnet-5-6"), False, "Check the name"),
        (MESSAGES, anthropic.Failure(302, "Moved"), False, "302"),
        (MESSAGES, anthropic.rate_limited(), True, "429"),
        (MESSAGES, anthropic.OVERLOADED, True, "529"),
        (MESSAGES, anthropic.ERROR_EVENT, True, "Overloaded"),
        (MESSAGES, anthropic.CUT_STREAM, True, "whole reply"),
        (MESSAGES, anthropic.ENDS_EARLY, True, "whole reply"),
        (RESPONSES, openai.Failure(401, "invalid_api_key", openai.KEY), True, "Check OPENAI_API_KEY"),
        (RESPONSES, openai.Failure(429, "insufficient_quota"), False, "account's credit"),
        (RESPONSES, openai.Failure(200, "insufficient_quota"), False, "account's credit"),
        (RESPONSES, openai.Failure(400, "model_not_found"), False, "Check the name"),
        (RESPONSES, openai.Failure(200), True, "500"),
        (CHAT, openai.Cut(clean=True), True, "whole reply"),
    ],
)
async def test_a_failing_api_is_a_fault(open_proxy, api, failure, passing, reason):
    rig = await open_proxy(api, lambda body: failure)
    replies = [await rig.ask(stream=True), await rig.ask(stream=True)]

    fault = rig.proxy.stopped.result()
    assert isinstance(fault, Fault)
    assert (fault.kind, fault.passing, reason in fault.reason) == ("model", passing, True)
    assert len(rig.server.requests) == (12 if passing and "API_KEY" not in reason else 1)
    assert [reply.status_code for reply in replies] == [402, 402]
    assert not any(key in fault.reason + replies[0].text for key in (anthropic.KEY, openai.KEY))


async def test_an_api_that_cannot_be_reached_is_a_passing_fault(open_proxy):
    with openai.OpenAIServer(None) as gone:
        pass
    rig = await open_proxy(RESPONSES, env=gone.env)
    await rig.ask()
    assert rig.proxy.stopped.result().passing


@pytest.mark.parametrize(
    ("api", "failure"),
    [
        (MESSAGES, anthropic.PROMPT_TOO_LONG),
        (MESSAGES, anthropic.Failure(400, f"Your {anthropic.KEY} asked for too much")),
        (MESSAGES, anthropic.Failure(404, "File not found: file_1")),
        (MESSAGES, anthropic.Failure(413, "Too large")),
        (RESPONSES, openai.Failure(400, "context_length_exceeded")),
        (RESPONSES, openai.Failure(200, "context_length_exceeded", openai.KEY)),
    ],
)
async def test_an_error_that_the_request_provoked_goes_to_the_agent(open_proxy, api, failure):
    rig = await open_proxy(api, anthropic.in_order("Fine", failure, "Fine"))
    replies = [await rig.ask(stream=True) for _ in range(3)]
    assert [reply.status_code for reply in replies] == [200, failure.status, 200]
    assert failure.message[-9:] in replies[1].text or "[secret:OPENAI_API_KEY]" in replies[1].text
    assert anthropic.KEY not in replies[1].text and openai.KEY not in replies[1].text
    assert (len(rig.server.requests), rig.proxy.stopped.done()) == (3, False)


@pytest.mark.parametrize(
    ("budget", "cap", "reason"), [(0.05, None, BudgetSpent), (None, 0.05, CostCapReached)]
)
async def test_a_burst_of_calls_cannot_run_far_past_a_limit(open_proxy, budget, cap, reason):
    cent = anthropic.Reply("Hi", output_tokens=1000)
    rig = await open_proxy(MESSAGES, lambda body: cent, meter=Budget(budget).meter(cap))
    replies = await asyncio.gather(*(rig.ask() for _ in range(40)))
    assert isinstance(rig.proxy.stopped.result(), reason)
    assert {reply.status_code for reply in replies} == {200, 402}
    assert 5 <= len(rig.server.requests) <= 12


@pytest.mark.parametrize("keep_alive_s", [0.01, 15])
async def test_a_client_that_hangs_up_is_charged_once(open_proxy, keep_alive_s):
    may_answer = threading.Event()
    rig = await open_proxy(RESPONSES, lambda body: may_answer.wait(20) and "Hi", keep_alive_s=keep_alive_s)
    asking = asyncio.create_task(rig.ask(stream=True))
    await until(lambda: rig.server.requests)
    await asyncio.sleep(0.05)
    asking.cancel()
    await asyncio.sleep(0.05)
    may_answer.set()

    await until(lambda: rig.meter.usage.output_tokens)
    assert (rig.meter.usage.output_tokens, len(rig.server.requests)) == (25, 1)


@pytest.mark.parametrize(
    ("late", "event"),
    [("Hi", "response.completed"), (openai.Failure(400, "invalid_value"), "response.failed")],
)
async def test_a_slow_reply_keeps_the_connection_alive(open_proxy, late, event):
    may_answer = threading.Event()
    rig = await open_proxy(RESPONSES, lambda body: may_answer.wait(20) and late, keep_alive_s=0.01)
    async with rig.client.stream("POST", "/v1/responses", json=RESPONSES[2] | {"stream": True}) as reply:
        lines = reply.aiter_lines()
        assert await anext(lines) == ": waiting"
        may_answer.set()
        assert f"event: {event}" in [line async for line in lines]


async def test_a_call_that_hangs_is_off_the_agents_clock_and_ends_with_the_token(open_proxy):
    may_answer = threading.Event()
    rig = await open_proxy(MESSAGES, lambda body: may_answer.wait(20) and "Hi")
    asking = asyncio.create_task(rig.ask())
    await until(lambda: rig.meter.waited_s > 0.1)
    rig.proxy.revoke()
    assert (await asking).status_code == 401
    may_answer.set()
