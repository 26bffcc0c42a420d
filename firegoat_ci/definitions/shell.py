"""Just enough of the shell's grammar to know how each place in a script is quoted."""

import re
from dataclasses import dataclass, field
from typing import Literal

HOLE = "\0"  # stands for a template variable; no script or value holds one
Quoting = Literal["bare", "double", "single"]

_MAX_NESTING = 50
_WORD_END = " \t\n;&|()<>"
_PREFIX = r"\s*(?:(?:[!{]|if|then|elif|else|while|until|do|time|command|builtin|\w+=[^\s\0]*)\s+)*"
# How a command starts when the shell will read its next word as code or arithmetic.
_EVALUATES = re.compile(
    rf"{_PREFIX}(?:eval|let|trap|alias|unset|(?:declare|typeset|local)\s+-\w*[inaA]\w*)\s.*"
    rf"|{_PREFIX}(?:(?:test|\[\[?|printf)\s+-v\s+[^\s\0]*|\w+\[[^\]]*)"
    r"""|(?:.*[\s/])?(?:ba|da|z)?sh\s+(?:-\w+\s+)*-\w*c\s+(?:'[^']*|"(?:[^"\\]|\\.)*)?""",
    re.DOTALL,
)
_NUMERIC_TEST = re.compile(r"\[\[\s(?=(?P<test>.{0,1000}?)\]\])", re.DOTALL)
_HEREDOC = re.compile(r"""<<(-?)[ \t]*((?:'[^']*'|"[^"]*"|\\.|[^\s;&|()<>'"\\])+)""")
_CASE = re.compile(r"(case|esac)(?![^\s;)&|])")
_FLAT = {
    "`": (re.compile(r"`(?:[^`\\]|\\.)*+`?", re.DOTALL), "inside backticks (write $(...) instead)"),
    "$'": (re.compile(r"\$'(?:[^'\\]|\\.)*+'?", re.DOTALL), "inside $'...'"),
}


class NotLiteral(Exception):
    def __init__(self, hole: int, place: str) -> None:
        self.hole = hole  # its index among the script's holes
        self.place = place


def quoting_of_holes(script: str) -> list[Quoting]:
    scanner = _Scanner(script)
    scanner.commands(_Command(0), nested=False)
    return scanner.found


@dataclass
class _Command:
    start: int
    heredocs: list[re.Match[str]] = field(default_factory=list)


class _Scanner:
    def __init__(self, script: str) -> None:
        self.text = script
        self.at = 0
        self.found: list[Quoting] = []
        self.depth = 0

    def commands(self, command: _Command, *, nested: bool) -> None:
        """To the end, or past the `)` that closes a `$(`."""
        parentheses = cases = 0
        word_start = True
        while char := self.text[self.at : self.at + 1]:
            if self._sees("\\\n"):
                self.at += 2
                continue
            if word_start and (word := _CASE.match(self.text, self.at)) and self._starts(command):
                cases = max(0, cases + (1 if word[1] == "case" else -1))
            if word_start and (test := _NUMERIC_TEST.match(self.text, self.at)):
                self._refuse(
                    re.search(r"\s-(?:eq|ne|[lg][te])\s", test["test"]) and test["test"], "in arithmetic"
                )
            if char == "#" and word_start:
                self._to("\n", "double")
            elif self._sees("(("):
                self._enclosed("(", ")", "in arithmetic")
            elif self._sees("<<<"):
                self.at += 3
            elif heredoc := _HEREDOC.match(self.text, self.at):
                self._refuse(heredoc[2], "in a heredoc's delimiter")
                command.heredocs.append(heredoc)
                self.at = heredoc.end()
            elif char in _WORD_END:
                self.at += 1
                if char == ")" and nested and not parentheses and not cases:
                    return
                parentheses = max(0, parentheses + (char == "(") - (char == ")"))
                if char == "\n":
                    self._heredoc_bodies(command)
                if char in "\n;&|()":
                    command.start = self.at
            else:
                self._word_part(command)
            word_start = char in _WORD_END

    def _word_part(self, command: _Command) -> None:
        before = self.text[command.start : min(self.at, command.start + 500)]
        start, holes = self.at, len(self.found)
        if self._sees("'"):
            self.at += 1
            self._to("'", "single")
            self.at += 1
        elif self._sees('"'):
            self.at += 1
            while self.at < len(self.text) and not self._sees('"'):
                self._expansion("double")
            self.at += 1
        else:
            self._expansion("bare")
        if len(self.found) > holes and _EVALUATES.fullmatch(
            before + self.text[start : start + 1].strip(HOLE)
        ):
            raise NotLiteral(holes, "in text that a shell evaluates again")

    def _expansion(self, quoting: Quoting) -> None:
        """One character, or one whole thing that starts with `$`, a backtick or a backslash."""
        flat = _FLAT.get("$'" if quoting == "bare" and self._sees("$'") else self.text[self.at])
        if flat and (match := flat[0].match(self.text, self.at)):
            self._refuse(match[0], flat[1])
            self.at = match.end()
        elif self._sees("\\", "$$", f"${HOLE}"):
            self._refuse(self.text[self.at : self.at + 2], "right after a backslash or a $")
            self.at += 2
        elif self._sees("$(", "${", "$["):
            self._substitution()
        else:
            self.found += [quoting] * self._sees(HOLE)
            self.at += 1

    def _substitution(self) -> None:
        self.depth += 1
        if self.depth > _MAX_NESTING:
            self._refuse(self.text[self.at :], f"after more than {_MAX_NESTING} levels of nesting")
            self.at = len(self.text)
        self.at += 1
        if self._sees("(("):
            self._enclosed("(", ")", "in arithmetic")
        elif self._sees("["):
            self._enclosed("[", "]", "in arithmetic")
        elif self._sees("{"):
            self._enclosed("{", "}", "inside ${...}")
        else:
            self.at += 1
            self.commands(_Command(self.at), nested=True)
        self.depth -= 1

    def _enclosed(self, opener: str, closer: str, place: str) -> None:
        holes, level = len(self.found), 0
        while self.at < len(self.text):
            level += self._sees(opener) - self._sees(closer)
            self._word_part(_Command(self.at))
            if len(self.found) > holes:
                raise NotLiteral(holes, place)
            if not level:
                return

    def _heredoc_bodies(self, command: _Command) -> None:
        for heredoc in command.heredocs:
            word = re.sub(r"""['"\\]""", "", heredoc[2])
            last_line = re.compile("(?m)^" + ("\t*" if heredoc[1] else "") + re.escape(word) + "$")
            closing = last_line.search(self.text, self.at)
            start, end = closing.span() if closing else (len(self.text),) * 2
            if word != heredoc[2]:
                self._refuse(self.text[self.at : start], "in a heredoc with a quoted delimiter")
            else:
                while self.at < start:
                    self._expansion("double")
            self.at = max(self.at, end + 1)
        command.heredocs.clear()

    def _to(self, closer: str, quoting: Quoting) -> None:
        end = self.text.find(closer, self.at)
        end = len(self.text) if end < 0 else end
        self.found += [quoting] * self.text.count(HOLE, self.at, end)
        self.at = end

    def _starts(self, command: _Command) -> bool:
        return bool(re.fullmatch(_PREFIX, self.text[command.start : min(self.at, command.start + 500)]))

    def _sees(self, *starts: str) -> bool:
        return self.text.startswith(starts, self.at)

    def _refuse(self, text: str | None, place: str) -> None:
        if text and HOLE in text:
            raise NotLiteral(len(self.found), place)
