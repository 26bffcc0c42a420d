"""Telling a file's format by its content, and reading the traces in it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import orjson
from pydantic_core import to_json

from firegoat_ci.agents.vendor_events import objects
from firegoat_ci.errors import UsageError
from firegoat_ci.evals.traces import claude_code, codex, otel
from firegoat_ci.evals.traces.builder import load_json
from firegoat_ci.evals.traces.spans import Span, spans_in
from firegoat_ci.models.stream import Json
from firegoat_ci.records.atif import from_atif
from firegoat_ci.records.rollout import Ending
from firegoat_ci.records.trace import Trace
from firegoat_ci.text import one_line, plain

MAX_BYTES = 256 << 20
_FORMATS = "ATIF, a Claude Code or Codex log, or OpenTelemetry spans as OTLP, Tempo or Jaeger JSON"


@dataclass(frozen=True)
class Recorded:
    name: str  # for people: its file and, where that holds several, its trace id
    trace: Trace  # not yet redacted
    ending: Ending = "finished"


def read_traces(path: Path) -> list[Recorded]:
    """Raises `UsageError`."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except IsADirectoryError as error:
        raise UsageError(
            f"{path} is a folder. Name its files, as in {path}/*.json, or use `regrade` for a run."
        ) from error
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from error
    return parse_traces(content, str(path))


def parse_traces(content: bytes, name: str) -> list[Recorded]:
    if len(content) > MAX_BYTES:
        raise UsageError(f"{name} is over {MAX_BYTES >> 20} MB. Export fewer traces at a time.")
    try:
        found = list(_traces(_documents(content.decode("utf-8-sig"), name), name))
    except UnicodeDecodeError as error:
        raise UsageError(
            f"{name} is not UTF-8 text. Save it as UTF-8, and unpack it if it is packed."
        ) from error
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError, OSError) as error:
        problem = (
            f"it lacks {error}" if isinstance(error, KeyError) else one_line(str(error).partition("[")[0])
        )
        raise UsageError(f"{name} is not a whole trace: {problem}.") from error
    found = [recorded for recorded in found if recorded.trace.turns]
    if not found:
        raise UsageError(
            f"{name} holds no messages or tool calls. Spans do only if message content is captured."
        )
    for recorded in found:
        _tidy(recorded.trace)
    return found


def _tidy(trace: Trace) -> None:
    for turn in trace.turns:
        turn.text, turn.reasoning = plain(turn.text), plain(turn.reasoning)
        for call in turn.calls:
            call.output, call.images = plain(call.output), []  # pictures are not in the file
            # Numbers that JSON allows and our store does not, such as 2**70, become floats.
            call.arguments = orjson.loads(to_json(call.arguments, inf_nan_mode="null"))


def _documents(text: str, name: str) -> list[Json]:
    """One JSON document, a list of them, or one a line."""
    try:
        whole = load_json(text)
    except ValueError as error:
        if "trailing characters" not in str(error):
            raise UsageError(f"{name} is not JSON ({error}). It must be {_FORMATS}.") from error
    else:
        return objects(whole if isinstance(whole, list) else [whole])
    documents = []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            documents += objects([load_json(line)]) if line.strip() else []
        except ValueError as error:
            raise UsageError(
                f"{name}:{number}: the line is not JSON. If it was cut short, remove it."
            ) from error
    return documents


def _traces(documents: list[Json], name: str) -> Iterator[Recorded]:
    if trajectories := [document for document in documents if "steps" in document]:
        for number, document in enumerate(trajectories, 1):
            yield Recorded(f"{name} {number}" if len(trajectories) > 1 else name, from_atif(document))
        return
    for reader in (claude_code, codex):
        if reader.recognises(documents):
            yield Recorded(name, *reader.read(documents))
            return
    by_trace: dict[str, list[Span]] = {}
    for document in documents:
        for span in spans_in(document):
            by_trace.setdefault(span.trace_id, []).append(span)
    if not by_trace:
        raise UsageError(f"{name} is not {_FORMATS}.")
    for trace_id, spans in by_trace.items():
        yield Recorded(f"{name} {one_line(trace_id, 40)}" if len(by_trace) > 1 else name, otel.read(spans))
