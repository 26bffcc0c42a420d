"""Which harness takes which model."""

import re
from collections.abc import Mapping
from dataclasses import replace

from firegoat_ci.definitions.plan import DEFAULT_MODEL, AgentSpec

DEFAULT_MODELS: Mapping[str, str | None] = {
    "builtin": DEFAULT_MODEL,
    "claude-code": DEFAULT_MODEL,
    "codex": "gpt-6.2-sol",
    "command": None,
}


def is_anthropic(model: str) -> bool:
    return bool(re.search(r"(?:^|[./])claude-\w", model))  # gateways and clouds put a prefix before it


def is_openai(model: str) -> bool:
    return bool(re.match(r"(?:gpt|chatgpt|codex)-\w|o\d", model))


def agent_fault(agent: AgentSpec) -> str | None:
    """Why this agent cannot run."""
    if agent.harness == "command":
        if not agent.run:
            return "A `command` agent needs a `run` script."
    elif agent.run or agent.resume or agent.files:
        return "`run`, `resume` and `files` are for `harness: command`. Add that, or remove them."
    if agent.version and agent.harness not in ("claude-code", "codex"):
        return "`version` pins the `claude-code` or `codex` harness only. Remove it."
    if agent.model and not _takes(agent.harness, agent.model):
        vendor = "OpenAI" if agent.harness == "codex" else "Anthropic"
        return (
            f"The harness {agent.harness} cannot use the model '{agent.model}'. "
            f"It takes {vendor}'s full ids, such as {DEFAULT_MODELS[agent.harness]}."
        )
    return None


def chosen_agents(listed: tuple[AgentSpec, ...], harness: str | None, model: str | None) -> list[AgentSpec]:
    """A prompt's agents under `--harness` and `--model`."""
    agents = [agent for agent in listed if harness in (None, agent.harness)]
    if harness and not agents:
        first = listed[0]
        kept = first.model if first.model and _takes(harness, first.model) else DEFAULT_MODELS[harness]
        agents = [AgentSpec(harness=harness, model=kept, mcp_servers=first.mcp_servers, skills=first.skills)]
    if model:
        agents = [agent for agent in agents if _takes(agent.harness, model)] or agents
        agents = [replace(agent, model=model) for agent in agents]
    return list({label(agent): agent for agent in agents}.values())


def label(agent: AgentSpec) -> str:
    return f"{agent.harness}:{agent.model}" if agent.model else agent.harness


def _takes(harness: str, model: str) -> bool:
    return harness == "command" or (is_openai if harness == "codex" else is_anthropic)(model)
