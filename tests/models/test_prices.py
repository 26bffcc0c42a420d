import genai_prices
import pytest
from hypothesis import given
from hypothesis import strategies as st

from firegoat_ci.models.prices import anthropic_usage, cost, has_price, openai_usage
from firegoat_ci.models.providers import provider_of
from firegoat_ci.records.rollout import Usage

counts = st.integers(0, 300_000)
CLAUDES = ["claude-opus-5-6", "claude-sonnet-5-6", "claude-haiku-5-5", "claude-haiku-4-5-20251001"]


def library_price(model, usage, **flavor):
    found = genai_prices.extract_usage(
        {"model": model, "usage": usage}, provider_id=provider_of(model), **flavor
    )
    return pytest.approx(float(found.calc_price().total_price))


@given(st.sampled_from(CLAUDES), counts, counts, counts, counts, counts)
def test_anthropic_costs_equal_the_price_librarys(model, fresh, output, read, short, long):
    usage = {
        "input_tokens": fresh,
        "output_tokens": output,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": short + long,
        "cache_creation": {"ephemeral_5m_input_tokens": short, "ephemeral_1h_input_tokens": long},
    }
    assert cost(model, anthropic_usage(usage)) == library_price(model, usage)


@given(st.sampled_from(["gpt-6.2-sol", "gpt-5.5"]), counts, counts, counts)
def test_openai_costs_equal_the_price_librarys(model, fresh, output, read):
    usage = {
        "input_tokens": fresh + read,
        "output_tokens": output,
        "input_tokens_details": {"cached_tokens": read},
    }
    chat = {
        "prompt_tokens": fresh + read,
        "completion_tokens": output,
        "prompt_tokens_details": {"cached_tokens": read},
    }
    assert cost(model, openai_usage(usage)) == library_price(model, usage, api_flavor="responses")
    assert openai_usage(chat) == openai_usage(usage)


def test_a_long_prompt_raises_the_rate_and_an_unknown_price_is_null():
    assert cost("claude-haiku-5-5", Usage(input_tokens=100_000)) == pytest.approx(0.01)
    assert cost("claude-haiku-5-5", Usage(input_tokens=200_000)) == pytest.approx(0.1)
    assert cost("my-local-model", Usage(input_tokens=1)) is None
    assert has_price("claude-sonnet-5-6") and not has_price("my-local-model")
