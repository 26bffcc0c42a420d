"""What a call cost, at the list prices that genai-prices holds."""

from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from firegoat_ci.models.providers import provider_of
from firegoat_ci.records.rollout import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice


class CallUsage(Usage):
    # The part of `cache_write_tokens` that is kept for an hour, at a higher price.
    hour_write_tokens: int = 0


def anthropic_usage(usage: Mapping[str, Any]) -> CallUsage:
    """From the `usage` of a Messages API reply."""
    return CallUsage(
        input_tokens=usage.get("input_tokens") or 0,
        output_tokens=usage.get("output_tokens") or 0,
        cache_read_tokens=usage.get("cache_read_input_tokens") or 0,
        cache_write_tokens=usage.get("cache_creation_input_tokens") or 0,
        hour_write_tokens=(usage.get("cache_creation") or {}).get("ephemeral_1h_input_tokens") or 0,
    )


def openai_usage(usage: Mapping[str, Any]) -> Usage:
    """From the `usage` of a Responses or Chat Completions reply, whose input includes cached tokens."""
    details = usage.get("input_tokens_details") or usage.get("prompt_tokens_details") or {}
    read, written = details.get("cached_tokens") or 0, details.get("cache_write_tokens") or 0
    return Usage(
        input_tokens=max(0, (usage.get("input_tokens") or usage.get("prompt_tokens") or 0) - read - written),
        output_tokens=usage.get("output_tokens") or usage.get("completion_tokens") or 0,
        cache_read_tokens=read,
        cache_write_tokens=written,
    )


def has_price(model: str) -> bool:
    return _list_price(model) is not None


def cost(model: str, usage: Usage) -> float | None:
    """US dollars for ONE call, since a long prompt can raise the rates. Null if the price is unknown."""
    price = _list_price(model)
    if price is None:
        return None
    prompt = usage.input_tokens + usage.cache_read_tokens + usage.cache_write_tokens

    # The library's own sum takes ten times as long as this, which the tests hold equal to it.
    def rate(key: str, otherwise: float = 0) -> float:
        listed = vars(price).get(key)
        if listed is None:
            return otherwise
        if not hasattr(listed, "tiers"):
            return float(listed)
        return float(next((t.price for t in reversed(listed.tiers) if prompt > t.start), listed.base))

    fresh = rate("input_mtok")
    write = rate("cache_write_mtok", fresh)
    for_an_hour = usage.hour_write_tokens if isinstance(usage, CallUsage) else 0
    return (
        usage.input_tokens * fresh
        + usage.output_tokens * rate("output_mtok")
        + usage.cache_read_tokens * rate("cache_read_mtok", fresh)
        + (usage.cache_write_tokens - for_an_hour) * write
        + for_an_hour * rate("cache_write_1h_mtok", write)
    ) / 1e6


@lru_cache(maxsize=256)
def _list_price(model: str) -> "ModelPrice | None":
    import genai_prices

    try:
        found = genai_prices.calc_price(genai_prices.Usage(), model, provider_id=provider_of(model))
    except LookupError:
        return None
    return found.model_price if found.model_price.input_mtok is not None else None
