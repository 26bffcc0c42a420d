"""OpenTelemetry spans, from the JSON of OTLP, Tempo and Jaeger."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from firegoat_ci.agents.vendor_events import fields, objects, string
from firegoat_ci.models.stream import Json


@dataclass(frozen=True)
class Span:
    trace_id: str
    start_ns: int
    end_ns: int
    attributes: Json
    events: list[tuple[str, Json]]
    failed: bool


def spans_in(document: Json) -> Iterator[Span]:
    """Raises `ValueError` or `TypeError` for a time that is no number."""
    # Tempo's second API and Jaeger's third wrap OTLP in one more object.
    otlp = fields(document.get("trace") or document.get("result")) or document
    for resource in objects(otlp.get("resourceSpans") or otlp.get("batches")):
        for scope in objects(resource.get("scopeSpans") or resource.get("instrumentationLibrarySpans")):
            yield from map(_otlp, objects(scope.get("spans")))
    for trace in objects(document.get("data")) or [document]:
        yield from map(_jaeger, objects(trace.get("spans")))


def _otlp(span: Json) -> Span:
    return Span(
        trace_id=string(span.get("traceId")),
        start_ns=int(span.get("startTimeUnixNano") or 0),
        end_ns=int(span.get("endTimeUnixNano") or 0),
        attributes=_pairs(span.get("attributes")),
        events=[(string(e.get("name")), _pairs(e.get("attributes"))) for e in objects(span.get("events"))],
        failed=fields(span.get("status")).get("code") in (2, "STATUS_CODE_ERROR"),
    )


def _jaeger(span: Json) -> Span:
    tags = _pairs(span.get("tags"))
    start = int(span.get("startTime") or 0)
    logs = [_pairs(log.get("fields")) for log in objects(span.get("logs"))]
    return Span(
        trace_id=string(span.get("traceID")),
        start_ns=start * 1000,
        end_ns=(start + int(span.get("duration") or 0)) * 1000,
        attributes=tags,
        events=[(string(log.get("event")), log) for log in logs],
        failed=tags.get("error") in (True, "true") or tags.get("otel.status_code") == "ERROR",
    )


def _pairs(pairs: object) -> Json:
    return {string(pair.get("key")): _value(pair.get("value")) for pair in objects(pairs)}


def _value(value: Any) -> Any:
    """OTLP wraps each value in an object that names its type; Jaeger does not."""
    if not isinstance(value, dict):
        return value
    if "arrayValue" in value:
        return [_value(item) for item in objects(fields(value["arrayValue"]).get("values"))]
    if "kvlistValue" in value:
        return _pairs(fields(value["kvlistValue"]).get("values"))
    return next(iter(value.values()), None)
