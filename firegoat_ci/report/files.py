"""The four files that sum up a run."""

from firegoat_ci.records.run import Run
from firegoat_ci.report import junit, markdown, page
from firegoat_ci.store.results import RunFolder, write_atomically

SUMMARY_LIMIT = 1_000_000  # a job summary holds 1 MiB


def write_reports(run: Run, folder: RunFolder) -> None:
    """The small ones first, since a cancelled job has only seconds left."""
    folder.save(run)
    write_atomically(folder.path / "summary.md", markdown.render(run, limit=SUMMARY_LIMIT))
    write_atomically(folder.path / "junit.xml", junit.render(run))
    page.write(run, folder)
