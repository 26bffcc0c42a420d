"""What callers send. Nothing here can name a file or a variable of the server.

These models hold the shapes and sizes. What the values mean is checked by `definitions`.
"""

from typing import Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    StringConstraints,
    model_validator,
)
from pydantic.alias_generators import to_camel

from firegoat_ci.definitions import fields as f
from firegoat_ci.definitions.schema import Harness, PromptStatus
from firegoat_ci.definitions.selection import MAX_MAPPED_HOSTS
from firegoat_ci.definitions.templates import MAX_VALUE_LENGTH, MAX_VARIABLES
from firegoat_ci.records.run import Cadence
from firegoat_ci.server import shapes
from firegoat_ci.store.history_records import CardStatus
from firegoat_ci.store.reviews import Decision

MOST_PER_PROMPT = 50  # checks, scenarios, competitors and variables of `env`
Item = TypeVar("Item")

Name = Annotated[str, StringConstraints(min_length=1, max_length=200, pattern=r"\S")]
Line = Annotated[str, StringConstraints(max_length=2000)]
Text = Annotated[str, StringConstraints(max_length=50_000)]
Digits = BeforeValidator(shapes.digits)
Word = BeforeValidator(shapes.word)
SecretValue = Annotated[str, StringConstraints(max_length=20_000, pattern=r"^\s*[^\s\x00][^\x00]*$"), Digits]
Few = Annotated[dict[Name, Item], Field(max_length=MOST_PER_PROMPT)]
Value = Annotated[str, StringConstraints(max_length=MAX_VALUE_LENGTH), Digits]
Variables = Annotated[dict[Name, Item], Field(max_length=MAX_VARIABLES)]
# One error for a value of the wrong form, in place of one for each form that it might have had.
BY_SHAPE = Discriminator(lambda given: "<map>" if isinstance(given, dict | BaseModel) else "<other>")


def about(description: str, **more: Any) -> Any:
    return Field(default=None, description=description, **more)


class Input(BaseModel):
    model_config = ConfigDict(
        extra="forbid", strict=True, alias_generator=to_camel, serialize_by_alias=True, validate_by_name=True
    )
    OTHER_NAMES: ClassVar[dict[str, tuple[str, ...]]] = {}

    @model_validator(mode="before")
    @classmethod
    def _by_our_names(cls, given: Any) -> Any:
        return shapes.renamed(given, cls.OTHER_NAMES)

    def given(self) -> dict[str, Any]:
        return self.model_dump(exclude_unset=True)


class CheckSpec(Input):
    """Exactly one of `judge`, `run`, `tool`, `request`, `browser` and `human`."""

    OTHER_NAMES = {"judge": ("criterion", "description", "text")}

    judge: Text | None = about("A sentence that the model judge must find true.")
    run: Text | None = about("A command that must exit 0 in the sandbox.")
    tool: Line | None = about("A tool that the agent must have called.")
    request: Line | None = about("`METHOD host/path*`: an exchange that the agent made.")
    browser: Text | None = about("A sentence that a browser agent must find true of the app at `url`.")
    human: Text | None = about("A sentence that a person decides in the review queue.")
    required: bool | None = None
    status: Annotated[Line, Digits] | None = about("For `request`: such as `201` or `2xx`.")
    never: bool | None = about("For `request`: passes only if there was no such exchange.")
    url: Line | None = about("For `browser`.")


class HarnessModel(Input):
    harness: Harness
    model: Name | None = about("By default, the harness's own.")


class Agent(HarnessModel):
    run: Text | None = about("For `command`: the script, which runs in the sandbox.")


class FromCredential(Input):
    credential: Name = Field(description="A credential's id or name.")


Check = Annotated[Annotated[CheckSpec, f.MAP] | Annotated[Text, f.OTHER], BY_SHAPE]
EnvValue = Annotated[Annotated[FromCredential, f.MAP] | Annotated[SecretValue, f.OTHER], BY_SHAPE]
Checks = Annotated[
    Few[Check], BeforeValidator(shapes.checks, json_schema_input_type=Few[Check] | list[Check])
]
Declared = Annotated[
    Annotated[Variables[Value | None], f.MAP] | Annotated[list[Name], f.OTHER],
    BY_SHAPE,
    BeforeValidator(shapes.variables),
]
Env = Annotated[
    dict[f.EnvName, EnvValue | None], Field(max_length=MOST_PER_PROMPT), BeforeValidator(shapes.secrets)
]


class Task(Input):
    text: Text | None = about("What the agent is asked. `{{name}}` is a template variable.")
    end_goal: Check | None = about("What success is: a sentence, or a check of any kind.")
    setup_command: Text | None = about("A shell script that runs before the agent. It never sees `env`.")
    env: Env | None = about("Secrets for the agent; write-only. In an update, null removes one and `{}` all.")


class PromptUpdate(Task):
    """Null resets a field: a scenario then inherits it."""

    title: Name | None = None
    checks: Checks | None = about("Slug to check, or a list of checks.")
    default_checks: bool | None = about("`false` turns the advisory default checks off.")
    status: Annotated[PromptStatus, Word] | None = None
    template_vars: Declared | None = about("Name to default value, or only the names.")
    frequency: Annotated[Cadence, Word] | None = about("Default `weekly`. Scenarios follow their parent's.")
    runs_per_eval: int | None = about("Default 1.", ge=1, le=100)
    scaffold: Line | None = about("`empty`, `node`, `python`, or a registered sandbox's id or name.")
    login_hints: Annotated[Text, BeforeValidator(shapes.lines)] | None = about(
        "What the simulated user knows, and tells only when asked."
    )
    harness_model: Agent | None = None
    timeout_seconds: int | None = about("The agent's time. Default 900.", ge=1, le=3600)

    _read_back = model_validator(mode="before")(staticmethod(shapes.read_back))


class CompetitorCreate(Task):
    OTHER_NAMES = {"name": ("title",)}

    name: Name | None = about("By default, its site's host.")
    url: Line = Field(description="The other product's site. With no `text`, a model rewords the task.")


class PromptCreate(PromptUpdate):
    """`text` and `endGoal` are required, except in a scenario."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [{"text": "Use https://docs.acme.com to send a message.", "endGoal": "It was sent."}]
        }
    )

    parent_prompt_id: Name | None = about("Makes it a scenario of that prompt.")
    scenarios: list[PromptUpdate] = Field(default=[], max_length=MOST_PER_PROMPT)
    competitors: list[CompetitorCreate] = Field(default=[], max_length=MOST_PER_PROMPT)


class CompetitorUpdate(Input):
    status: Annotated[Literal["archived", "active"], Word] | None = about("Default `archived`.")
    archived: bool = Field(default=True, description="The same, where there is no `status`.")


class RunRequest(Input):
    url_map: dict[Line, Line] | None = about(
        "Production hostname to the preview's URL.", max_length=MAX_MAPPED_HOSTS
    )
    template_args: Variables[Value] | None = None
    harness_model: HarnessModel | None = None


class EvalRequest(RunRequest):
    with_sub_prompts: bool = Field(default=False, description="Also its active scenarios and competitors.")


class CredentialCreate(Input):
    OTHER_NAMES = {"name": ("key",), "value": ("secret",)}

    name: Name
    value: SecretValue = Field(json_schema_extra={"writeOnly": True})


class SandboxCreate(Input):
    name: Name
    scaffold: Literal["empty", "node", "python"] | None = about("A built-in scaffold, under `files`.")
    image: Name | None = about("A Docker image that the operator allows.")
    files: dict[Name, str] = Field(default={}, max_length=1000, description="Relative path to its text.")


class OrganizationUpdate(Input):
    harness_model: HarnessModel | None = about("For prompts that name none. Null resets it.")


class FeedbackCreate(Input):
    OTHER_NAMES = {"message": ("text", "feedback")}

    message: Annotated[Text, StringConstraints(pattern=r"\S")]
    prompt_id: Name | None = None
    run_id: Name | None = None


class InsightCreate(Input):
    title: Name
    detail: Text = ""
    assignee: Line | None = None


class InsightUpdate(Input):
    status: CardStatus | None = None
    assignee: Line | None = about("Empty to unassign.")
    comment: Text | None = None


class ReviewCreate(Input):
    slug: Name
    result: Decision
    note: Line = ""
    reviewer: Name | None = about("By default, the key's name.")
