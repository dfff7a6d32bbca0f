"""The spans of one request, as events. Nothing is kept from one request to the next."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from toolproof_collector.otlp.catalog import Catalog, listed_tools
from toolproof_collector.otlp.context import Trace
from toolproof_collector.otlp.convention import Convention
from toolproof_collector.otlp.spans import Attributes, Scope
from toolproof_collector.otlp.tool_spans import Origin, convention_of, read_call
from toolproof_collector.payloads import encode
from toolproof_schema.events import SpanElsewhere, TraceEvent

# Keeps a trace event far below the limit on one event's size, even with the longest names.
_SPANS_AN_EVENT = 500


class Converted(NamedTuple):
    lines: list[bytes]  # The calls come first.
    calls: int
    rejected: list[str]  # Why, for each tool span that gave no call.


class _ToolSpan(NamedTuple):
    span: Any
    attributes: Attributes
    convention: Convention
    origin: Origin
    trace_id: bytes


def convert(spans: Iterable[tuple[Scope, Any]], run: str | None = None) -> Converted:
    """One call event for each tool span, of every layer: processors count a nested call once."""
    catalog = Catalog()
    traces, tool_spans = _sort_out(spans, catalog)
    lines: list[bytes] = []
    rejected: list[str] = []
    elsewhere: dict[bytes, list[SpanElsewhere]] = {}
    for span, attributes, convention, origin, trace_id in tool_spans:
        if len(trace_id) != 16 or len(span.span_id) != 8:
            rejected.append("a tool span needs a trace id of 32 hex digits and a span id of 16")
            continue
        call = read_call(span, attributes, convention, origin, traces[trace_id])
        if call is None or call.span is None:
            continue
        started_us = span.start_time_unix_nano // 1000
        if call.task_id is None or call.task_id == trace_id.hex():
            call.task_id = trace_id.hex()
        else:
            ended_us = max(span.end_time_unix_nano // 1000, started_us)
            place = SpanElsewhere(call.span, call.tool, started_us, ended_us)
            elsewhere.setdefault(trace_id, []).append(place)
        call.run = run
        lines.append(encode(call))
        catalog.add_tool_span(attributes, call.tool, started_us, call.agent)
    calls = len(lines)
    for trace_id, places in elsewhere.items():
        for start in range(0, len(places), _SPANS_AN_EVENT):
            some = places[start : start + _SPANS_AN_EVENT]
            lines.append(encode(TraceEvent(trace_id.hex(), max(p.started_us for p in some), some)))
    return Converted(lines + catalog.lines(), calls, rejected)


def _sort_out(
    spans: Iterable[tuple[Scope, Any]], catalog: Catalog
) -> tuple[dict[bytes, Trace], list[_ToolSpan]]:
    """Group spans by trace, pick out the tool spans, and put the others' tools in the catalog."""
    traces: dict[bytes, Trace] = {}
    origins: dict[Scope, Origin] = {}
    tool_spans = []
    listing = []
    for scope, span in spans:
        trace_id, attributes = span.trace_id, span.attributes
        trace = traces.get(trace_id) or traces.setdefault(trace_id, Trace())
        origin = origins.get(scope) or origins.setdefault(scope, Origin(scope))
        trace.spans.append(span)
        if convention := convention_of(attributes):
            tool_spans.append(_ToolSpan(span, attributes, convention, origin, trace_id))
        elif texts := listed_tools(attributes):
            listing.append((texts, span, trace, origin))
    for texts, span, trace, origin in listing:
        agent = trace.agent_above(span.span_id) or origin.service or None
        catalog.add_list(texts, span.start_time_unix_nano // 1000, agent)
    return traces, tool_spans
