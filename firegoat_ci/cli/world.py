"""`firegoat-ci world`."""

import json
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from firegoat_ci.cli import options
from firegoat_ci.cli.run import carry_out, choices_from, run_options
from firegoat_ci.errors import FiregoatError, UsageError
from firegoat_ci.text import count, one_line, plain

if TYPE_CHECKING:
    from firegoat_ci.definitions.plan import Lane, Plan
    from firegoat_ci.worlds.recording import Captured

_hosts = click.option("--host", "hosts", multiple=True, help="Keep only this host; `*` matches anything.")
_replace = click.option(
    "--replace", "afresh", is_flag=True, help="Drop earlier recordings first, but none that was edited."
)


@click.group("world")
def command() -> None:
    """Record, import and inspect sealed replays of outside systems."""


@command.command("record")
@click.argument("name")
@click.argument("ids", nargs=-1, metavar="[ID...]")
@_hosts
@_replace
@options.config
@run_options
def record(name: str, ids: tuple[str, ...], hosts: tuple[str, ...], afresh: bool, **flags: Any) -> None:
    """Run prompts against the real systems, and keep what those answered as the world NAME.

    With no ID, the prompts that name this world run, or all if none does. Each runs once.
    """
    from firegoat_ci.report.files import write_reports
    from firegoat_ci.worlds.recorder import Recorder

    folder = _folder(name, flags["config"])
    plan = _live_plan(folder, ids, flags)
    recorder = Recorder()
    run, results = carry_out(plan, flags, observers=[recorder])
    write_reports(run, results)
    passed = sum(lane.passed for lane in run.lanes)
    tried = count(sum(len(lane.rollouts) for lane in run.lanes), "rollout")
    click.echo(f"{passed} of {tried} succeeded. The run is in {results.path}.", err=flags["as_json"])
    if run.interrupted:
        raise FiregoatError("The run did not finish, so the world is unchanged.")
    if not recorder.exchanges:
        raise FiregoatError("The rollouts made no request that could be recorded, so the world is unchanged.")
    secrets = {**plan.secrets, **recorder.secrets}
    _store(folder, recorder.exchanges, hosts, afresh, Counter(), secrets, plan.redact, flags["as_json"])


@command.command("import")
@click.argument("name")
@click.argument("sources", nargs=-1, required=True, metavar="FILE...")
@_hosts
@click.option("--move", "moves", multiple=True, metavar="OLD=NEW", help="As in localhost:9090=api.acme.com.")
@_replace
@options.config
@options.out
@options.as_json
def import_(
    name: str,
    sources: tuple[str, ...],
    hosts: tuple[str, ...],
    moves: tuple[str, ...],
    afresh: bool,
    config: Path,
    out: Path,
    as_json: bool,
) -> None:
    """Add to the world NAME from HAR files or past runs (a folder, an id or `latest`)."""
    from firegoat_ci.worlds.importing import move, read_source

    folder, skipped = _folder(name, config), Counter[str]()
    exchanges = [exchange for source in sources for exchange in read_source(source, out, skipped)]
    move(exchanges, moves)
    patterns = _top_key(config, "redact") or []
    _store(
        folder,
        exchanges,
        hosts,
        afresh,
        skipped,
        {},
        [patterns] if isinstance(patterns, str) else patterns,
        as_json,
    )


@command.command("show")
@click.argument("name", required=False)
@options.config
@options.as_json
def show(name: str | None, config: Path, as_json: bool) -> None:
    """Check a world, and list what it can answer. With no NAME, every world."""
    from firegoat_ci.worlds.outline import lines, outline
    from firegoat_ci.worlds.world import World

    root = _worlds(config)
    folders = [_existing(name, config)] if name else sorted(p for p in root.glob("[!.]*") if p.is_dir())
    if not folders:
        raise UsageError(
            f"There is no world in {root}. Make one with `firegoat-ci world record` or `import`."
        )
    facts = [outline(World.load(folder)) for folder in folders]
    text = "\n\n".join("\n".join(lines(one)) for one in facts)
    click.echo(json.dumps(facts[0] if name else facts, indent=2) if as_json else plain(text))


@command.command("diff")
@click.argument("old")
@click.argument("new")
@options.config
@options.as_json
def diff(old: str, new: str, config: Path, as_json: bool) -> None:
    """Say how two worlds differ. Each is a name or a folder."""
    from firegoat_ci.worlds.outline import differences
    from firegoat_ci.worlds.world import World

    found = differences(World.load(_existing(old, config)), World.load(_existing(new, config)))
    click.echo(json.dumps(found, indent=2) if as_json else "\n".join(found) or "They are the same.")


def _top_key(config: Path, key: str) -> Any:
    """Read alone, since definitions that name a world are not valid until it exists."""
    from firegoat_ci.definitions.schema import FileKeys
    from firegoat_ci.definitions.yaml_file import read_model

    return getattr(read_model(config, FileKeys), key) if config.exists() else None


def _worlds(config: Path) -> Path:
    return config.parent / str(_top_key(config, "worlds") or "worlds")


def _folder(name: str, config: Path) -> Path:
    from firegoat_ci.definitions.values import identifier

    try:
        return _worlds(config) / identifier(name)
    except ValueError as error:
        raise UsageError(f"The world's name: {error}") from error


def _existing(name: str, config: Path) -> Path:
    from firegoat_ci.definitions.yaml_file import did_you_mean

    root = _worlds(config)
    for folder in (root / name, Path(name)):
        if folder.is_dir():
            return folder
    hint = did_you_mean(name, [path.name for path in root.glob("*")])
    raise UsageError(
        f"There is no world '{one_line(name)}' in {root}.{hint or ' `firegoat-ci world show` lists them.'}"
    )


def _live_plan(folder: Path, ids: Sequence[str], flags: Mapping[str, Any]) -> "Plan":
    from firegoat_ci.definitions.load import load
    from firegoat_ci.definitions.planning import make_plan

    choices = choices_from(ids, flags)
    # One at a time, so that each request's replies are stored in the order that one agent saw them.
    choices = replace(
        choices, rollouts=choices.rollouts or 1, min_rollouts=1, concurrency=choices.concurrency or 1
    )
    definitions = load(flags["config"], recording=True)
    # Recording is no test, so no gate or pin can refuse it. A competitor's traffic is not this world's.
    named = {name.partition("@")[0] for name in ids}
    variants = [
        replace(v, gate=False, world_pin=None)
        for v in definitions.variants
        if not v.competitor or v.id in named
    ]
    own = [v.id + "/" * (v.id == v.prompt) for v in variants if v.world and v.world.name == folder.name]
    plan = make_plan(
        replace(definitions, variants=tuple(variants)), replace(choices, ids=ids or own), os.environ
    )
    return replace(plan, lanes=tuple(map(_unsealed, plan.lanes)))


def _unsealed(lane: "Lane") -> "Lane":
    """With no world there is no final state to check, and the rollout is not one of the lane's series."""
    from firegoat_ci.definitions.plan import HumanCheck, WorldCheck

    checks = [
        HumanCheck(
            slug=c.slug, criterion=f"The real system holds the expected {c.criterion}.", required=c.required
        )
        if isinstance(c, WorldCheck)
        else c
        for c in lane.checks
    ]
    fingerprint = f"{lane.fingerprint}-live" if lane.world else lane.fingerprint
    return replace(lane, world=None, checks=tuple(checks), fingerprint=fingerprint)


def _store(
    folder: Path,
    exchanges: Sequence["Captured"],
    hosts: Sequence[str],
    afresh: bool,
    skipped: Counter[str],
    secrets: Mapping[str, str],
    patterns: Sequence[str],
    as_json: bool,
) -> None:
    from firegoat_ci.definitions.world_ref import world_version
    from firegoat_ci.worlds.capture import prepare
    from firegoat_ci.worlds.importing import keep_hosts
    from firegoat_ci.worlds.needs import needs_credentials
    from firegoat_ci.worlds.store import save

    # Hosts are left out only afterwards: one of them may show what is a secret in another.
    batch = keep_hosts(prepare(exchanges, secrets, patterns), hosts, skipped)
    notes = [f"Left out {count(number, 'exchange')}: {reason}." for reason, number in (+skipped).items()]
    if not batch.recordings:
        raise UsageError(" ".join(["There is nothing to replay, so the world is unchanged.", *notes]))
    if bodiless := sum("body_missing" in recording["response"] for recording in batch.recordings):
        notes.append(f"The source lacks the body of {count(bodiless, 'exchange')}. Those count as misses.")
    if not any(needs_credentials(recording["request"]) for recording in batch.recordings):
        notes.append(
            "No request has credentials, so the world asks for none. An `auth` rule in world.yml can ask for "
            "them. For a HAR file from Chrome or Edge, choose the export with sensitive data."
        )
    saved, version = save(folder, batch, replace=afresh), world_version(folder)
    if as_json:
        click.echo(
            json.dumps({"name": folder.name, "version": version, **vars(saved), "notes": notes}, indent=2)
        )
        return
    others = [f", {saved.known:,} known already" * bool(saved.known), f", {saved.removed:,} dropped" * afresh]
    click.echo(f"{folder.name}@{version}: {count(saved.added, 'exchange')} added{''.join(others)}.")
    click.echo("\n".join([*notes, f"Secrets were removed, but read {folder} before you commit it."]))
