"""`{{name}}` in a task and in its set-up script."""

import re
import shlex
from collections.abc import Collection, Mapping

from firegoat_ci.definitions.shell import HOLE, NotLiteral, quoting_of_holes

MAX_VARIABLES = 50
MAX_VALUE_LENGTH = 2000

_VARIABLE = re.compile(r"(\\?)(?<!\$)(\{\{[ \t]*([A-Za-z_][A-Za-z0-9_-]*)[ \t]*\}\})")
_REFERENCES = {"bare": '"${{{}}}"', "double": "${{{}}}", "single": "'\"${{{}}}\"'"}


def names_in(*texts: str | None) -> list[str]:
    found = (name for text in texts for escape, _, name in _VARIABLE.findall(text or "") if not escape)
    return list(dict.fromkeys(found))


def fill_text(text: str, values: Mapping[str, str]) -> str:
    return _VARIABLE.sub(lambda match: match[2] if match[1] else values[match[3]], text)


def fill_script(script: str, values: Mapping[str, str], shell_variables: Collection[str] = ()) -> str:
    """Raises `ValueError` for a variable in a place where its value would not stay text.

    A value is assigned at the top and only referred to, so the shell never parses it as part of the script.
    """
    if HOLE in fill_text(script, values):
        raise ValueError("A script cannot hold a NUL character.")
    holes = [
        name for escape, _, name in _VARIABLE.findall(script) if not escape and name not in shell_variables
    ]
    holed = fill_text(script, {**values, **dict.fromkeys(holes, HOLE)})
    if not holes:
        return holed
    try:
        quoting = quoting_of_holes(holed)
    except NotLiteral as error:
        name = holes[error.hole]
        raise ValueError(
            f"{{{{{name}}}}} is {error.place}, where its value would not stay literal text. "
            f"Move it out, or list {name} in `shell-variables` if its value is meant to be shell code."
        ) from None
    aliases = {name: f"_{n}_{name.replace('-', '_')}" for n, name in enumerate(dict.fromkeys(holes), 1)}
    first, *rest = holed.split(HOLE)
    filled = (
        _REFERENCES[q].format(aliases[name]) + text
        for name, q, text in zip(holes, quoting, rest, strict=True)
    )
    assignments = "".join(f"{alias}={shlex.quote(values[name])}\n" for name, alias in aliases.items())
    head = first[: first.find("\n") + 1] if first.startswith("#!") else ""
    return head + assignments + first.removeprefix(head) + "".join(filled)
