"""Every key of firegoat-ci.yml. A key that is not given is null here, and has its default in `plan.py`."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag, model_validator

from firegoat_ci.definitions import fields as f
from firegoat_ci.definitions import values
from firegoat_ci.definitions.fields import Section, about
from firegoat_ci.records.run import Cadence, Rule

Harness = Literal["builtin", "claude-code", "codex", "command"]
PromptStatus = Literal["active", "suggested", "archived"]

# Each kind of check, and the keys that only it takes.
CHECK_KINDS = {
    "judge": (),
    "run": ("files", "env", "timeout"),
    "tool": (),
    "request": ("status", "never"),
    "browser": ("url",),
    "human": (),
    "world": ("where", "count"),
}


class CheckKeys(Section):
    judge: f.Filled | None = about("A sentence that the model judge must find true, citing the trace.")
    run: f.Filled | None = about("A command that must exit 0 in the sandbox, after the agent ends.")
    tool: f.Filled | None = about("A tool that the agent must have called without an error.")
    request: f.Filled | None = about(
        "`METHOD host/path`, with `*` wildcards: an exchange that the agent made."
    )
    browser: f.Filled | None = about("A sentence that a browser agent must find true of the running app.")
    human: f.Filled | None = about("A sentence that a person decides in the review queue.")
    world: f.Filled | None = about(
        "A collection of the prompt's world that must hold a matching item at the end."
    )
    required: bool | None = about("`false` makes the check advice that cannot fail a rollout.")
    files: f.Filled | None = about("For `run`: a folder laid over the workspace once the agent has ended.")
    env: f.EnvKeys | None = about("For `run`: its own variables. It then runs in a fresh sandbox, on a copy.")
    timeout: f.Seconds | None = about("For `run`: how long it may take. Default `5m`.")
    status: f.Status | None = about("For `request`: the reply's status, such as `201` or `2xx`.")
    never: bool | None = about("For `request`: `true` passes only if there was no such exchange.")
    url: f.WebUrl | None = about("For `browser`: where the app runs, as seen from the sandbox.")
    where: dict[str, Any] | None = about("For `world`: fields and the values that they must have.")
    count: Annotated[int, Field(ge=0)] | None = about(
        "For `world`: exactly this many. Default: at least one."
    )

    @model_validator(mode="before")
    @classmethod
    def _has_one_kind(cls, given: Any) -> Any:
        # With an unknown key, that key's own error says more.
        if isinstance(given, Mapping) and given.keys() <= cls.model_fields.keys():
            kinds = [kind for kind in CHECK_KINDS if given.get(kind) is not None]
            if len(kinds) != 1:
                raise ValueError(f"A check is a sentence, or has exactly one of: {', '.join(CHECK_KINDS)}.")
            for kind, keys in CHECK_KINDS.items():
                if kind not in kinds and (strays := [key for key in keys if key in given]):
                    raise ValueError(
                        f"`{strays[0]}` belongs to `{kind}` checks, and this is a `{kinds[0]}` check."
                    )
        return given

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.request:
            values.request_pattern(self.request)
        if self.browser and not values.is_in_sandbox(self.url or ""):
            raise ValueError(
                "A `browser` check needs the `url` of the app in the sandbox, such as http://localhost:3000."
            )
        return self


class McpServerKeys(Section):
    type: Literal["stdio", "http", "sse"] | None = about(
        "Default `stdio` with a `command`, `http` with a `url`."
    )
    command: f.Filled | None = about("The program to start in the sandbox.")
    args: list[f.Text] | None = about("Its arguments.")
    env: dict[f.EnvName, f.Text] | None = about("Its variables.")
    url: f.Filled | None = about("The address of a remote server.")
    headers: dict[str, f.Text] | None = about("Headers for a remote server.")

    @model_validator(mode="after")
    def _is_local_or_remote(self) -> Self:
        self.type = self.type or ("http" if self.url else None)
        if bool(self.command) == bool(self.url) or bool(self.url) != (self.type in ("http", "sse")):
            raise ValueError(
                "An MCP server has either a `command` (type stdio) or a `url` (type http or sse)."
            )
        return self


class McpFileKeys(Section):
    """A whole `.mcp.json`."""

    servers: f.ById[McpServerKeys] = Field(alias="mcpServers")


McpServers = Annotated[
    Annotated[McpFileKeys, Tag("<file>")] | Annotated[f.ById[McpServerKeys], Tag("<servers>")],
    Discriminator(
        lambda given: "<file>" if isinstance(given, Mapping) and "mcpServers" in given else "<servers>"
    ),
]


class AgentKeys(Section):
    harness: Harness | None = about("`builtin` (the default), `claude-code`, `codex` or `command`.")
    model: f.ModelId | None = about(
        "Default `claude-sonnet-5-6`; `gpt-6.2-sol` for `codex`; none for `command`."
    )
    version: f.Version | None = about("For `claude-code` and `codex`: the version to pin.")
    run: f.Filled | None = about("For `command`: the script. The task is on stdin and in `$FIREGOAT_PROMPT`.")
    resume: f.Filled | None = about("For `command`: the script that hands it the simulated user's answer.")
    files: f.Filled | None = about("For `command`: a folder that it finds at `$FIREGOAT_AGENT_DIR`.")
    mcp_servers: McpServers | None = about("Name to server, as in `.mcp.json`. They run in the sandbox.")
    skills: f.Texts | None = about("Folders, each with a `SKILL.md`.")


class GateKeys(Section):
    min_pass_rate: f.Rate | None = about("`80%` or `0.8`. Default 80%.")
    min_rollouts: f.Rollouts | None = about("How many must be graded. Default: the lane's `rollouts`.")
    rule: Rule | None = about("`observed` (the default), `strict` or `tolerant`.")


class HookKeys(Section):
    run: f.Filled = Field(description="A shell script, run in a sandbox of its own.")
    env: f.EnvKeys | None = about("Its variables, which the agent never sees.")


class ImageKeys(Section):
    dockerfile: f.Filled = Field(description="A Dockerfile to build. Its folder is the build's context.")


class LimitKeys(Section):
    memory: f.Size | None = about("Default `4GB`.")
    disk: f.Size | None = about("Default `4GB`.")
    processes: f.Count | None = about("Default 1024.")


def _not_a_switch(given: Any) -> Any:
    # As text, it would be a required check for the judge that reads "false".
    if isinstance(given, bool):
        raise ValueError(
            "A check is a sentence or a map, not true or false. Default checks are switched in "
            "`default-checks`, and `checks: {}` drops the inherited ones."
        )
    return given


Check = Annotated[CheckKeys, f.short_form("judge", CheckKeys), BeforeValidator(_not_a_switch)]
Hook = Annotated[HookKeys, f.short_form("run", HookKeys)]
Agent = Annotated[AgentKeys, f.short_form("harness", AgentKeys)]
Agents = Annotated[
    list[Agent], Field(min_length=1), BeforeValidator(f.as_list, json_schema_input_type=Agent | list[Agent])
]
GateOrOff = Annotated[Annotated[GateKeys, f.MAP] | Annotated[bool, f.OTHER], f.BY_SHAPE]
Switches = Annotated[Annotated[dict[str, bool], f.MAP] | Annotated[bool, f.OTHER], f.BY_SHAPE]
Image = Annotated[Annotated[ImageKeys, f.MAP] | Annotated[f.Text, f.OTHER], f.BY_SHAPE]


class TaskKeys(Section):
    prompt: f.Filled | None = about("The task. Required. `{{name}}` is a template variable.")
    end_goal: Check | None = about("What success is: a check of any kind, graded first. Required.")
    setup: f.Text | None = about("A shell script run in `/workspace` before the agent. It never sees `env`.")
    env: f.EnvKeys | None = about(
        "For the agent and its checks: a list of secrets' names, "
        "or a map of name to `{env: NAME}` or plain text."
    )


class CompetitorKeys(TaskKeys):
    url: f.WebUrl = Field(description="The other product's site.")


class ScenarioKeys(TaskKeys):
    persona: f.Text | None = about("What the simulated user knows, handed over only in answer to a question.")
    scaffold: f.Text | None = about(
        "A folder copied to `/workspace`, or `empty` (the default), `node`, `python`."
    )
    checks: f.ById[Check] | None = about("Slug to check.")
    world: f.Text | None = about("A sealed replay to run in: `NAME`, or `NAME@VERSION` to pin it.")
    status: PromptStatus | None = about(
        "`active` (the default). `suggested` and `archived` run only when named."
    )


class PromptKeys(ScenarioKeys):
    name: f.Filled | None = about(
        "A title for people. Default: the id. It can change without breaking history."
    )
    agent: Agents | None = about("The agent, or a list of them for one lane each.")
    image: Image | None = about(
        "A Docker image, or `{dockerfile: PATH}`. The default has Python, Node, git, curl."
    )
    snapshot: bool | None = about("`false` runs `setup` in every rollout instead of once a lane.")
    before_each: Hook | None = about(
        "Runs before each rollout. `KEY=VALUE` lines that it writes to `$FIREGOAT_ENV` become "
        "secrets of that rollout."
    )
    after_each: Hook | None = about("Runs after each rollout, also after a failure or a cancel.")
    shell_variables: f.Texts | None = about("Template variables whose values are meant to be shell code.")
    default_checks: Switches | None = about("`false`, or a map that turns single ones off.")
    rollouts: f.Rollouts | None = about("Attempts a lane. Default: the gate's `min-rollouts`, else 5.")
    concurrency: f.Count | None = about("The most rollouts of one lane at a time.")
    gate: GateOrOff | None = about(
        "Overrides the top-level gate key by key. `false` reports without blocking."
    )
    timeout: f.Seconds | None = about("The agent's time in a rollout, such as `90s`. Default `15m`.")
    max_turns: f.Count | None = about("The agent's turns in a rollout.")
    max_cost: f.Dollars | None = about("The agent's US dollars in a rollout.")
    limits: LimitKeys | None = about("The sandbox's `memory`, `disk` and `processes`.")
    paths: f.Texts | None = about("On a pull request, run only if a changed file matches one of these.")
    must_reach: f.Texts | None = about(
        "Mapped hosts and packages that some rollout must reach. Default: "
        "the mapped hosts that the task names."
    )
    cadence: Cadence | None = about(
        "For `--due`: `daily`, `weekly` (the default), `bi-weekly`, `monthly`, `none`."
    )
    scenarios: f.ById[ScenarioKeys | None] | None = about("Name to a variant of this prompt.")
    competitors: f.ById[Annotated[CompetitorKeys, f.short_form("url", CompetitorKeys)]] | None = about(
        "Name to another product that gets the same task."
    )


class TargetKeys(Section):
    url: Annotated[str, AfterValidator(values.target_url)] | None = about(
        "The preview. Its path is a prefix."
    )
    deployment: f.Filled | None = about(
        "An environment, status context or check name on the pull request's commit."
    )
    directory: f.Filled | None = about("A folder of static files, served with no deploy.")
    paths: f.Texts | None = about(
        "For `deployment`: wait for it only if a changed file matches one of these."
    )
    headers: dict[Annotated[str, AfterValidator(values.header_name)], f.EnvValue] | None = about(
        "Name to plain text or `{env: NAME}`. They go to this target alone and never enter the sandbox."
    )

    @model_validator(mode="after")
    def _leads_to_one_place(self) -> Self:
        if sum(map(bool, (self.url, self.deployment, self.directory))) > 1:
            raise ValueError("A target has only one of `url`, `deployment` and `directory`.")
        if not (self.url or self.deployment or self.directory or self.headers):
            raise ValueError("A target is a URL, or has one of `url`, `deployment` and `directory`.")
        if self.paths and not self.deployment:
            raise ValueError("`paths` says when to wait for a `deployment`, and this target has none.")
        return self


class NetworkKeys(Section):
    allow: list[Annotated[str, AfterValidator(values.allowed_address)]] | None = about(
        "`HOST:PORT` entries, with `*.` wildcards, "
        "that open a private host or a port other than 22, 80 and 443."
    )
    internet: bool | None = about("`false` closes everything but mapped hosts and `allow`.")


class JudgeKeys(Section):
    model: f.ModelId | None = about("An Anthropic model. Default `claude-sonnet-5-6`.")


class FileKeys(Section):
    """firegoat-ci.yml: the tasks that coding agents must be able to do with your product."""

    prompts: dict[f.Id, PromptKeys] | None = about("Id to prompt.")
    include: f.Texts | None = about("Files of one prompt each, as globs. A file's stem is its id.")
    defaults: PromptKeys | None = about("Any prompt key, for every prompt.")
    gate: GateOrOff | None = about("What every lane must clear.")
    release: GateKeys | None = about("The gate for releases. It overrides `gate` key by key.")
    url_map: dict[str, Annotated[TargetKeys, f.short_form("url", TargetKeys)]] | None = about(
        "Production hostname to its preview: a URL, or a target. At most 100."
    )
    packages: f.Texts | None = about("Globs of the pull request's own npm tarballs and Python distributions.")
    network: NetworkKeys | None = about("What a sandbox may reach besides the public internet.")
    judge: JudgeKeys | None = about("The model that judges.")
    worlds: f.Filled | None = about("The folder of worlds. Default `worlds`.")
    redact: list[Annotated[str, AfterValidator(values.regular_expression)]] | None = about(
        "Regular expressions for more text to hide in every output."
    )
    concurrency: f.Count | None = about("The most rollouts at a time. Default 4.")
    budget: f.Budget = Field(
        default=25,
        description="US dollars for the whole run, judge and retries included. Default 25, or `none`.",
    )
