"""junit.xml: a test case a lane, so that CI tools go red exactly when a gate does."""

from xml.etree.ElementTree import Element, indent, tostring

from firegoat_ci.records.run import LaneResult, Run
from firegoat_ci.report import findings, wording
from firegoat_ci.text import count, one_line, plain


def render(run: Run) -> str:
    cases = [_lane(lane) for lane in run.lanes]
    cases += [_case(lane.id, 0, _element("skipped", message=lane.reason)) for lane in run.skipped]
    if run.verdict not in ("passed", *(lane.verdict for lane in run.lanes if lane.gate.blocking)):
        # No lane carries the verdict, and an empty report would read as green.
        cases.append(_case("run", 0, _element("error", message=wording.headline(run), type=run.verdict)))
    tags = [case[0].tag for case in cases]
    figures = {
        "name": "firegoat-ci",
        "tests": len(cases),
        "failures": tags.count("failure"),
        "errors": tags.count("error"),
        "time": f"{((run.finished_at or run.started_at) - run.started_at).total_seconds():.3f}",
    }
    started = f"{run.started_at:%Y-%m-%dT%H:%M:%S}"
    suite = _element("testsuite", *cases, **figures, skipped=tags.count("skipped"), timestamp=started)
    document = _element("testsuites", suite, **figures)
    indent(document)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(document, "unicode")}\n'


def _lane(lane: LaneResult) -> Element:
    summary = wording.lane_line(lane)
    if lane.verdict == "passed":
        result = _element("system-out")
    elif not lane.gate.blocking:
        result = _element("skipped", message=f"Not gated. {summary}")
    else:
        tag = "failure" if lane.verdict == "failed" else "error"
        result = _element(tag, message=summary, type=lane.verdict)
    causes = [
        f"{count(cause.size, 'rollout')}, such as {cause.example.id}: {cause.text}"
        for cause in findings.causes([lane])
    ]
    result.text = plain("\n".join([wording.short_reason(lane), *causes]))
    return _case(lane.id, sum(rollout.metrics.time_s or 0 for rollout in lane.rollouts), result)


def _case(name: str, seconds: float, result: Element) -> Element:
    return _element("testcase", result, classname="firegoat-ci", name=name, time=f"{seconds:.3f}")


def _element(tag: str, /, *children: Element, **attributes: object) -> Element:
    element = Element(tag, {key: one_line(str(value), 500) for key, value in attributes.items()})
    element.extend(children)
    return element
