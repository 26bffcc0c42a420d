"""The inputs of action.yml, parsed once."""

import re
from collections.abc import Mapping, MutableMapping
from dataclasses import dataclass, field
from pathlib import Path

from firegoat_ci.definitions.pairs import parse_pairs
from firegoat_ci.definitions.planning import Choices
from firegoat_ci.definitions.yaml_file import did_you_mean
from firegoat_ci.errors import UsageError
from firegoat_ci.models.providers import KEY_VARIABLES

_KEYS = {f"{provider}-api-key": variable for provider, variable in KEY_VARIABLES.items()}
NAMES = (
    *(*_KEYS, "github-token", "config", "prompts", "prompt-id", "template-vars", "url-map", "name"),
    *("rollouts", "min-rollouts", "min-pass-rate", "early-stop", "harness", "model", "image", "concurrency"),
    *("budget", "due", "release", "history", "shard", "merge", "wait-timeout-minutes"),
    *("skip-comment", "skip-status"),
)
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class RawInputs:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self._values = {
            key.removeprefix("INPUT_").lower(): value.strip()
            for key, value in environ.items()
            if key.startswith("INPUT_")
        }

    def refuse_misspelt(self) -> None:
        """The runner only warns, and an ignored `url_map` would test production.

        A name that is like no input may be a variable of the workflow's own `env`.
        """
        for name in sorted(self._values.keys() - NAMES):
            if hint := did_you_mean(name, NAMES):
                raise UsageError(f"There is no input `{name}`.{hint}")

    def text(self, name: str) -> str | None:
        return self._values.get(name) or None

    def flag(self, name: str) -> bool | None:
        value = self.text(name)
        if value and value.lower() not in _FLAGS:
            raise UsageError(f"The input `{name}` must be true or false, not '{value}'.")
        return _FLAGS[value.lower()] if value else None

    def whole(self, name: str) -> int | None:
        value = self.text(name)
        if value and not re.fullmatch(r"0*[1-9][0-9]{0,8}", value):
            raise UsageError(f"The input `{name}` must be a whole number from 1 up, not '{value}'.")
        return int(value) if value else None

    def pairs(self, name: str) -> dict[str, str]:
        return parse_pairs(self.text(name) or "", name)


@dataclass(frozen=True)
class Voice:
    """How the Action speaks on GitHub. Read first, so that a mistake in another input can be reported."""

    name: str
    token: str = field(repr=False)
    comment: bool
    statuses: bool

    @classmethod
    def read(cls, raw: RawInputs) -> "Voice":
        name = raw.text("name") or "firegoat"
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9 ._()-]{0,59}", name):
            raise UsageError(
                f"The input `name` must be up to 60 letters, digits, spaces or ._()-, not '{name}'."
            )
        speaks = not raw.text("shard")  # the merge job speaks for every shard
        return cls(
            name,
            raw.text("github-token") or "",
            comment=speaks and not raw.flag("skip-comment"),
            statuses=speaks and not raw.flag("skip-status"),
        )


@dataclass(frozen=True, kw_only=True)
class Inputs:
    config: Path
    choices: Choices
    early_stop: bool | None
    due: bool
    history: bool
    shard: tuple[int, int] | None
    merge: tuple[Path, ...]
    wait_s: float

    @classmethod
    def read(cls, raw: RawInputs) -> "Inputs":
        raw.refuse_misspelt()
        ids = re.findall(r"[^\s,]+", f"{raw.text('prompts') or ''} {raw.text('prompt-id') or ''}")
        inputs = cls(
            config=Path(raw.text("config") or "firegoat-ci.yml"),
            choices=Choices(
                ids=tuple(dict.fromkeys(ids)),
                variables=raw.pairs("template-vars"),
                url_map=raw.pairs("url-map"),
                rollouts=raw.whole("rollouts"),
                min_rollouts=raw.whole("min-rollouts"),
                min_pass_rate=raw.text("min-pass-rate"),
                release=raw.text("release"),
                harness=raw.text("harness"),
                model=raw.text("model"),
                image=raw.text("image"),
                concurrency=raw.whole("concurrency"),
                budget=raw.text("budget"),
            ),
            early_stop=raw.flag("early-stop"),
            due=bool(raw.flag("due")),
            history=raw.flag("history") is not False,
            shard=_shard(raw.text("shard")),
            merge=tuple(
                Path(line.strip()) for line in (raw.text("merge") or "").splitlines() if line.strip()
            ),
            wait_s=_minutes(raw.text("wait-timeout-minutes") or "15") * 60,
        )
        if inputs.shard and inputs.merge:
            raise UsageError("A job is either a `shard` or the `merge` of them. Give only one of the two.")
        if inputs.due and not inputs.history:
            raise UsageError("`due` needs the history to know what has run. Remove `history: false`.")
        return inputs


def _shard(text: str | None) -> tuple[int, int] | None:
    if not text:
        return None
    parts = re.fullmatch(r"([0-9]{1,4}) */ *([0-9]{1,4})", text)
    if not parts or not 1 <= int(parts[1]) <= int(parts[2]):
        raise UsageError(f"The input `shard` must be I/N with I from 1 to N, such as 2/5, not '{text}'.")
    return int(parts[1]), int(parts[2])


def _minutes(text: str) -> float:
    if not re.fullmatch(r"[0-9]*\.?[0-9]+", text):
        raise UsageError(f"The input `wait-timeout-minutes` must be a number of minutes, not '{text}'.")
    return float(text)


def in_terms_of_inputs(message: str) -> str:
    """The layers below give their advice for the command line."""
    message = re.sub(r"`--var [^`]*` or the Action's", "the input", message)
    message = re.sub(r"`--(url-map) ([^`]*)`", r"the input `\1: \2`", message)
    return re.sub(rf"(?<= )(`?)--({'|'.join(NAMES)})\1(?![\w-])", r"the input `\2`", message)


def hide_runner_variables(environ: MutableMapping[str, str], raw: RawInputs) -> dict[str, str]:
    """Leaves what a workflow's `env` set, and the model keys. Returns the credentials, to be masked.

    Definitions can name any variable, and child processes inherit them all.
    """
    credentials = {key: value for key, value in environ.items() if re.fullmatch("ACTIONS_.*_TOKEN", key)}
    for key in [key for key in environ if key.startswith(("INPUT_", "ACTIONS_", "STATE_"))]:
        del environ[key]
    for name, variable in _KEYS.items():
        if key_value := raw.text(name) or environ.get(variable):
            environ[variable] = credentials[variable] = key_value
    return {**credentials, "github-token": raw.text("github-token") or ""}
