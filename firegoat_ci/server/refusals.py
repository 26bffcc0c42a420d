"""Why a call was refused, in the one form that REST, MCP and the dashboard all give."""

import re
from collections.abc import Iterable, Sequence
from http import HTTPStatus
from typing import Any

from firegoat_ci.errors import Problem
from firegoat_ci.server.outputs import Error, Issue
from firegoat_ci.text import one_line

FAILED = "The server failed. Its log says why."
_MOST_ISSUES = 20
# The definitions' keys, by the names that the API has for them.
_API_NAMES = {
    "prompt": "text",
    "end-goal": "endGoal",
    "setup": "setupCommand",
    "persona": "loginHints",
    "agent": "harnessModel",
    "model": "harnessModel",
    "url-map": "urlMap",
}
_PLACE = re.compile(
    r"(?:prompts\.[\w-]+(?:\.(?:scenarios|competitors)\.[\w-]+)?\.?|(?=\S+: ))(.*?): (.*)", re.DOTALL
)

# Advice for the command line and the Action, with what a caller can do in its place.
_ADVICE = {
    r"Give it with `--var .*": "Give it in `templateArgs`.",
    r"Set it, or give the Action .*|Export it, or add it to .*": "The server's operator must set it.",
    r"(?:Put the credentials that get past it|Send credentials as `headers`).*": (
        "Only a prompt of the server's firegoat-ci.yml can send `headers` to a preview."
    ),
}
_PLAINER = {"extra_forbidden": "Unknown field.", "string_pattern_mismatch": "This is blank, or holds a NUL."}


class Refusal(Exception):
    def __init__(self, status: int, reason: str, issues: Sequence[Issue] = ()) -> None:
        super().__init__(reason)
        self.status = status
        # Python 3.13 renamed this one.
        code = "PAYLOAD_TOO_LARGE" if status == 413 else HTTPStatus(status).name
        self.error = Error(error=reason, message=reason, code=code, issues=list(issues) or None)

    def __reduce__(self) -> tuple[object, ...]:
        return Refusal, (self.status, str(self), self.error.issues or ())

    def json(self) -> str:
        return self.error.model_dump_json(exclude_none=True)


def not_found(what: str, name: str) -> Refusal:
    return Refusal(404, f"There is no {what} '{one_line(name, 80)}'.")


def invalid(field: str, reason: str) -> Refusal:
    return _of_issues([Issue(path=[field] if field else [], message=reason)])


def for_callers(message: str) -> str:
    for theirs, ours in _ADVICE.items():
        message = re.sub(theirs, ours, message)
    return message


def of_problems(problems: Iterable[Problem]) -> Refusal:
    """The definitions' own errors, with no name of a file on the server."""
    issues = []
    for problem in problems:
        placed = _PLACE.fullmatch(problem.message)
        place, message = placed.groups() if placed else ("", problem.message)
        first, *rest = place.removesuffix("[0]").split(".")
        path = [_API_NAMES.get(first, first), *rest] if first else []
        issues.append(
            Issue(path=["templateArgs"] if "--var" in message else path, message=for_callers(message))
        )
    return _of_issues(issues)


def of_validation(errors: Iterable[Any], skip: int = 0) -> Refusal:
    """Pydantic's errors, without the input, which may be a secret, and the names of unions' branches."""
    return _of_issues(
        [
            Issue(
                path=[one_line(str(part), 80) for part in error["loc"][skip:] if str(part)[:1] != "<"],
                message=_PLAINER.get(error["type"])
                or error["msg"].removeprefix("Value error, ").rstrip(".") + ".",
            )
            for error in errors
        ]
    )


def _of_issues(issues: list[Issue]) -> Refusal:
    said = (f"{'.'.join(each.path)}: {each.message}" if each.path else each.message for each in issues[:5])
    return Refusal(400, " ".join(dict.fromkeys(said)), issues[:_MOST_ISSUES])
