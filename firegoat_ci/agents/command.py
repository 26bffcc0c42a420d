"""The `command` harness: any script or agent CLI of the user's, with the task on its stdin."""

from collections.abc import Sequence

import orjson

from firegoat_ci.agents.protocol import Assignment, Stop
from firegoat_ci.definitions.plan import AgentSpec
from firegoat_ci.errors import Fault
from firegoat_ci.models.providers import provider_of
from firegoat_ci.records.trace import ToolCall
from firegoat_ci.sandbox.output import Output
from firegoat_ci.sandbox.protocol import SharedFolder

CALLS_FROM_SANDBOX = True

_AGENT_DIR = "/.firegoat/agent"
_SKILLS_DIR = "/.firegoat/skills"
_LONGEST_VARIABLE = 120_000  # Linux refuses to start a program with a variable past 128 KiB
_CLOSING_WORDS = 4000
_KILLED = 137


async def prepare(spec: AgentSpec, machine: str | None = None) -> Sequence[SharedFolder]:
    return ()


def start(assignment: Assignment) -> "CommandAgent":
    return CommandAgent(assignment)


class CommandAgent:
    def __init__(self, assignment: Assignment) -> None:
        self._assignment = assignment
        self._runs = 0
        self.can_resume = bool(assignment.spec.resume)

    async def tell(self, message: str) -> Stop:
        spec, sandbox = self._assignment.spec, self._assignment.sandbox
        if not self._runs:
            await self._copy_files()
        script = (spec.resume if self._runs else spec.run) or ""
        self._runs += 1
        call = ToolCall(id=f"command-{self._runs}", name="command", arguments={"command": script})
        self._assignment.trace.add("agent", calls=[call])
        output, breaches = Output(self._assignment.redactor.text), len(sandbox.breaches)
        call.is_error, footer = True, "[stopped before it ended]"
        try:
            # The engine holds the time-out, since waits for the model do not count towards it.
            done = await sandbox.run(
                script, timeout_s=float("inf"), env=self._env(message), stdin=message.encode(), output=output
            )
            call.is_error = bool(done.exit_code)
            footer = f"[exit code {done.exit_code}]" if done.exit_code else ""
        finally:
            call.output = f"{output.text().rstrip()}\n{footer}".strip("\n")
        if done.exit_code == _KILLED and len(sandbox.breaches) > breaches:
            return Stop("limit")
        return Stop("finished", "" if done.exit_code else done.output[-_CLOSING_WORDS:])

    async def close(self) -> None:
        """It holds nothing between runs."""

    async def _copy_files(self) -> None:
        spec, sandbox = self._assignment.spec, self._assignment.sandbox
        try:
            if spec.files:
                await sandbox.copy_in(spec.files, _AGENT_DIR)
            for skill in spec.skills:
                await sandbox.copy_in(skill, f"{_SKILLS_DIR}/{skill.name}")
        except OSError as error:
            raise Fault(
                "setup", f"The agent's files could not be copied in: {error}", passing=False
            ) from error

    def _env(self, message: str) -> dict[str, str]:
        spec, access = self._assignment.spec, self._assignment.access
        env = {}
        if len(message.encode()) < _LONGEST_VARIABLE:
            env["FIREGOAT_PROMPT"] = message.replace("\0", "")
        if spec.files:
            env["FIREGOAT_AGENT_DIR"] = _AGENT_DIR
        if spec.skills:
            env["FIREGOAT_SKILLS_DIR"] = _SKILLS_DIR
        if spec.mcp_servers:
            env["FIREGOAT_MCP_CONFIG"] = orjson.dumps({"mcpServers": spec.mcp_servers}, default=dict).decode()
        if access and spec.model:
            vendor = provider_of(spec.model).upper()
            url = access.url + ("/v1" if vendor == "OPENAI" else "")
            env |= {
                "FIREGOAT_MODEL": spec.model,
                "FIREGOAT_MODEL_URL": url,
                "FIREGOAT_MODEL_KEY": access.token,
            }
            # A key of that name in the prompt's `env` is the product's own, and must go where it always does.
            if f"{vendor}_API_KEY" not in self._assignment.env:
                env |= {f"{vendor}_BASE_URL": url, f"{vendor}_API_KEY": access.token}
        return env | dict(self._assignment.env)
