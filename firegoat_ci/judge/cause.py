"""Saying what went wrong with no model's help, in words that are the same for the same fault."""

import re

from firegoat_ci.records.rollout import END_GOAL, Artifacts, CheckResult, Ending, Friction
from firegoat_ci.records.trace import ToolCall, Trace
from firegoat_ci.text import one_line, plain

UNFINISHED: dict[Ending, str] = {
    "timeout": "The agent ran out of time",
    "max_turns": "The agent ran out of turns",
    "max_cost": "The agent reached its cost limit",
    "context": "The agent ran out of context",
    "refused": "The agent's model refused the task",
    "limit": "The agent went past a limit of its sandbox",
    "sandbox_wrecked": "The agent wrecked its sandbox",
}
MAX_FRICTION = 5

_STEP = re.compile(r"(?:\$|\++) (\S.*)")  # as a prompt or `set -x` echoes a command
_NAMED_ERROR = re.compile(r"(?:[\w.]+(?:Error|Exception)\b[^:]{0,40}|error|fatal|panic|curl): \S", re.I)
_TROUBLE = re.compile(r"error|\bERR\b|fail|denied|not found|no such|cannot|invalid|unauthori|refused", re.I)
_FILLER = re.compile(
    r"\W*+(?:(?:process )?exit(?:ed)?(?: with)?(?: code| status)?:? -?\d+)?\W*$"
    r"|\[stopped before|at \S|Node\.js v|.*complete log of",
    re.I,
)
_VARYING = re.compile(
    r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b"  # UUIDs
    r"|\b\d{4}-\d\d-\d\d[T ]\d\d[:_]\d\d[\d:._]*(?:Z|[+-]\d\d:?\d\d)?"  # times
    r"|(?<![a-z0-9])(?:0x)?(?=[a-f]*\d)[0-9a-f]{8,}\b"  # hashes, addresses and long numbers
    r"|(?<=[a-z]_)(?=[a-z]*\d)[a-z0-9]{10,}\b"  # ids such as req_011CX9fq3LzT
    r"|(?<=/tmp/)tmp[\w.]+"
    r"|(?:(?<= in )|(?<= after ))\d+(?:\.\d+)? ?m?s\b"
    r"|(?:(?<=localhost:)|(?<=127\.0\.0\.1:))[3-6]\d{4}\b",  # ports that the system chose
    re.I,
)


def steady(line: str, limit: int = 200) -> str:
    """One line, less the ids, times and temporary names that differ from one rollout to the next."""
    return one_line(_VARYING.sub("…", line[:2000]), limit)


def _last_lines(output: str) -> list[str]:
    return [line.strip()[:2000] for line in plain(output[-50_000:]).splitlines()]


def _last_step(lines: list[str]) -> tuple[str, list[str]]:
    """The last command that a script echoed, if any, and what was printed after it."""
    for index in reversed(range(len(lines))):
        if step := _STEP.fullmatch(lines[index]):
            return step[1], lines[index + 1 :]
    return "", lines


def _telling(lines: list[str]) -> str:
    last = [line for line in lines if not _FILLER.match(line)][:-41:-1]
    named = [line for line in last if _NAMED_ERROR.match(line)]
    return next(iter(named or [line for line in last if _TROUBLE.search(line)] or last), "")


def error_line(output: str) -> str:
    """The line of a failed command's output that best says why it failed."""
    return steady(_telling(_last_lines(output)))


def failed_step(call: ToolCall) -> str:
    """Agents word one command in many ways, so it is named only if a script echoed it, or it said nothing."""
    step, printed = _last_step(_last_lines(call.output))
    error = steady(_telling(printed))
    if error:
        return f"`{steady(step, 70)}` failed: {error}" if step else error
    command = call.arguments.get("command") or call.arguments.get("cmd")
    return f"`{steady(step or (command if isinstance(command, str) else call.name), 70)}` failed"


def cause_of(failed: CheckResult, ending: Ending | None, trace: Trace | None) -> str:
    name = "End goal not met" if failed.slug == END_GOAL else f"Check {failed.slug} failed"
    why = steady(failed.reason.strip().partition("\n")[0])
    if ending in UNFINISHED:
        # Where it happened to be when it was stopped is chance, and would split one fault into many.
        return f"{UNFINISHED[ending]}. {name}: {why}"
    calls = trace.agent_calls() if trace else []
    if not calls or not calls[-1][1].is_error:
        return f"{name}: {why}"
    step = failed_step(calls[-1][1])
    return (
        f"{name}: {step}"
        if failed.slug == END_GOAL
        else f"{name}: {why.rstrip('.')}. The agent's last error: {step}"
    )


def friction_in(artifacts: Artifacts) -> list[Friction]:
    """Failed commands, questions to the user and refused requests, each kind once."""
    found: dict[str, list[int]] = {}
    for turn, call in artifacts.trace.agent_calls():
        if call.is_error:
            found.setdefault(failed_step(call), []).append(turn.number)
    answers = [turn.number for turn in artifacts.trace.turns if turn.source == "user"][1:]
    if answers:
        found["The agent stopped to ask the user"] = answers
    for exchange in artifacts.network:
        if exchange.phase != "agent" or exchange.route == "model":
            continue
        if exchange.route == "blocked":
            found.setdefault(steady(f"{exchange.host} was blocked"), [])
        elif (exchange.status or 0) >= 400:
            path = (exchange.target or "").partition("?")[0]
            found.setdefault(
                f"{steady(f'{exchange.method} {exchange.host}{path}')} got {exchange.status}", []
            )
    worst = sorted(found.items(), key=lambda item: -len(item[1]))[:MAX_FRICTION]
    return [Friction(description=description, turns=sorted(set(turns))) for description, turns in worst]
