"""What `skills` and `mcp-servers` add to the builtin agent: tools, and notes for its system prompt."""

import asyncio
import re
from collections.abc import Container
from contextlib import AsyncExitStack
from functools import partial

import orjson

from firegoat_ci.agents.builtin_skills import read_skills, skills_note
from firegoat_ci.agents.builtin_tools import Tool, ToolFailed, shown
from firegoat_ci.agents.mcp_client import McpClient
from firegoat_ci.agents.mcp_transports import McpError, transport_for
from firegoat_ci.agents.protocol import Assignment
from firegoat_ci.agents.vendor_setup import mcp_servers, settle
from firegoat_ci.errors import Fault
from firegoat_ci.models.stream import Json, is_deeper

_LONGEST_TEXT = 8000  # of a description, of a server's instructions, or of its last words
_LONGEST_NAME = 64
_LARGEST_SCHEMA = 100_000
_DEEPEST_SCHEMA = 50


async def extras(job: Assignment, held: AsyncExitStack) -> tuple[list[Tool], list[str]]:
    """A server that fails to start is the product's failure: it is traced, and the agent goes on."""
    try:
        place = await settle(job)
        servers = await mcp_servers(place, job.spec.mcp_servers, ours=())
    except OSError as error:
        raise Fault(
            "setup", f"Cannot set up the agent's skills and MCP servers: {error}", passing=False
        ) from error
    notes = [skills_note(read_skills(job.spec.skills), f"{place.folder}/skills")] if job.spec.skills else []
    clients = {name: McpClient(transport_for(job.sandbox, server)) for name, server in servers.items()}
    for client in clients.values():
        held.push_async_callback(client.close)
    failures = await asyncio.gather(*(client.start() for client in clients.values()), return_exceptions=True)
    tools: dict[str, Tool] = {}
    for (name, client), failure in zip(clients.items(), failures, strict=True):
        if isinstance(failure, McpError):
            _trace(job, f"The MCP server {name} did not start: {failure}")
            await client.close()
        elif failure:
            raise failure
        else:
            _add_tools(job, name, client, tools)
            if client.instructions.strip():
                instructions = shown(client.instructions, job.redactor.known_values, _LONGEST_TEXT)
                notes.append(f"The MCP server {name} gives these instructions:\n{instructions}")
    return list(tools.values()), notes


def _trace(job: Assignment, text: str) -> None:
    job.trace.add("system", shown(text, job.redactor.text, _LONGEST_TEXT))


def _add_tools(job: Assignment, server: str, client: McpClient, tools: dict[str, Tool]) -> None:
    left_out = []
    for listed in client.tools:
        # The API refuses a whole request over one bad tool, which would leave the rollout ungraded.
        if flaw := _flaw(listed.input_schema):
            left_out.append(f"- {listed.name}: its input schema {flaw}")
            continue
        schema = job.redactor.value(listed.input_schema)
        description = listed.description or ""
        if rules := {key: schema.pop(key) for key in ("oneOf", "anyOf", "allOf") if key in schema}:
            description += f"\nThe input must also match: {orjson.dumps(rules).decode()}"
        name = _free_name(f"mcp__{server}__{listed.name}", tools)
        description = shown(description, job.redactor.known_values, _LONGEST_TEXT)
        tools[name] = Tool(
            name, description, {**schema, "type": "object"}, partial(_call, client, listed.name)
        )
    if left_out:
        _trace(job, "\n".join([f"The agent cannot use these tools of the MCP server {server}:", *left_out]))


async def _call(client: McpClient, name: str, arguments: Json) -> str:
    try:
        return await client.call(name, arguments)
    except McpError as error:
        raise ToolFailed(str(error)) from error


def _free_name(wanted: str, taken: Container[str]) -> str:
    name = stem = re.sub(r"[^A-Za-z0-9_-]", "_", wanted)[:_LONGEST_NAME]
    number = 1
    while name in taken:
        number += 1
        name = f"{stem[: _LONGEST_NAME - 5]}_{number}"
    return name


def _flaw(schema: Json) -> str | None:
    from jsonschema import Draft202012Validator, FormatChecker, SchemaError

    if is_deeper(schema, _DEEPEST_SCHEMA) or len(orjson.dumps(schema)) > _LARGEST_SCHEMA:
        return f"is over {_LARGEST_SCHEMA:,} bytes long or {_DEEPEST_SCHEMA} levels deep."
    try:
        # Patterns are ECMAScript's, which Python's `re` would wrongly refuse.
        Draft202012Validator.check_schema(schema, format_checker=FormatChecker(formats=()))
    except SchemaError as error:
        return f"is not valid JSON Schema 2020-12: {error.message}"
    if schema.get("type", "object") != "object":
        return "is not of type `object`."
    if not all(re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", key) for key in schema.get("properties", ())):
        return "names a property with other than 1 to 64 letters, digits, `_`, `.` and `-`."
    return None
