"""Talking to the runner, which reads commands out of everything that a step prints."""

import os
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from actions_toolkit import core

from firegoat_ci.errors import Problem
from firegoat_ci.redaction import Redactor
from firegoat_ci.report.escaping import log_line
from firegoat_ci.text import plain


class Runner:
    def __init__(self) -> None:
        self._secrets: dict[str, str] = {}
        self.redactor = Redactor()

    def mask(self, values: Mapping[str, str], patterns: Sequence[str] = ()) -> None:
        """The runner hides them in the log. What goes to GitHub's API needs `redactor`."""
        values = {name: value for name, value in values.items() if value}
        for value in values.values():
            core.set_secret(value)
        self._secrets |= values
        self.redactor = Redactor(self._secrets, patterns)

    def say(self, text: str) -> None:
        print(self._safe(text), flush=True)

    def warn(self, text: str) -> None:
        core.warning(self._safe(text))

    def error(self, problem: Problem) -> None:
        place = {"file": problem.file, "start_line": problem.line}
        core.error(self._safe(problem.message), title="Firegoat CI", **place)

    def summary(self, markdown: str) -> None:
        if path := os.environ.get("GITHUB_STEP_SUMMARY"):
            with open(path, "a", encoding="utf-8") as file:
                file.write(markdown)

    def outputs(self, values: Mapping[str, str]) -> None:
        for name, value in values.items():
            core.set_output(name, value)

    def save_state(self, name: str, value: str) -> None:
        core.save_state(name, value)

    @contextmanager
    def commands_off(self) -> Iterator[None]:
        """For what bypasses `say`, such as a library's warning that quotes an agent."""
        token = secrets.token_hex(16)
        print(f"::stop-commands::{token}", flush=True)
        try:
            yield
        finally:
            print(f"\n::{token}::", flush=True)

    def _safe(self, text: str) -> str:
        return "\n".join(map(log_line, plain(self.redactor.text(text)).split("\n")))
