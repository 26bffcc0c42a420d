"""Whose API serves a model, and where that API is."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import urlsplit

from firegoat_ci.errors import UsageError

Provider = Literal["anthropic", "openai"]

KEY_VARIABLES: Mapping[Provider, str] = {"anthropic": "ANTHROPIC_API_KEY", "openai": "OPENAI_API_KEY"}
_URL_VARIABLES: Mapping[Provider, str] = {"anthropic": "ANTHROPIC_BASE_URL", "openai": "OPENAI_BASE_URL"}
_URLS: Mapping[Provider, str] = {
    "anthropic": "https://api.anthropic.com",
    "openai": "https://api.openai.com/v1",
}


@dataclass(frozen=True)
class Endpoint:
    url: str  # as the vendor's variable has it, with no last slash: OpenAI's ends in `/v1`, Anthropic's not
    key: str = field(repr=False)


def provider_of(model: str) -> Provider:
    """A name that is not OpenAI's goes to the Messages API, which local servers speak too."""
    return "openai" if re.match(r"(gpt|chatgpt|codex)-|o\d", model, re.IGNORECASE) else "anthropic"


def endpoint_of(provider: Provider, environ: Mapping[str, str]) -> Endpoint:
    key_variable, url_variable = KEY_VARIABLES[provider], _URL_VARIABLES[provider]
    key = environ.get(key_variable, "").strip()
    if not key:
        raise UsageError(
            f"{key_variable} is not set, and this run needs a model. "
            f"Set it, or give the Action its `{provider}-api-key` input."
        )
    if not re.fullmatch(r"[!-~]+", key):
        raise UsageError(f"{key_variable} holds a space or a character that no key has. Copy the key again.")
    url = environ.get(url_variable, "").strip().rstrip("/") or _URLS[provider]
    if not _is_web_url(url):
        raise UsageError(f"{url_variable} must be a whole http(s) URL, such as {_URLS[provider]}.")
    return Endpoint(url.removesuffix("/v1") if provider == "anthropic" else url, key)


def _is_web_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
