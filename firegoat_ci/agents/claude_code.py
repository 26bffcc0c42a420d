"""The `claude-code` harness: Anthropic's own binary, from PyPI's claude-agent-sdk."""

import json
import re
import time
from collections.abc import Sequence

from firegoat_ci.agents.builtin_skills import read_skills
from firegoat_ci.agents.claude_code_events import ClaudeCodeEvents
from firegoat_ci.agents.protocol import Agent, Assignment
from firegoat_ci.agents.vendor import MCP_START_S, PATIENCE_MS, Launch, VendorAgent
from firegoat_ci.agents.vendor_binary import Binary
from firegoat_ci.agents.vendor_setup import Place, assignments, mcp_servers
from firegoat_ci.definitions.plan import AgentSpec
from firegoat_ci.sandbox.protocol import Process, SharedFolder

CALLS_FROM_SANDBOX = True
BINARY = Binary(
    package="claude-agent-sdk", pinned="0.2.205", folder="claude_agent_sdk/_bundled/", program="claude"
)

_FLAGS = (
    *("--print", "--verbose", "--input-format", "stream-json", "--output-format", "stream-json"),
    *("--replay-user-messages", "--dangerously-skip-permissions", "--strict-mcp-config"),
    # One runs at the provider, two would act after the rollout, and one moves the work away from the checks.
    *("--disallowedTools", "WebSearch,CronCreate,ScheduleWakeup,EnterWorktree"),
    # WebFetch would first ask api.anthropic.com about each domain.
    *("--settings", '{"skipWebFetchPreflight": true}'),
)
_SETTINGS = {
    "IS_SANDBOX": "1",  # or it refuses to skip permissions as root
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST": "1",  # the workspace's own settings cannot redirect it
    "CLAUDE_CODE_NO_MODEL_FALLBACK": "1",
    "CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS": "1",
    "CLAUDE_CODE_MAX_RETRIES": "2",  # the proxy does the retrying
    "API_TIMEOUT_MS": str(PATIENCE_MS),
    "CLAUDE_STREAM_IDLE_TIMEOUT_MS": str(PATIENCE_MS),
    "CLAUDE_STREAM_FIRST_BYTE_TIMEOUT_MS": str(PATIENCE_MS),
    "MCP_TIMEOUT": str(MCP_START_S * 1000),
}
# Subagents and side calls would otherwise ask for models that the token does not buy.
_MODEL_VARIABLES = (
    "CLAUDE_CODE_SUBAGENT_MODEL",
    *(f"ANTHROPIC_DEFAULT_{family}_MODEL" for family in ("HAIKU", "SONNET", "OPUS", "FABLE")),
)
_BACKGROUND_WAIT_S = 60
_POLL_S = 0.25
_LISTENING = re.compile(r":([0-9A-F]{4}) 0+:0000 0A ")


async def prepare(spec: AgentSpec, machine: str | None = None) -> Sequence[SharedFolder]:
    read_skills(spec.skills)
    return [await BINARY.fetch(spec.version, machine)]


def start(assignment: Assignment) -> Agent:
    return ClaudeCode(assignment, ClaudeCodeEvents(assignment.trace, assignment.redactor.text))


class ClaudeCode(VendorAgent[ClaudeCodeEvents]):
    _ports_at_start: frozenset[str] = frozenset()

    async def _configure(self, place: Place, shared: str) -> Launch:
        spec, model = self._assignment.spec, str(self._assignment.spec.model)
        ours = _SETTINGS | dict.fromkeys(_MODEL_VARIABLES, model)
        ours |= {
            "ANTHROPIC_BASE_URL": self._access.url,
            "ANTHROPIC_API_KEY": self._access.token,
            "ANTHROPIC_CUSTOM_HEADERS": "\n".join(
                f"{name}: {value}" for name, value in self._headers.items()
            ),
            "CLAUDE_CONFIG_DIR": place.folder,
            "CLAUDE_ENV_FILE": f"{place.folder}/commands.sh",  # read before each of the agent's commands
        }
        theirs = place.named("ANTHROPIC_", "CLAUDE", "BUN_", *ours)
        await place.write("commands.sh", assignments(theirs, unset=ours))
        servers = await mcp_servers(place, spec.mcp_servers, list(ours))
        config = await place.write("mcp.json", json.dumps({"mcpServers": servers}))
        self._ports_at_start = await self._ports()
        argv = [f"{shared}/{BINARY.program}", *_FLAGS, "--mcp-config", config, f"--model={model}"]
        return Launch(argv, ours, list(theirs))

    async def _work(self, process: Process) -> None:
        await self._until_rest(process)
        while await self._wakes(process):
            await self._until_rest(process)

    async def _wakes(self, process: Process) -> bool:
        """Whether it goes on. It may rest until a background build ends, but a server never does."""
        events, deadline = self._events, time.monotonic() + _BACKGROUND_WAIT_S
        if not events.background_commands or not events.stop or events.stop.ending != "finished":
            return False
        while events.at_rest and not self._exited and time.monotonic() < deadline:
            if not events.background_commands:
                deadline = min(deadline, time.monotonic() + 1)
            elif len(await self._ports() - self._ports_at_start) >= events.background_commands:
                break
            await self._exchange(process, _POLL_S)
        return not (events.at_rest or self._exited)

    async def _ports(self) -> frozenset[str]:
        listing = await self._assignment.sandbox.run(
            "grep -h ' 0A ' /proc/net/tcp /proc/net/tcp6", timeout_s=5
        )
        return frozenset(_LISTENING.findall(listing.output))
