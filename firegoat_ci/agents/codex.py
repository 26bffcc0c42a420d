"""The `codex` harness: OpenAI's own binary, from the package that PyPI's openai-codex installs."""

import json
from collections.abc import Sequence

from firegoat_ci.agents.builtin_skills import read_skills
from firegoat_ci.agents.codex_events import CodexEvents
from firegoat_ci.agents.protocol import Agent, Assignment
from firegoat_ci.agents.vendor import MCP_START_S, PATIENCE_MS, Launch, VendorAgent
from firegoat_ci.agents.vendor_binary import Binary
from firegoat_ci.agents.vendor_setup import Place, mcp_servers
from firegoat_ci.definitions.plan import AgentSpec
from firegoat_ci.errors import UsageError
from firegoat_ci.models.stream import Json
from firegoat_ci.sandbox.protocol import SharedFolder

CALLS_FROM_SANDBOX = True
BINARY = Binary(
    package="openai-codex-cli-bin", pinned="0.173.0", folder="codex_cli_bin/", program="bin/codex"
)

_SETTINGS: Json = {
    "model_provider": "firegoat",
    "approval_policy": "never",
    "sandbox_mode": "danger-full-access",  # it is in a sandbox already
    "allow_login_shell": False,  # /etc/profile would replace the image's PATH
    "web_search": "disabled",
    "check_for_update_on_startup": False,
    "analytics": {"enabled": False},
    "feedback": {"enabled": False},
    "mcp_optional_startup_grace_ms": MCP_START_S * 1000,  # or it starts without a slow server's tools
    # These call OpenAI's other hosts, run at the provider, or carry on after the agent has stopped.
    "features": dict.fromkeys(
        ("plugins", "apps", "image_generation", "goals", "unbounded_connection_retries"), False
    ),
}


async def prepare(spec: AgentSpec, machine: str | None = None) -> Sequence[SharedFolder]:
    for name, server in spec.mcp_servers.items():
        if server.get("type") == "sse":
            raise UsageError(f"Codex cannot use the MCP server {name}, of type sse. Use http or stdio.")
    read_skills(spec.skills)
    return [await BINARY.fetch(spec.version, machine)]


def start(assignment: Assignment) -> Agent:
    return Codex(assignment, CodexEvents(assignment.trace, assignment.redactor.text))


class Codex(VendorAgent[CodexEvents]):
    async def _configure(self, place: Place, shared: str) -> Launch:
        spec, ours, theirs = (
            self._assignment.spec,
            {"CODEX_HOME": place.folder},
            place.named("OPENAI_", "CODEX_"),
        )
        provider = {
            "name": "Firegoat CI",
            "base_url": f"{self._access.url}/v1",
            "experimental_bearer_token": self._access.token,
            "wire_api": "responses",
            "http_headers": self._headers,
            # The proxy does the retrying.
            "request_max_retries": 0,
            "stream_max_retries": 0,
            "stream_idle_timeout_ms": PATIENCE_MS,
        }
        servers = await mcp_servers(place, spec.mcp_servers, list(ours))
        settings = _SETTINGS | {
            "model": spec.model,
            "model_providers": {"firegoat": provider},
            "mcp_servers": {name: _mcp_server(server) for name, server in servers.items()},
            # It can hide variables with KEY, SECRET or TOKEN in their names from the agent's commands.
            "shell_environment_policy": {
                "ignore_default_excludes": True,
                "exclude": list(ours),
                "set": theirs,
            },
        }
        await place.write(
            "config.toml", "".join(f"{name} = {_toml(value)}\n" for name, value in settings.items())
        )
        return Launch([f"{shared}/{BINARY.program}", "app-server"], ours, list(theirs))


def _mcp_server(server: Json) -> Json:
    if "url" in server:
        server = {"url": server["url"], "http_headers": server["headers"]}
    return server | {"startup_timeout_sec": MCP_START_S}


def _toml(value: object) -> str:
    """But for tables and the DEL character, TOML's values are written as JSON's."""
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_toml(name)} = {_toml(item)}' for name, item in value.items())}}}"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
