"""One tool span, as one call event."""

from typing import Any

from msgspec import Raw

from toolproof_collector.otlp.context import MODEL_KEYS, Trace, agent_on
from toolproof_collector.otlp.convention import Convention, Reading
from toolproof_collector.otlp.conventions import CONVENTIONS, genai
from toolproof_collector.otlp.failures import read_failure
from toolproof_collector.otlp.spans import Attributes, Scope, first, first_text
from toolproof_collector.payloads import as_payload, spliced
from toolproof_schema.events import ABSENT, CallEvent, Span

_MARKERS = tuple((*each.marker, each) for each in CONVENTIONS)
_SESSION_KEYS = tuple(key for each in reversed(CONVENTIONS) for key in each.session)

# A call's `source`, by how the name of its instrumentation scope starts.
_FRAMEWORKS = (
    ("fastmcp", "fastmcp"),
    ("gcp.vertex.agent", "google-adk"),
    ("openinference.instrumentation.openai_agents", "openai-agents"),
    ("pydantic-ai", "pydantic-ai"),
    ("strands", "strands-agents"),
)

# What instrumentation writes in place of content that it was told not to export.
_STAND_INS = frozenset(
    {
        "<redacted>",
        "__REDACTED__",
        "[REDACTED]",
        "<elided>",
        "<not specified>",
        "<not serializable>",
    }
)


class Origin:
    """What the calls of one scope share."""

    __slots__ = ("framework", "service", "session")

    def __init__(self, scope: Scope) -> None:
        service = first_text(scope.resource, ("service.name",))
        self.service = "" if service.startswith("unknown_service") else service
        self.session = first_text(scope.resource, _SESSION_KEYS)
        named = (source for start, source in _FRAMEWORKS if scope.name.startswith(start))
        self.framework = next(named, "")


def convention_of(attributes: Attributes) -> Convention | None:
    """None for a span that is not a tool call."""
    for key, value, convention in _MARKERS:
        if key in attributes and attributes[key].string_value == value:
            return convention
    # Pydantic AI's format 2 names no operation.
    if genai.TOOL in attributes and "gen_ai.operation.name" not in attributes:
        return genai.CONVENTION if genai.CALL_ID in attributes else None
    return None


def read_call(
    span: Any, attributes: Attributes, convention: Convention, origin: Origin, trace: Trace
) -> CallEvent | None:
    """The call, with no `task_id` unless it names a conversation. None for a span to ignore."""
    reading = Reading(
        first_text(attributes, convention.tool) or span.name,
        first_text(attributes, convention.call_id),
        first(attributes, convention.args),
        first(attributes, convention.result),
    )
    read_failure(reading, span, attributes)
    if convention.refine:
        named = bool(reading.tool)
        convention.refine(reading, span, attributes)
        if named and not reading.tool:
            return None
    span_id, parent_id = span.span_id.hex(), span.parent_span_id
    start_ns, end_ns = span.start_time_unix_nano, span.end_time_unix_nano
    return CallEvent(
        tool=reading.tool,
        call_id=reading.call_id or span_id,
        started_at=start_ns // 1000,
        task_id=first_text(attributes, _SESSION_KEYS) or origin.session or None,
        status=reading.status,
        # From whole microseconds, so that start plus duration is the span's end exactly.
        duration_ms=(end_ns // 1000 - start_ns // 1000) / 1000 if end_ns >= start_ns else None,
        args=_payload(reading.args),
        result=_payload(reading.result),
        error=as_payload(reading.error) if reading.error else ABSENT,
        agent=agent_on(attributes) or trace.agent_above(parent_id) or origin.service or None,
        model=first_text(attributes, MODEL_KEYS) or trace.model_before(parent_id, start_ns) or None,
        source=origin.framework or convention.source,
        span=Span(span_id, parent_id.hex(), convention.mcp),
    )


def _payload(value: object) -> Raw:
    if value is None or (isinstance(value, str) and len(value) < 20 and value in _STAND_INS):
        return ABSENT
    return spliced(value)
