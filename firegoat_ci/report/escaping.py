"""Text from agents, made inert for GitHub's Markdown and for a CI log."""

import re

from firegoat_ci.report.wording import code_parts
from firegoat_ci.text import one_line

_BREAK = "\u200b"
# GitHub finds mentions, references, links and emoji after Markdown's escapes are gone, so only an
# invisible character inside them stops it.
_LIVE = r"(?i)(?<=[@#])(?!\s)|(?<=:)(?=[\w/+-])|(?<=www)(?=\.)|(?<=\bgh)(?=-\d)|(?<=<)(?=!)"
_MONEY = r"[+−]?\$[\d,.]+"


def prose(text: str, limit: int = 300) -> str:
    """One line of Markdown that shows as written, with `code` kept as code. Fit for a table's cell."""
    line = one_line(text, limit)
    # GitHub sets what lies between two dollar signs as maths, and a backslash does not stop it.
    dollar = "$" if re.fullmatch(_MONEY, line) else "<span>$</span>"
    return "".join(
        code(part, limit) if index % 2 else _escape(part).replace("$", dollar)
        for index, part in enumerate(code_parts(line))
    )


def _escape(text: str) -> str:
    text = re.sub(r"[\\`*_\[\]<>&|~#]|^[-+=]", r"\\\g<0>", re.sub(_LIVE, _BREAK, text))
    return re.sub(r"^(\d+)([.)])(?!\S)", r"\1\\\2", text)


def code(text: str, limit: int = 200) -> str:
    # A bar would end a table's cell even here, and an HTML comment could pass for a comment's marker.
    line = one_line(text, limit).replace("|", "∣").replace("<!--", f"<{_BREAK}!--")
    fence = "`" * (max(map(len, re.findall("`+", line)), default=0) + 1)
    pad = " " if "`" in line else ""
    return f"{fence}{pad}{line}{pad}{fence}" if line else ""


def link(label: str, url: str) -> str:
    address = re.sub(r"[\s()<>\\]", lambda found: "".join(f"%{b:02X}" for b in found[0].encode()), url)
    return f"[{label}]({address})"


def log_line(line: str) -> str:
    """A line that no CI runner takes for a command. It must hold no line break."""
    return re.sub(r"^(\s*):(?=:)", r"\1: ", re.sub(r"##(?=\w*\[)", "## ", line))


def log_json(document: str) -> str:
    """The same JSON value, spelt so that neither a CI runner nor a terminal acts on it."""
    live = "#(?=#\\w*\\[)|[\x7f-\x9f\u2028-\u202e\u2066-\u2069]"
    return re.sub(live, lambda found: f"\\u{ord(found[0]):04x}", document)
