"""The JSON that report.html's script draws. All wording is settled here, so the script only lays it out."""

import base64
import json
from typing import Any

from firegoat_ci.errors import UsageError
from firegoat_ci.gates.comparison import METRICS, Sample
from firegoat_ci.records.network import Exchange, Message
from firegoat_ci.records.rollout import Rollout
from firegoat_ci.records.run import Baseline, Change, LaneResult, Run
from firegoat_ci.records.trace import ToolCall, Turn
from firegoat_ci.report import findings, wording
from firegoat_ci.store.results import RunFolder
from firegoat_ci.text import clip, count, one_line, plain

Json = dict[str, Any]

# The rollout's own files hold the rest.
LONGEST_TEXT = 200_000
LONGEST_DIFF = 500_000
LONGEST_BODY = 4_000
MOST_EXCHANGES = 2_000

_ENDINGS = {
    "timeout": "The agent ran out of time.",
    "max_turns": "The agent ran out of turns.",
    "max_cost": "The agent reached its max-cost.",
    "context": "The agent ran out of context.",
    "refused": "The model refused the task.",
    "limit": "The agent hit a limit of its sandbox.",
    "sandbox_wrecked": "The agent wrecked its sandbox.",
}


def overview(run: Run) -> Json:
    titles = wording.lane_titles(run)
    source = run.source
    facts = {
        "Started": f"{run.started_at:%Y-%m-%d %H:%M %Z}",
        "Repository": source.repository,
        "Branch": source.branch,
        "Commit": source.commit and source.commit[:7],
        "Pull request": source.pull_request and f"#{source.pull_request}",
        "Sandbox": run.sandbox,
        "Judge": run.judge_model,
    }
    ended = [f"The run ended before its lanes did: {run.interrupted}"] if run.interrupted else []
    return {
        "verdict": run.verdict,
        "headline": wording.headline(run),
        "totals": wording.totals(run),
        "facts": [(name, value) for name, value in facts.items() if value],
        "warnings": [*ended, *findings.warnings(run)],
        "notes": run.notes,
        "reach": findings.reach(run),
        "recommendations": [(plain(t), count(n, "rollout")) for t, n in findings.recommendations(run)[:10]],
        "skipped": [(lane.id, lane.reason) for lane in run.skipped],
        "lanes": [_lane(x, titles[x.id], run.baselines.get(x.id)) for x in wording.worst_first(run)],
    }


def _lane(lane: LaneResult, title: str, baseline: Baseline | None) -> Json:
    sample = Sample.of(lane)
    changes = {change.measure: change for change in baseline.changes} if baseline else {}
    checks = {check.slug: check for rollout in lane.rollouts for check in rollout.checks}
    return {
        "id": lane.id,
        "title": title,
        "verdict": lane.verdict if lane.gate.blocking else "ungated",
        "reason": wording.short_reason(lane),
        "task": plain(lane.task),
        "agent": wording.agent(lane),
        "passes": f"{lane.passed}/{lane.graded}" if lane.graded else wording.UNKNOWN,
        "caveats": ", ".join(wording.caveats(lane)),
        "rate": lane.pass_rate,
        "bounds": lane.interval,
        "interval": wording.interval(lane.interval),
        "threshold": lane.gate.min_pass_rate if lane.gate.blocking else None,
        "gate": wording.gate_text(lane.gate, lane.planned),
        "change": _change(changes.get("pass_rate")),
        "metrics": [(wording.figure(m, sample.mean(m)), _change(changes.get(m))) for m in METRICS],
        "baseline": baseline and wording.baseline_line(baseline),
        "causes": [_cause(cause) for cause in findings.causes([lane])[:5]],
        "checks": [(c.slug, c.required) for c in sorted(checks.values(), key=lambda c: not c.required)],
        "rollouts": [_column(r) for r in sorted(lane.rollouts, key=lambda r: (r.slot, r.attempt))],
    }


def _change(change: Change | None) -> Json | None:
    if not change or not (text := wording.delta(change)):
        return None
    tone = "noise" if not change.significant else "worse" if wording.is_worse(change) else "better"
    return {"text": text, "tone": tone}


def _cause(cause: findings.Cause) -> Json:
    return {
        "size": cause.size,
        "graded": cause.graded,
        "text": cause.text,
        "quote": cause.evidence and one_line(cause.evidence.quote, 300),
        "rollout": cause.example.id,
        "turn": cause.turn,
    }


def _column(rollout: Rollout) -> Json:
    if rollout.outcome:
        result = "pass" if rollout.outcome == "succeeded" else "fail"
    else:
        result = "pending" if rollout.status == "completed" else "ungraded"
    return {
        "id": rollout.id,
        "label": f"{rollout.slot + 1}" + (f".{rollout.attempt}" if rollout.attempt > 1 else ""),
        "result": result,
        "checks": {check.slug: check.result for check in rollout.checks},
    }


def detail(rollout: Rollout, folder: RunFolder) -> Json:
    figures = [(wording.MEASURES[m], wording.figure(m, getattr(rollout.metrics, m))) for m in METRICS]
    score = wording.UNKNOWN if rollout.score is None else f"{rollout.score} · {rollout.grade}"
    record: Json = {
        "cause": findings.cause_of(rollout),
        "figures": [("score", score), *figures],
        "retriedAs": rollout.retried_as,
        "warnings": [plain(w) for w in (_ENDINGS.get(rollout.ending or ""), *rollout.warnings) if w],
        "checks": [
            check.model_dump()
            | {
                "reason": plain(check.reason),
                "quotes": {str(c.turn): plain(c.quote) for c in check.citations},
            }
            for check in rollout.checks
        ],
        "recommendations": [(plain(r.title), plain(r.detail), r.turns) for r in rollout.recommendations],
        "friction": [("", plain(item.description), item.turns) for item in rollout.friction],
    }
    try:
        artifacts = folder.artifacts(rollout.id)
    except UsageError:
        # One lost folder must not cost the report of all the others.
        record["warnings"].append("This rollout's trace is missing or damaged.")
        return record | {"turns": [], "network": [], "exchanges": 0, "diff": "", "images": {}}
    return record | {
        "turns": [_turn(turn) for turn in artifacts.trace.turns],
        "network": [_exchange(exchange) for exchange in artifacts.network[:MOST_EXCHANGES]],
        "exchanges": len(artifacts.network),
        "diff": plain(clip(artifacts.diff, LONGEST_DIFF)),
        "images": {path: base64.b64encode(png).decode() for path, png in artifacts.images.items()},
    }


def _shown(text: str, limit: int = LONGEST_TEXT) -> str:
    return plain(clip(text, limit))


def _turn(turn: Turn) -> Json:
    return {
        "number": turn.number,
        "who": turn.source if turn.phase == "agent" else turn.phase,
        "text": _shown(turn.text),
        "reasoning": _shown(turn.reasoning),
        "calls": [_call(call) for call in turn.calls],
    }


def _call(call: ToolCall) -> Json:
    arguments = [
        (plain(name), _shown(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)))
        for name, value in call.arguments.items()
    ]
    return {
        "name": plain(call.name),
        "arguments": arguments,
        "output": _shown(call.output),
        "error": call.is_error,
        "images": call.images,
    }


def _exchange(exchange: Exchange) -> Json:
    port = "" if exchange.port in (80, 443) else f":{exchange.port}"
    return {
        "method": exchange.method,
        "url": _shown(f"{exchange.host}{port}{exchange.target or ''}", 2000),
        "status": exchange.status,
        "route": exchange.route,
        "phase": exchange.phase,
        "time": "" if exchange.duration_ms is None else f"{exchange.duration_ms:,.0f} ms",
        "error": plain(exchange.error or ("The world had no answer for it." if exchange.missed else "")),
        "request": _message(exchange.request),
        "response": _message(exchange.response),
    }


def _message(message: Message | None) -> str:
    if not message:
        return ""
    headers = "\n".join(f"{name}: {value}" for name, value in message.headers)
    body = message.body or (f"[{message.size:,} bytes, not kept]" if message.size else "")
    return f"{_shown(headers, LONGEST_BODY)}\n\n{_shown(body, LONGEST_BODY)}".strip()
