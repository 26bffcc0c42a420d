"""A Harbor task's `task.toml`, and what in it cannot be honoured."""

import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from firegoat_ci.definitions import values
from firegoat_ci.errors import DefinitionError, Problem
from firegoat_ci.text import one_line

MAX_FILE_BYTES = 1 << 20

Positive = Annotated[float, Field(gt=0, le=1e9)]
Pause = Annotated[float, Field(ge=0, le=1e9)]
Size = Annotated[str, Field(pattern=r"(?i)^\s*\d{1,9}(\.\d+)?[KMG]\s*$")]
Text = Annotated[str, Field(pattern=r"^[^\x00]*$")]
Variables = dict[Annotated[str, AfterValidator(values.env_name)], Text]
NetworkMode = Literal["public", "no-network", "allowlist"]


class Table(BaseModel):
    model_config = ConfigDict(extra="allow")

    def unknown_keys(self) -> Iterator[str]:
        yield from self.model_extra or ()
        for name, value in self:
            if isinstance(value, Table):
                yield from (f"{name}.{key}" for key in value.unknown_keys())


class Healthcheck(Table):
    command: Text
    interval_sec: Pause = 5
    timeout_sec: Positive = 30
    start_period_sec: Pause = 0
    start_interval_sec: Pause = 5
    retries: int = 3


class McpServer(Table):
    name: str
    transport: Literal["stdio", "sse", "streamable-http", "http"] = "sse"
    url: str | None = None
    command: str | None = None
    args: list[str] = []
    headers: dict[str, str] = {}

    def as_mcp_json(self) -> dict[str, Any]:
        if self.transport == "stdio":
            return {"command": self.command, "args": self.args}
        return {"type": self.transport.removeprefix("streamable-"), "url": self.url, "headers": self.headers}


class Networked(Table):
    network_mode: NetworkMode | None = None
    allowed_hosts: list[str] = []


class Environment(Networked):
    build_timeout_sec: Positive = 600
    docker_image: str | None = None
    os: str = "linux"
    workdir: Annotated[str, Field(pattern=r"^(/[^\x00]*)?$")] = ""
    env: Variables = {}
    cpus: Positive | None = None
    memory_mb: Positive | None = None
    storage_mb: Positive | None = None
    gpus: int = 0
    gpu_types: list[str] = []
    tpu: dict[str, Any] | None = None
    mcp_servers: list[McpServer] = []
    skills_dir: str | None = None
    healthcheck: Healthcheck | None = None
    # Older spellings, which published tasks still use.
    allow_internet: bool = True
    memory: Size | None = None
    storage: Size | None = None

    @property
    def network(self) -> NetworkMode:
        return self.network_mode or ("public" if self.allow_internet else "no-network")

    @property
    def memory_bytes(self) -> int:
        return _bytes(self.memory_mb, self.memory)

    @property
    def storage_bytes(self) -> int:
        return _bytes(self.storage_mb, self.storage)


class Agent(Networked):
    timeout_sec: Positive | None = None
    user: str | int | None = None


class Verifier(Networked):
    timeout_sec: Positive = 600
    user: str | int | None = None
    env: Variables = {}
    environment_mode: Literal["shared", "separate"] | None = None
    environment: Environment | None = None
    collect: list[Any] = []

    @property
    def separate(self) -> bool:
        return self.environment_mode == "separate" or self.environment is not None


class Solution(Table):
    env: Variables = {}


class Artifact(Table):
    source: Text
    destination: str | None = None
    exclude: list[str] = []
    service: str = "main"


class TaskToml(Table):
    agent: Agent = Agent()
    verifier: Verifier = Verifier()
    environment: Environment = Environment()
    solution: Solution = Solution()
    steps: list[Any] = []
    artifacts: list[Text | Artifact] = []
    # These describe the task, and change nothing in a run of one step.
    schema_version: Any = None
    version: Any = None
    task: Any = None
    metadata: Any = None
    source: Any = None
    multi_step_reward_strategy: Any = None

    def unsupported(self) -> Iterator[str]:
        verifier, network = self.verifier, self.environment.network
        if self.steps:
            yield "several steps (`steps`)"
        if verifier.environment:
            yield from _unsupported_in(verifier.environment, "verifier.environment")
            if verifier.environment.network != network:
                yield "a network of the verifier's own (`verifier.environment.network_mode`)"
        if verifier.separate and any(not isinstance(a, str) and a.exclude for a in self.artifacts):
            yield "artifacts with parts left out (`artifacts.exclude`)"
        if verifier.collect:
            yield "commands that collect state (`verifier.collect`)"
        yield from _unsupported_in(self.environment, "environment")
        for name, phase in (("agent", self.agent), ("verifier", verifier)):
            if phase.network_mode not in (None, network) or phase.allowed_hosts:
                yield f"a network that changes while it runs (`{name}.network_mode`)"
            if not is_root(phase.user):
                yield f"a user other than root (`{name}.user`)"


def _unsupported_in(environment: Environment, name: str) -> Iterator[str]:
    headers = (value for server in environment.mcp_servers for value in server.headers.values())
    needs = {
        "a GPU (`{}.gpus`)": environment.gpus,
        "a TPU (`{}.tpu`)": environment.tpu,
        "a system other than Linux (`{}.os`)": environment.os.lower() != "linux",
        "a list of allowed hosts (`{}.allowed_hosts`)": environment.network == "allowlist"
        or environment.allowed_hosts,
        "skills from its image (`{}.skills_dir`)": environment.skills_dir,
        "a variable in an MCP server's header (`{}.mcp_servers`)": any("${" in value for value in headers),
    }
    return (what.format(name) for what, needed in needs.items() if needed)


def is_root(user: str | int | None) -> bool:
    return set(str(user or "").split(":")) <= {"", "0", "root"}


def _bytes(megabytes: float | None, size: str | None) -> int:
    """0 if neither is given."""
    if megabytes or not size:
        return int((megabytes or 0) * 2**20)
    size = size.strip().upper()
    return int(float(size[:-1]) * (1024 << 10 * "KMG".index(size[-1])))


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise refusal(path, f"It is over {MAX_FILE_BYTES >> 20} MB. Make it smaller.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise refusal(path, f"It cannot be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise refusal(path, "It is not UTF-8 text. Save it as UTF-8.") from error


def read_toml(path: Path) -> TaskToml:
    try:
        return TaskToml.model_validate(tomllib.loads(read_text(path)))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise refusal(path, f"It is not valid TOML: {one_line(str(error))}.") from error
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        raise refusal(path, *map(one_line, faults)) from error


def refusal(path: Path, *messages: str) -> DefinitionError:
    return DefinitionError([Problem(message, str(path)) for message in messages])
