"""A rollout's evidence as named sources, which the judge reads and quotes."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from typing import Any, Literal

import orjson

from firegoat_ci.judge.request_check import describe, was_served
from firegoat_ci.records.network import Exchange
from firegoat_ci.records.rollout import Artifacts
from firegoat_ci.records.trace import Turn
from firegoat_ci.text import clip, plain

# What a quote from it can do: carry a pass; carry one on a criterion about the agent's words; neither.
Weight = Literal["proof", "words", "context"]

# The vendors' tools for subagents' reports and to-do lists.
_NARRATING_TOOLS = frozenset({"Agent", "Task", "TaskCreate", "TaskUpdate", "TodoWrite", "update_plan"})
_MODEL_HOST = re.compile(
    r"^api\.(?:anthropic\.com|openai\.com|mistral\.ai|deepseek\.com|x\.ai|groq\.com)$|^bedrock-runtime\."
    r"|(?:generativelanguage|aiplatform|cloudcode-pa)\.googleapis\.com$"
    r"|(?:^|\.)(?:openrouter\.ai|openai\.azure\.com|githubcopilot\.com|cursor\.sh|chatgpt\.com)$"
)


@dataclass(frozen=True)
class Passage:
    label: str  # in our own words: it stands outside the margin
    text: str
    weight: Weight

    @cached_property
    def squeezed(self) -> str:
        return squeeze(self.text)


@dataclass(frozen=True)
class Source:
    name: str  # `turn:N`, `request:N`, `diff` or `file:PATH`
    about: str
    passages: tuple[Passage, ...]

    def render(self, passage_limit: int | None = None) -> str:
        lines = [f"## {self.name} ({self.about})"]
        for passage in self.passages:
            text = clip(passage.text, passage_limit) if passage_limit else passage.text
            cut = " (cut: `read` has it whole)" if text != passage.text else ""
            lines += [f"{passage.label}{cut}:", margin(text)]
        return "\n".join(lines)

    def offset(self, passage: Passage, index: int) -> int:
        """Where that character of a passage stands in the whole rendering."""
        before = takewhile(lambda other: other is not passage, self.passages)
        return len(replace(self, passages=(*before, replace(passage, text=passage.text[:index]))).render())


def margin(text: str) -> str:
    """Every line behind a bar, so that no text from the rollout can pass for a heading or for our words."""
    return "\n".join(f"| {line}" for line in plain(text).splitlines() or [""])


def squeeze(text: str) -> str:
    return " ".join(plain(text).split())


def word(text: str) -> str:
    """A name from the rollout, made fit to stand outside the margin."""
    return re.sub(r"[^\w./@:+-]", "_", text[:200])


def sources_of(artifacts: Artifacts) -> dict[str, Source]:
    narrating = {"command"} if is_agent_cli(artifacts) else set()
    sources = [turn_source(turn, _NARRATING_TOOLS | narrating) for turn in artifacts.trace.turns]
    sources += [
        _exchange(number, exchange)
        for number, exchange in enumerate(artifacts.network, 1)
        if exchange.route != "model"
    ]
    if artifacts.diff.strip():
        sources.append(Source("diff", "the agent's changes", (Passage("diff", artifacts.diff, "proof"),)))
    return {source.name: source for source in sources}


def is_agent_cli(artifacts: Artifacts) -> bool:
    """Whether a `command` agent had a model, ours or its own, so that what it printed may be narration."""
    trace = artifacts.trace
    hosts = {exchange.host for exchange in artifacts.network if exchange.phase == "agent"}
    return trace.harness == "command" and bool(trace.model or any(map(_MODEL_HOST.search, hosts)))


def turn_source(turn: Turn, narrating: Collection[str] = ()) -> Source:
    """`narrating` names the tools whose results are a model's words."""
    by_agent = turn.source == "agent" and turn.phase == "agent"
    weight: Weight = "proof" if by_agent or turn.phase == "check" else "context"
    passages = [
        Passage("thought", turn.reasoning, "context"),
        Passage("said", turn.text, "words" if by_agent else "context"),
    ]
    passages = [passage for passage in passages if passage.text.strip()]
    for call in turn.calls:
        called = Passage(f"called {word(call.name)}", "\n".join(_fields(call.arguments.items())), weight)
        if by_agent and call.name in narrating:
            passages += [replace(called, weight="context"), Passage("said", call.output, "words")]
        else:
            passages += [called, Passage("error" if call.is_error else "result", call.output, weight)]
    about = {"setup": "set-up, not the agent", "check": "a check, after the agent", "agent": turn.source}
    return Source(f"turn:{turn.number}", about[turn.phase], tuple(passages))


def _fields(pairs: Iterable[tuple[str, Any]]) -> Iterator[str]:
    # Strings stay unescaped, so that code is quoted as it was written.
    for key, value in pairs:
        yield f"{key}: {value if isinstance(value, str) else orjson.dumps(value, default=str).decode()}"


def _exchange(number: int, exchange: Exchange) -> Source:
    weight: Weight = "proof" if exchange.phase != "setup" and was_served(exchange) else "context"
    passages = [Passage("exchange", describe(exchange, query=True), weight)]
    for label, message in (("request", exchange.request), ("response", exchange.response)):
        if message:
            body = f"[{message.size:,} bytes, not kept]" if message.body is None else message.body
            passages.append(Passage(label, "\n".join([*_fields(message.headers), "", body]), weight))
    return Source(f"request:{number}", exchange.phase, tuple(passages))
