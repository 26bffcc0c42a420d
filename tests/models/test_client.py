import asyncio
import socket
import threading
import time
from contextlib import asynccontextmanager

import pytest
from pydantic import BaseModel, Field
from standins import anthropic as api

from firegoat_ci.errors import BudgetSpent, CostCapReached, Fault, UsageError
from firegoat_ci.models.backoff import ATTEMPTS, ATTEMPTS_WHILE_DOWN, Backoff, CallFailed
from firegoat_ci.models.budget import Budget
from firegoat_ci.models.client import ContextFull, Models

MODEL = "claude-sonnet-5-6"
HELLO = {"model": MODEL, "messages": [{"role": "user", "content": "Hello"}]}
A_DIME = api.Reply("Done", output_tokens=10_000)


@asynccontextmanager
async def serving(script, **environ):
    with api.ModelServer(script) as server:
        models = Models({**server.env, **environ})
        await models.warm()
        try:
            yield models, server
        finally:
            await models.close()


@pytest.fixture
def meter():
    return Budget(None).meter()


async def test_a_reply_goes_back_into_the_conversation_as_it_came(meter):
    first = api.say("Looking — now.", thinking="Where is it?") + api.bash("ls 'é'")
    async with serving(api.steps(first, "Found.")) as (models, server):
        settings = {"model": MODEL, "thinking": {"type": "adaptive", "display": "summarized"}}
        message = await models.create(meter, **settings, messages=HELLO["messages"])
        thought, text, call = message.content
        assert (thought.thinking, text.text, call.input) == (
            "Where is it?",
            "Looking — now.",
            {"command": "ls 'é'"},
        )
        result = {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": call.id, "content": "a"}],
        }
        for said in (message.to_param(), {"role": "assistant", "content": message.content}):
            second = await models.create(meter, **settings, messages=[*HELLO["messages"], said, result])
            assert second.content[-1].text == "Found."
    assert server.headers[0]["authorization"] == f"Bearer {api.KEY}"


async def test_every_passing_failure_is_retried_and_its_tokens_are_counted(meter):
    failures = [api.rate_limited(), api.OVERLOADED, api.Failure(500), api.ERROR_EVENT, api.CUT_STREAM]
    async with serving(api.in_order(*failures, api.ENDS_EARLY, api.SCHEMA_FAILED, "Hi")) as (models, server):
        message = await models.create(meter, **HELLO)
    assert message.content[-1].text == "Hi" and len(server.requests) == 8
    billed = server.usage[MODEL]
    assert (meter.usage.input_tokens, meter.usage.output_tokens) == (
        billed["input_tokens"],
        billed["output_tokens"],
    )
    assert meter.usage.input_tokens == 5 * message.usage.input_tokens
    assert meter.usage.cost_usd == pytest.approx(
        (2 * billed["input_tokens"] + 10 * billed["output_tokens"]) / 1e6
    )


async def test_no_call_is_lost_when_three_in_ten_fail(meter):
    async with serving(api.flaky(lambda _: "Hi"), FIREGOAT_RETRY_SECONDS="0.0002") as (models, server):
        for _ in range(15):
            replies = await asyncio.gather(*(models.reply(meter, **HELLO) for _ in range(10)))
            assert {reply["content"][-1]["text"] for reply in replies} == {"Hi"}
    assert len(server.requests) > 180


@pytest.mark.parametrize(
    ("failure", "said"),
    [
        (
            api.Failure(401, f"{api.KEY} is invalid"),
            "401: [secret:ANTHROPIC_API_KEY] is invalid. Check ANTHROPIC_API_KEY",
        ),
        (api.Failure(404, "model: x"), "Check the model's name"),
        (api.Failure(429, "Spend limit", {"x-should-retry": "false"}), "429: Spend limit"),
        (api.Failure(307, "Moved", {"location": "/elsewhere"}), "307"),
    ],
)
async def test_a_lasting_failure_is_a_fault_at_once(meter, failure, said):
    async with serving(lambda _: failure) as (models, server):
        with pytest.raises(Fault) as raised:
            await models.create(meter, **HELLO)
    assert said in raised.value.reason
    assert (raised.value.kind, len(server.requests)) == ("model", 1)
    assert raised.value.passing == (failure.status == 401)


async def test_an_api_that_is_down_is_given_up_on_sooner_until_it_is_back(meter):
    script = api.in_order(
        *[api.OVERLOADED] * (ATTEMPTS + ATTEMPTS_WHILE_DOWN), "Hi", *[api.OVERLOADED] * 5, "Hi"
    )
    async with serving(script, FIREGOAT_RETRY_SECONDS="0.0002") as (models, _):
        for tries in (ATTEMPTS, ATTEMPTS_WHILE_DOWN):
            with pytest.raises(Fault, match=f"529.*tried {tries} times") as raised:
                await models.reply(meter, **HELLO)
            assert raised.value.passing
        for _ in range(2):
            assert (await models.reply(meter, **HELLO))["stop_reason"] == "end_turn"


async def test_a_long_outage_is_given_up_on_before_all_attempts_are_used(meter):
    async def hung():
        raise CallFailed("Nothing came.")

    with pytest.raises(Fault, match=f"tried {ATTEMPTS_WHILE_DOWN} times"):
        await Backoff(0.001, longest_outage_s=0).run(meter, hung)


async def test_a_refused_connection_is_a_passing_fault(meter):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        async with serving(None, ANTHROPIC_BASE_URL=url, FIREGOAT_RETRY_SECONDS="0") as (models, _):
            with pytest.raises(Fault, match="connection to the model's API failed") as raised:
                await models.reply(meter, **HELLO)
    assert raised.value.passing


async def test_all_wait_together_for_a_capped_retry_after_and_the_wait_shows_while_it_lasts():
    first, second = Budget(None).meter(), Budget(None).meter()
    arrivals = []

    def script(_):
        arrivals.append(time.monotonic())
        return api.rate_limited(retry_after=86_400) if len(arrivals) == 1 else "Hi"

    async with serving(script, FIREGOAT_RETRY_SECONDS="0.01") as (models, _):
        limited = asyncio.create_task(models.reply(first, **HELLO))
        while not first.waited_s:
            await asyncio.sleep(0)
        assert not limited.done()
        await asyncio.gather(limited, models.reply(second, **HELLO))
    assert min(arrivals[1:]) - arrivals[0] >= 0.6
    assert first.waited_s >= 0.6 and second.waited_s > 0


async def test_an_api_that_hangs_does_not_run_the_agents_clock(meter):
    release = threading.Event()
    async with serving(lambda _: release.wait() and "Hi") as (models, _):
        hanging = asyncio.create_task(models.reply(meter, **HELLO))
        async with asyncio.timeout(30):
            while meter.waited_s < 0.1:
                await asyncio.sleep(0.01)
        release.set()
        await hanging
    waited_s = meter.waited_s
    await asyncio.sleep(0.05)
    assert meter.waited_s == waited_s


async def test_many_calls_at_once_pass_the_budget_by_less_than_one_call():
    budget = Budget(1.05)

    async def spend(meter):
        with pytest.raises(BudgetSpent, match=r"\$1.05"):
            while True:
                await models.reply(meter, **HELLO)

    async with serving(lambda _: A_DIME) as (models, server):
        await models.reply(budget.meter(), **HELLO)
        await asyncio.gather(*(spend(budget.meter()) for _ in range(32)))
    assert len(server.requests) == 11 and budget.exhausted


async def test_a_cancelled_call_gives_its_place_in_the_budget_back():
    budget, release = Budget(0.15), threading.Event()
    async with serving(api.in_order(A_DIME, lambda _: release.wait() and A_DIME, A_DIME)) as (models, server):
        await models.reply(budget.meter(), **HELLO)
        stuck = asyncio.create_task(models.reply(budget.meter(), **HELLO))
        while len(server.requests) < 2:
            await asyncio.sleep(0.005)
        queued = asyncio.create_task(models.reply(budget.meter(), **HELLO))
        await asyncio.sleep(0.02)
        assert len(server.requests) == 2
        stuck.cancel()
        assert (await queued)["stop_reason"] == "end_turn"
        release.set()


async def test_the_cap_counts_the_agents_calls_but_not_the_apis_failures():
    meter = Budget(None).meter(cap_usd=0.15)
    wasted = api.Reply("{", stop_reason="schema_enforcement_failed", output_tokens=100_000)
    async with serving(api.in_order(wasted, A_DIME)) as (models, _):
        for _ in range(2):
            await models.reply(meter, **HELLO)
        with pytest.raises(CostCapReached):
            await models.reply(meter, **HELLO)
    assert meter.usage.cost_usd == meter.budget.spent_usd == pytest.approx(1.2, abs=0.001)


async def test_one_unknown_price_makes_the_cost_null_for_good(meter):
    async with serving(lambda _: "Hi") as (models, _):
        for model in ("my-local-model", MODEL):
            await models.reply(meter, **{**HELLO, "model": model})
    assert meter.usage.cost_usd is None and meter.usage.input_tokens > 0


async def test_a_full_context_is_no_fault(meter):
    async with serving(api.in_order(api.PROMPT_TOO_LONG, api.Failure(413), api.CONTEXT_EXCEEDED)) as (
        models,
        _,
    ):
        for _ in range(3):
            with pytest.raises(ContextFull):
                await models.create(meter, **HELLO)


class Rating(BaseModel):
    stars: int = Field(ge=1, le=5)


async def test_ask_takes_only_a_whole_answer_in_the_form(meter):
    cut = api.Reply('{"stars": 1}', stop_reason="max_tokens")
    script = api.in_order(cut, api.answer({"stars": 9}), api.answer({"stars": 4}), api.REFUSAL)
    async with serving(script) as (models, _):
        assert await models.ask(meter, MODEL, "Rate.", "This.", Rating) == Rating(stars=4)
        with pytest.raises(Fault, match="refusal"):
            await models.ask(meter, MODEL, "Rate.", "This.", Rating)


def test_endpoints_come_from_the_environ_that_was_passed():
    models = Models(
        {
            "ANTHROPIC_API_KEY": " key\n",
            "ANTHROPIC_BASE_URL": "https://llm.test/a/v1/",
            "OPENAI_API_KEY": "k2",
        }
    )
    assert (models.endpoint("anthropic").url, models.endpoint("anthropic").key) == (
        "https://llm.test/a",
        "key",
    )
    assert models.endpoint("openai").url == "https://api.openai.com/v1"
    assert models.secrets == {"ANTHROPIC_API_KEY": "key", "OPENAI_API_KEY": "k2"}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ANTHROPIC_API_KEY", ""),
        ("ANTHROPIC_API_KEY", "“key”"),
        ("ANTHROPIC_BASE_URL", "llm.test"),
        ("ANTHROPIC_BASE_URL", "http://llm.test:port"),
        ("FIREGOAT_RETRY_SECONDS", "soon"),
        ("FIREGOAT_RETRY_SECONDS", "nan"),
    ],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(UsageError, match=name):
        Models({"ANTHROPIC_API_KEY": "key", name: value}).endpoint("anthropic")
