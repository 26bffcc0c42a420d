"""Skills: folders with a SKILL.md, which the agent is told of and reads when it sees fit."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from firegoat_ci.definitions.yaml_file import Document, in_order, read_bytes
from firegoat_ci.errors import DefinitionError, Problem
from firegoat_ci.text import one_line

_FRONT_MATTER = re.compile(r"(\s*---[ \t]*\r?\n.*?)^[ \t]*---[ \t]*\r?$", re.DOTALL | re.MULTILINE)
_LONGEST_DESCRIPTION = 1024  # the Agent Skills format's own limit


class _FrontMatter(BaseModel):
    name: str | None = None
    description: str


@dataclass(frozen=True)
class Skill:
    folder: Path
    name: str
    description: str


def read_skills(folders: Sequence[Path]) -> list[Skill]:
    """Raises `DefinitionError`."""
    return [_read(folder) for folder in folders]


def skills_note(skills: Sequence[Skill], inside: str) -> str:
    lines = (
        f"- {skill.name} ({inside}/{skill.folder.name}/SKILL.md): {skill.description}" for skill in skills
    )
    return "\n".join(
        ["These skills are installed. When one fits the task, read its file and follow it.", *lines]
    )


def _read(folder: Path) -> Skill:
    path = folder / "SKILL.md"
    found = _FRONT_MATTER.match(read_bytes(path).decode("utf-8-sig", errors="replace"))
    if not found:
        message = (
            "A skill must be UTF-8, and start with its `name` and `description` between two `---` lines."
        )
        raise DefinitionError([Problem(message, str(path), 1)])
    document = Document.parse(found[1].encode(), str(path))
    front = document.validate(_FrontMatter)
    if front is None or document.problems:
        raise DefinitionError(in_order(document.problems))
    return Skill(
        folder, one_line(front.name or folder.name), one_line(front.description, _LONGEST_DESCRIPTION)
    )
