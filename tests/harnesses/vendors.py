"""Scripts that play the same part to either vendor's binary."""

from dataclasses import dataclass
from functools import reduce
from operator import add

import genai_prices
from standins import anthropic, openai


@dataclass(frozen=True)
class Run:
    command: str
    background: bool = False


@dataclass(frozen=True)
class Mcp:
    server: str
    tool: str
    arguments: dict


@dataclass(frozen=True)
class Vendor:
    harness: str
    model: str

    @property
    def is_claude(self):
        return self.harness == "claude-code"

    def server(self, script):
        return (anthropic.ModelServer if self.is_claude else openai.OpenAIServer)(script)

    def plays(self, *steps):
        """A step is text, an action, a list of those or a script. The last repeats."""

        def script(body):
            step = steps[min(self._answers_in(body), len(steps) - 1)]
            if callable(step):
                return step(body)
            parts = step if isinstance(step, list) else [step]
            if self.is_claude:
                return reduce(add, map(_for_claude, parts))
            return [openai.think("Planning."), *(_for_codex(body, part) for part in parts)]

        return script

    def _answers_in(self, body):
        if self.is_claude:
            return sum(message["role"] == "assistant" for message in body["messages"])
        return sum(item["type"] == "reasoning" for item in body["input"])


def _for_claude(part):
    match part:
        case Run(command, background):
            return anthropic.call("Bash", command=command, run_in_background=background)
        case Mcp(server, tool, arguments):
            return anthropic.call(f"mcp__{server}__{tool}", arguments)
    return anthropic.say(part) if isinstance(part, str) else part


def _for_codex(body, part):
    match part:
        case Run(command, background):
            return openai.use(body, "exec_command", cmd=command, yield_time_ms=250 if background else 30_000)
        case Mcp(server, tool, arguments):
            return openai.use(body, f"mcp__{server}__{tool}".replace("-", "_"), **arguments)
    return openai.say(part) if isinstance(part, str) else part


def list_price(server, model):
    """What the stand-in's own token counts cost, by the price library's own sum."""
    if isinstance(server, openai.OpenAIServer):
        read, written, total = server.usage["cached_tokens"], 0, server.usage["input_tokens"]
        output = server.usage["output_tokens"]
    else:
        counts = server.usage[model]
        read, written = counts["cache_read_input_tokens"], counts["cache_creation_input_tokens"]
        total, output = counts["input_tokens"] + read + written, counts["output_tokens"]
    usage = genai_prices.Usage(
        input_tokens=total, cache_read_tokens=read, cache_write_tokens=written, output_tokens=output
    )
    return float(genai_prices.calc_price(usage, model).total_price)


CLAUDE_CODE = Vendor("claude-code", "claude-sonnet-5-6")
CODEX = Vendor("codex", "gpt-6.2-sol")
# This model calls Codex's tools one by one, where the newer ones write scripts.
CODEX_WITHOUT_CODE_MODE = Vendor("codex", "gpt-5.5")
