"""Prints docs/commands.md, from the commands' own help."""

import inspect

import click

from firegoat_ci.cli.main import main

INTRODUCTION = """\
# Commands

<!-- Generated: python scripts/commands_page.py > docs/commands.md -->

Exit codes: 0 the gates passed, 1 a gate failed, 2 bad usage or definitions, 3 no verdict.
Models are set up by the vendors' usual variables: `ANTHROPIC_API_KEY`, `ANTHROPIC_BASE_URL`,
`OPENAI_API_KEY` and `OPENAI_BASE_URL`.
"""


def sections(context: click.Context, shown: dict[tuple[str, str], str]) -> list[str]:
    """`shown` holds the options that are explained already, and under which command."""
    command, found = context.command, []
    if context.parent:
        name = context.command_path.removeprefix("firegoat-ci ")
        arguments = " ".join(piece for piece in command.collect_usage_pieces(context) if piece != "[OPTIONS]")
        about = inspect.cleandoc(command.help or "").replace("\b\n", "")
        found.append(f"## `{f'{name} {arguments}'.strip()}`\n\n{about}\n{_options(context, name, shown)}")
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            if child := command.get_command(context, name):
                found += sections(click.Context(child, context, name), shown)
    return found


def _options(context: click.Context, name: str, shown: dict[tuple[str, str], str]) -> str:
    options = [each for each in context.command.params if isinstance(each, click.Option)]
    records = [record for each in options if (record := each.get_help_record(context))]
    rows, shared = [], {}
    for flag, meaning in records:
        if (first := shown.setdefault((flag, meaning), name)) == name:
            rows.append(
                "| `{}` | {} |\n".format(*(" ".join(t.split()).replace("|", "\\|") for t in (flag, meaning)))
            )
        else:
            shared.setdefault(first, []).append(f"`{flag.split()[0]}`")
    text = "\n| Option | Meaning |\n|---|---|\n" + "".join(rows) if rows else ""
    also = " ".join(f"As for `{first}`: {', '.join(flags)}." for first, flags in shared.items())
    return f"{text}\n{also}\n" if also else text


if __name__ == "__main__":
    print("\n".join([INTRODUCTION, *sections(click.Context(main, info_name="firegoat-ci"), {})]), end="")
