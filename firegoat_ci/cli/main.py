"""`firegoat-ci`. A command's module is imported only when it runs, so `--help` stays quick."""

import gc
from importlib import import_module
from typing import Any, cast

import click

# Name to its line in `--help`. Each is the `command` of the module `firegoat_ci.cli.<name>`.
COMMANDS = {
    "Run": {
        "run": "Run prompts in sandboxes, judge them and apply the gates.",
        "demo": "Watch a whole run on a bundled product, with no key or network.",
        "merge": "Join the shards of a run and gate the whole.",
        "suite": "Run the bundled scenarios, or a folder of Harbor tasks.",
    },
    "Set up": {
        "init": "Start a firegoat-ci.yml and a workflow in this repository.",
        "validate": "Check the definitions.",
        "schema": "Print the JSON Schema of firegoat-ci.yml.",
        "doctor": "Say what this machine lacks.",
        "world": "Record, import and inspect sealed replays of outside systems.",
    },
    "Read results": {
        "view": "Open the dashboard, or export it as a static site.",
        "compare": "Compare two runs, or a run's lanes with their competitors.",
        "history": "Show each lane's results over time.",
        "releases": "List releases and their verdicts.",
        "insights": "Work through the recommendations of many rollouts.",
    },
    "Grade": {
        "regrade": "Judge a stored run again, as a new run.",
        "score": "Apply a prompt's checks to traces from production.",
        "review": "Decide human checks, and spot-check the judge.",
        "calibrate": "Measure the judge's agreement with people.",
    },
    "Serve": {
        "serve": "Start the REST API, the MCP server and the live dashboard.",
        "mcp": "Serve the MCP tools on stdio.",
        "keys": "Make and revoke the server's API keys.",
    },
}


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for section in COMMANDS.values() for name in section]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        return cast(click.Command, import_module(f"firegoat_ci.cli.{cmd_name}").command)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        # Click looks for near names among the commands that are loaded, which is none.
        if args[0] not in self.list_commands(ctx) and not ctx.resilient_parsing:
            from difflib import get_close_matches

            for near in get_close_matches(args[0].lower(), self.list_commands(ctx), n=1):
                ctx.fail(f"No such command {args[0]!r}. Did you mean {near!r}?")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(9), line) for name, line in section.items()])

    def invoke(self, ctx: click.Context) -> Any:
        from firegoat_ci.errors import FiregoatError

        # Imports and records are many objects that live long, and the collector would keep walking them.
        gc.set_threshold(50_000)
        try:
            return super().invoke(ctx)
        except FiregoatError as error:
            click.echo(str(error), err=True)
            ctx.exit(error.exit_code)
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise
        # Both would exit with 1, which says that a gate failed.
        except (KeyboardInterrupt, click.Abort):
            click.echo("\nCancelled.", err=True)
        except Exception:
            import traceback

            click.echo(f"{traceback.format_exc()}Firegoat CI failed, which is a bug.", err=True)
        raise click.exceptions.Exit(FiregoatError.exit_code)


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="firegoat-ci")
def main() -> None:
    """Can coding agents still succeed with your product?

    Exit codes: 0 gates passed, 1 a gate failed, 2 bad usage or definitions, 3 no verdict.
    """
