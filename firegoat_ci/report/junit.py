"""junit.xml: a test case a lane, so that CI tools go red exactly when a gate does."""

from html import escape

from firegoat_ci.records.run import LaneResult, Run
from firegoat_ci.report import findings, wording
from firegoat_ci.text import count, one_line, plain


def render(run: Run) -> str:
    cases = [_lane(lane) for lane in run.lanes]
    cases += [_case(lane.id, 0, _element("skipped", "", message=lane.reason)) for lane in run.skipped]
    verdicts = [lane.verdict for lane in run.lanes if lane.gate.blocking]
    if run.verdict != "passed" and run.verdict not in verdicts:
        # No lane carries the verdict, and an empty report would read as green.
        cases.append(_case("run", 0, _element("error", "", message=wording.headline(run), type=run.verdict)))
        verdicts.append("insufficient")
    figures = {
        "name": "firegoat-ci",
        "tests": len(cases),
        "failures": verdicts.count("failed"),
        "errors": verdicts.count("insufficient"),
        "time": f"{((run.finished_at or run.started_at) - run.started_at).total_seconds():.3f}",
    }
    skipped = len(run.skipped) + sum(_is_excused(lane) for lane in run.lanes)
    started = f"{run.started_at:%Y-%m-%dT%H:%M:%S}"
    suite = _element("testsuite", "\n".join(["", *cases, ""]), **figures, skipped=skipped, timestamp=started)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{_element("testsuites", suite, **figures)}\n'


def _is_excused(lane: LaneResult) -> bool:
    return not lane.gate.blocking and lane.verdict != "passed"


def _lane(lane: LaneResult) -> str:
    summary = wording.lane_line(lane)
    causes = [
        f"{count(cause.size, 'rollout')}, such as {cause.example.id}: {cause.text}"
        for cause in findings.causes([lane])
    ]
    details = escape(plain("\n".join([lane.reason, *causes])))
    if _is_excused(lane):
        body = _element("skipped", details, message=f"Not gated. {summary}")
    elif lane.verdict == "passed":
        body = _element("system-out", details)
    else:
        tag = "failure" if lane.verdict == "failed" else "error"
        body = _element(tag, details, message=summary, type=lane.verdict)
    return _case(lane.id, sum(rollout.metrics.time_s or 0 for rollout in lane.rollouts), body)


def _case(name: str, seconds: float, body: str) -> str:
    return _element("testcase", body, classname="firegoat-ci", name=name, time=f"{seconds:.3f}")


def _element(tag: str, content: str, /, **attributes: object) -> str:
    pairs = "".join(f' {key}="{escape(one_line(str(value), 500))}"' for key, value in attributes.items())
    return f"<{tag}{pairs}>{content}</{tag}>"
