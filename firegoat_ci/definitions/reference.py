"""Fills in the docs' tables of keys: `python -m firegoat_ci.definitions.reference docs/definitions.md`."""

import re
import sys
from pathlib import Path

from firegoat_ci.definitions import schema


def with_tables(page: str) -> str:
    """Rewrites the table under each `<!-- keys: MODEL -->`."""
    return re.sub(r"(<!-- keys: (\w+) -->\n)(?:\|.*\n)*", lambda match: match[1] + _table(match[2]), page)


def _table(model: str) -> str:
    fields = getattr(schema, model).model_fields
    rows = (f"| `{name.replace('_', '-')}` | {field.description} |\n" for name, field in fields.items())
    return "| Key | Meaning |\n|---|---|\n" + "".join(rows)


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.write_text(with_tables(path.read_text()))
