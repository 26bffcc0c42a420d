"""How far the judge agrees with the people who spot-checked it."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from firegoat_ci.gates.statistics import wilson
from firegoat_ci.records.base import FORMAT_VERSION, Record
from firegoat_ci.store.results import RunFolder
from firegoat_ci.store.reviews import Review, load_reviews


class Share(Record):
    count: int
    of: int
    rate: float | None
    interval: tuple[float, float] | None  # 95% Wilson


class Agreement(Record):
    agreement: Share
    false_passes: Share  # of the checks that people failed
    false_failures: Share  # of the checks that people passed
    wrong_among_passes: Share  # of the checks that the judge passed


class JudgeAgreement(Agreement):
    model: str
    by_check: dict[str, Agreement]


class Calibration(Record):
    format_version: int = FORMAT_VERSION
    judges: list[JudgeAgreement]


def calibrate(folders: Iterable[RunFolder]) -> Calibration:
    """Each check of a rollout counts once for each model, as last judged, however many runs hold it."""
    by_model: dict[str, dict[tuple[str, datetime, str], Review]] = {}
    for run, folder in sorted(
        ((folder.load(), folder) for folder in folders), key=lambda pair: pair[0].started_at
    ):
        for rollout in run.all_rollouts():
            for review in load_reviews(folder, rollout.id):
                if review.judged in ("pass", "fail"):
                    reviews = by_model.setdefault(run.judge_model or "unknown", {})
                    reviews[rollout.id, rollout.started_at, review.slug] = review
    return Calibration(judges=[_judge(model, list(by_model[model].values())) for model in sorted(by_model)])


def _judge(model: str, reviews: Sequence[Review]) -> JudgeAgreement:
    slugs = sorted({review.slug for review in reviews})
    by_check = {slug: _agreement([review for review in reviews if review.slug == slug]) for slug in slugs}
    return JudgeAgreement(model=model, by_check=by_check, **dict(_agreement(reviews)))


def _agreement(reviews: Sequence[Review]) -> Agreement:
    return Agreement(
        agreement=_share([review.judged == review.result for review in reviews]),
        false_passes=_share([review.judged == "pass" for review in reviews if review.result == "fail"]),
        false_failures=_share([review.judged == "fail" for review in reviews if review.result == "pass"]),
        wrong_among_passes=_share([review.result == "fail" for review in reviews if review.judged == "pass"]),
    )


def _share(cases: Sequence[bool]) -> Share:
    count, of = sum(cases), len(cases)
    return Share(
        count=count, of=of, rate=count / of if of else None, interval=wilson(count, of) if of else None
    )
