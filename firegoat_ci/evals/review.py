"""The queue of `human` checks, and spot checks of the judge."""

from collections.abc import Iterator
from hashlib import sha256

from filelock import FileLock

from firegoat_ci.errors import UsageError
from firegoat_ci.gates.tally import tally
from firegoat_ci.judge.score import conclude
from firegoat_ci.records.base import Record
from firegoat_ci.records.rollout import CheckKind, CheckResult, Rollout
from firegoat_ci.records.run import Run
from firegoat_ci.records.trace import Trace
from firegoat_ci.redaction import Redactor
from firegoat_ci.report.files import write_reports
from firegoat_ci.store.results import RunFolder
from firegoat_ci.store.reviews import Decision, Review, load_reviews, save_reviews
from firegoat_ci.text import one_line, plain

BY_MODEL = ("judge", "browser")


class Question(Record):
    """It leaves out the judge's verdict, which would sway the reviewer."""

    rollout: str
    lane: str
    slug: str
    kind: CheckKind
    criterion: str


def queue(folder: RunFolder, sample: int = 0) -> list[Question]:
    """Every check that waits for a person, then `sample` of the judge's verdicts on required checks."""
    waiting, judged = [], []
    for rollout, check in _checks(folder):
        question = Question(
            rollout=rollout.id, lane=rollout.lane, slug=check.slug, kind=check.kind, criterion=check.criterion
        )
        if check.result == "pending":
            waiting.append(question)
        elif check.kind in BY_MODEL and check.required and check.result != "error" and not check.reviewer:
            judged.append(question)
    # Shuffled with no regard to the verdict, and the same at every sitting.
    judged.sort(key=lambda question: sha256(f"{question.rollout} {question.slug}".encode()).digest())
    return waiting + judged[:sample]


def _checks(folder: RunFolder) -> Iterator[tuple[Rollout, CheckResult]]:
    for rollout in folder.rollouts():
        if rollout.status == "completed":
            yield from ((rollout, check) for check in rollout.checks)


def decide(
    folder: RunFolder,
    rollout_id: str,
    slug: str,
    result: Decision,
    reviewer: str,
    note: str = "",
    *,
    reports: bool = True,
) -> Run:
    """Records a person's verdict, which replaces the judge's, and updates the run.

    A caller with many verdicts turns `reports` off and writes them once, since that reads every trace.
    """
    if not reviewer.strip():
        raise UsageError("A review needs the reviewer's name.")
    try:
        with FileLock(folder.path / ".review.lock"):
            run, rollouts = folder.load(), folder.rollouts()
            rollout, check = _find(rollouts, rollout_id, slug)
            reviews = load_reviews(folder, rollout_id)
            review = Review(
                slug=slug,
                criterion=check.criterion,
                result=result,
                reviewer=one_line(reviewer),
                note=Redactor().text(plain(note)).strip(),
            )
            if earlier := next((earlier for earlier in reviews if earlier.slug == slug), None):
                review.judged, review.judge_reason = earlier.judged, earlier.judge_reason
            elif check.kind in BY_MODEL:
                review.judged, review.judge_reason = check.result, check.reason
            apply_review(rollout, review, folder.artifacts(rollout_id).trace)
            save_reviews(folder, rollout_id, [*reviews, review])
            folder.amend(rollout)
            run = tally(run, rollouts)
            if reports:
                write_reports(run, folder)
            else:
                folder.save(run)
    except OSError as error:
        raise UsageError(f"Cannot write in {folder.path}: {error.strerror}.") from error
    return run


def apply_review(rollout: Rollout, review: Review, trace: Trace) -> None:
    check = next(check for check in rollout.checks if check.slug == review.slug)
    if check.kind == "human" or check.result != review.result or check.reviewer:
        check.reason = review.note or f"A reviewer found this {str(review.result == 'pass').lower()}."
        check.turns, check.citations = [], []
    check.result, check.reviewer = review.result, review.reviewer
    conclude(rollout, trace)
    if rollout.outcome or not any(check.required and check.result == "error" for check in rollout.checks):
        rollout.status, rollout.fault, rollout.failure_reason = "completed", None, None


def _find(rollouts: list[Rollout], rollout_id: str, slug: str) -> tuple[Rollout, CheckResult]:
    rollout = next((rollout for rollout in rollouts if rollout.id == rollout_id), None)
    if rollout is None:
        raise UsageError(f"This run has no rollout {rollout_id!r}. `review --list` shows what waits.")
    if not rollout.checks or (rollout.status != "completed" and rollout.fault != "judge"):
        raise UsageError(f"{rollout_id} was not graded, so it has nothing to review.")
    open_to_people = {check.slug: check for check in rollout.checks if check.kind in (*BY_MODEL, "human")}
    if slug not in open_to_people:
        choices = ", ".join(open_to_people) or "none"
        raise UsageError(f"{rollout_id} has no human, judge or browser check {slug!r}. It has: {choices}.")
    return rollout, open_to_people[slug]
