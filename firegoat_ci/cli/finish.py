"""How every command that produces a run ends."""

import sys
from typing import NoReturn

from firegoat_ci.records.run import EXIT_CODES, Run
from firegoat_ci.report import terminal
from firegoat_ci.report.files import write_reports
from firegoat_ci.store.results import RunFolder


def finish(run: Run, folder: RunFolder, as_json: bool, next_step: str | None = None) -> NoReturn:
    try:
        write_reports(run, folder)
    except OSError as error:
        # A full disk must not turn into exit code 1, which says that a gate failed.
        terminal.show([f"Cannot write the reports in {folder.path}: {error.strerror}."], err=True)
    terminal.show(terminal.summary(run, folder.path), err=as_json)
    if next_step:
        terminal.show([f"  {next_step}"], err=as_json)
    if as_json:
        terminal.show_json(run.model_dump_json(indent=2))
    sys.exit(EXIT_CODES[run.verdict])
