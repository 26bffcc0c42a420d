"""`evals`: the REST API from a terminal. As there, a "run" is one rollout."""

import json
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any
from urllib.parse import quote

import click

from firegoat_ci.cli import options
from firegoat_ci.cli.options import pairs
from firegoat_ci.cli.run import Command
from firegoat_ci.errors import FiregoatError, UsageError
from firegoat_ci.server.client import Client, Unreachable
from firegoat_ci.text import one_line

_POLL_S = 0.5
_RESTART_PATIENCE_S = 120
Lines = Iterable[Any]


class Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except FiregoatError as error:
            click.echo(str(error), err=True)
            ctx.exit(error.exit_code)


@click.group(cls=Group, context_settings={"help_option_names": ["-h", "--help"]})
@click.option("--base-url", metavar="URL", help="The server. By default EVALS_BASE_URL, else the local one.")
@click.version_option(package_name="firegoat-ci")
@click.pass_context
def main(context: click.Context, base_url: str | None) -> None:
    """Start evals on a Firegoat CI server and read them. The key is read from EVALS_API_KEY."""
    context.obj = Client(os.environ, base_url)


@main.group()
def prompts() -> None:
    """List and create prompts."""


@main.group()
def runs() -> None:
    """Request runs and read them."""


def _show(document: Any, as_json: bool, for_people: Callable[[Any], Lines]) -> None:
    from firegoat_ci.report import terminal

    if as_json:
        terminal.show_json(json.dumps(document, indent=2))
    else:
        terminal.show(for_people(document))


def _table(head: Sequence[str], rows: list[list[Any]], if_empty: str = "") -> Lines:
    from firegoat_ci.report import terminal

    cells = [["–" if cell is None else one_line(str(cell), 90) for cell in row] for row in rows]
    return terminal.table(head, cells) if rows else [if_empty]


def _pairs_option(name: str, metavar: str, about: str) -> Callable[[Command], Command]:
    return click.option(name, multiple=True, metavar=metavar, callback=pairs, help=about)


def _given(**fields: object) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value not in (None, {})}


def _agent(harness: str | None, model: str | None) -> dict[str, object]:
    if model and not harness:
        raise UsageError("--model goes with --harness.")
    return _given(harness=harness, model=model)


harness = click.option("--harness", help="builtin, claude-code or codex.")
model = click.option("--model", help="The agent's model.")


@prompts.command("list")
@options.as_json
@click.pass_obj
def list_prompts(client: Client, as_json: bool) -> None:
    """List the prompts."""

    def table(found: list[Any]) -> Lines:
        rows = [[each[key] for key in ("id", "title", "status", "frequency", "source")] for each in found]
        return _table(["Id", "Title", "Status", "Frequency", "Source"], rows, "There are no prompts yet.")

    _show(client.get("/prompts"), as_json, table)


@prompts.command()
@click.option("--title")
@click.option("--text", help="The task.")
@click.option("--end-goal", help="What success is.")
@_pairs_option("--check", "SLUG=SENTENCE", "A check for the judge.")
@_pairs_option("--var", "K=V", "A template variable's default.")
@click.option("--env", multiple=True, metavar="NAME", help="A secret, read from your environment.")
@click.option("--setup-command")
@click.option("--scaffold")
@click.option("--login-hints", help="What the simulated user knows.")
@click.option("--frequency", help="daily, weekly, bi-weekly, monthly or none.")
@click.option("--runs-per-eval", type=int)
@click.option("--parent-prompt-id", help="Make it a scenario of this prompt.")
@harness
@model
@click.option("--file", type=click.File("rb"), help="The request's body as JSON, under the other options.")
@options.as_json
@click.pass_obj
def create(client: Client, /, as_json: bool, **flags: Any) -> None:
    """Create a prompt, which requests its first eval."""
    try:
        body = dict(json.load(file)) if (file := flags.pop("file")) else {}
    except (ValueError, TypeError) as error:
        raise UsageError(f"--file does not hold a JSON object: {error}.") from None
    if unset := [name.partition("=")[0] for name in flags["env"] if not os.environ.get(name)]:
        raise UsageError(f"--env takes the name of a variable that is set, with no value. Export {unset[0]}.")
    body |= _given(
        checks=flags.pop("check"),
        templateVars=flags.pop("var"),
        env={name: os.environ[name] for name in flags.pop("env")},
        harnessModel=_agent(flags.pop("harness"), flags.pop("model")),
    )
    body |= _given(**{name[0] + name.title().replace("_", "")[1:]: value for name, value in flags.items()})

    def said(prompt: Any) -> Iterator[str]:
        yield f"Created {prompt['id']}."
        yield from (f"Requested {run['runId']}: {run['runUrl']}" for run in prompt["runs"])
        if prompt["notStartedBecause"]:
            yield f"Its first eval was not requested. {prompt['notStartedBecause']}"

    _show(client.post("/prompts", body), as_json, said)


wait = click.option(
    "--wait",
    is_flag=True,
    help="Wait for the end, through retries. Exit 0 if it succeeded, 1 if not, 3 with no verdict.",
)


@runs.command()
@click.option("--prompt-id", required=True)
@_pairs_option("--url-map", "HOST=URL", "Point a hostname at a preview.")
@_pairs_option("--var", "K=V", "A template variable.")
@harness
@model
@wait
@options.as_json
@click.pass_obj
def request(client: Client, /, prompt_id: str, wait: bool, as_json: bool, **flags: Any) -> None:
    """Start one run of a prompt."""
    agent = _agent(flags["harness"], flags["model"])
    body = _given(urlMap=flags["url_map"], templateArgs=flags["var"], harnessModel=agent)
    started = client.post(f"/prompts/{quote(prompt_id, safe='')}/run", body)
    if wait:
        click.echo(one_line(f"Waiting for {started['runUrl']}", 500), err=True)
        _follow(client, started["runId"], as_json)
    _show(started, as_json, lambda _: [f"Requested {started['runId']}: {started['runUrl']}"])


def _run_id(command: Command) -> Command:
    """As an argument or, like a prompt's, as an option."""

    def either(context: click.Context, argument: click.Parameter, given: str | None) -> str:
        if not (run_id := given or context.meta.get("run_id")):
            raise click.MissingParameter(ctx=context, param=argument)
        return run_id

    def note(context: click.Context, option: click.Parameter, given: str | None) -> None:
        context.meta["run_id"] = given

    option = click.option(
        "--run-id", "--id", "named", hidden=True, is_eager=True, expose_value=False, callback=note
    )
    return option(click.argument("run_id", required=False, metavar="RUN_ID", callback=either)(command))


def _path(run_id: str) -> str:
    return f"/runs/{quote(run_id, safe='')}"


def _follow(client: Client, run_id: str, as_json: bool) -> None:
    run, heard_at = client.get(_path(run_id)), time.monotonic()
    while run["status"] in ("pending", "running") or run["retriedAs"]:
        time.sleep(_POLL_S)
        try:
            run, heard_at = client.get(_path(run["retriedAs"] or run["id"])), time.monotonic()
        except Unreachable:  # the run outlives a restart of the server
            if time.monotonic() - heard_at > _RESTART_PATIENCE_S:
                raise
    _show(run, as_json, _run_lines)
    # As at a gate, a success that never reached the preview says nothing of it.
    untested = run["outcome"] == "succeeded" and run["report"]["unreached"]
    raise click.exceptions.Exit(3 if untested else {"succeeded": 0, None: 3}.get(run["outcome"], 1))


def _run_lines(run: Any) -> Iterator[Any]:
    from firegoat_ci.report import wording

    yield f"{run['id']} of {run['promptId']}: {run['outcome'] or run['status']}"
    if run["failureReason"]:
        yield run["failureReason"] + (f" Retried as {run['retriedAs']}." if run["retriedAs"] else "")
    if report := run["report"]:
        score = f"Score {report['score']} ({report['grade']})" if report["grade"] else "It waits for review"
        metrics = report["metrics"]
        yield f"{score} · {wording.duration(metrics['timeS'])} · {wording.money(metrics['costUsd'])}"
        rows = [[check["slug"], check["result"], check["reason"]] for check in report["dimensions"]]
        yield from ["", *_table(["Check", "Result", "Reason"], rows), "", *report["warnings"]]
    yield run["runUrl"]


@runs.command()
@_run_id
@wait
@options.as_json
@click.pass_obj
def get(client: Client, run_id: str, wait: bool, as_json: bool) -> None:
    """Show a run and its checks."""
    if wait:
        _follow(client, run_id, as_json)
    _show(client.get(_path(run_id)), as_json, _run_lines)


@runs.command("list")
@click.option("--prompt-id")
@click.option("--limit", type=int, default=20, show_default=True)
@options.as_json
@click.pass_obj
def list_runs(client: Client, prompt_id: str | None, limit: int, as_json: bool) -> None:
    """List runs, the newest first."""

    def table(found: list[Any]) -> Lines:
        rows = [
            [
                *(run[key] for key in ("id", "promptId", "status", "outcome")),
                run["createdAt"][:16].replace("T", " "),
            ]
            for run in found
        ]
        return _table(
            ["Id", "Prompt", "Status", "Outcome", "Requested (UTC)"], rows, "There are no runs yet."
        )

    _show(client.get("/runs", promptId=prompt_id, limit=limit), as_json, table)


@runs.command()
@_run_id
@options.as_json
@click.pass_obj
def cancel(client: Client, run_id: str, as_json: bool) -> None:
    """Cancel a run that has not started."""
    _show(client.post(f"{_path(run_id)}/cancel", {}), as_json, _run_lines)


@runs.command("get-trace")
@_run_id
@options.as_json
@click.pass_obj
def get_trace(client: Client, run_id: str, as_json: bool) -> None:
    """Show what the agent said and did."""

    def lines(trace: Any) -> Iterator[str]:
        if not trace["turns"]:
            yield "This run has no trace. It has not ended, or it never started."
        for turn in trace["turns"]:
            yield f"{turn['number']}. {turn['source'] if turn['phase'] == 'agent' else turn['phase']}"
            yield from (f"   {line}" for line in turn["text"].splitlines())
            for call in turn["calls"]:
                failed = " (failed)" if call["isError"] else ""
                yield f"   > {call['name']} {json.dumps(call['arguments'], ensure_ascii=False)}{failed}"
                yield from (f"   | {line}" for line in call["output"].splitlines())

    _show(client.get(f"{_path(run_id)}/trace"), as_json, lines)
