"""OpenTelemetry's GenAI convention, with the dialects of Pydantic AI, Google ADK and Strands."""

from collections.abc import Iterator
from typing import Any

from toolproof_collector.otlp.convention import Convention, Reading
from toolproof_collector.otlp.spans import Attributes, first, first_text, json_texts
from toolproof_collector.payloads import only_text, parsed

TOOL = "gen_ai.tool.name"
CALL_ID = "gen_ai.tool.call.id"
ARGS = "gen_ai.tool.call.arguments"
RESULT = "gen_ai.tool.call.result"

_DEFINITIONS = "gen_ai.tool.definitions"
_ADK_ARGS = "gcp.vertex.agent.tool_call_args"
_ADK_RESULT = "gcp.vertex.agent.tool_response"


def _refine(reading: Reading, span: Any, attributes: Attributes) -> None:
    reading.tool = reading.tool.removeprefix("execute_tool ")
    if _ADK_ARGS in attributes or _ADK_RESULT in attributes:
        _adk(reading, attributes)
    # ADK adds this span beside the real ones when calls run in parallel.
    if reading.tool in ("(merged tools)", "(merged)"):
        reading.tool = ""
    if reading.args is None:
        _strands(reading, span)
    if first_text(attributes, ("gen_ai.tool.status",)) == "error":
        reading.fail()
    if "pydantic_ai.tool.deferral.name" in attributes:
        reading.status = "cancelled"
    if first_text(attributes, ("pydantic_ai.tool.failure_stage",)) == "validation":
        reading.fail()
        reading.error["class"] = "validation"


def _adk(reading: Reading, attributes: Attributes) -> None:
    """With content off, ADK writes "{}" for both. Beside a real result it means no arguments."""
    args, result = first(attributes, (_ADK_ARGS,)), first(attributes, (_ADK_RESULT,))
    if result == "{}":
        args, result = (None if args == "{}" else args), None
    if reading.args is None:
        reading.args = args
    if reading.result is None:
        reading.result = result


def _strands(reading: Reading, span: Any) -> None:
    for event in span.events:
        if event.name == "gen_ai.tool.message":
            reading.args = first(event.attributes, ("content",))
        elif event.name == "gen_ai.choice" and reading.result is None:
            reading.result = only_text(parsed(first(event.attributes, ("message",))))


def _definitions(attributes: Attributes) -> Iterator[str]:
    return json_texts(first(attributes, (_DEFINITIONS,)))


CONVENTION = Convention(
    source="opentelemetry",
    marker=("gen_ai.operation.name", "execute_tool"),
    tool=(TOOL,),
    call_id=(CALL_ID,),
    args=(ARGS, "tool_arguments"),
    result=(RESULT, "tool_response"),
    session=("gen_ai.conversation.id", "session.id"),
    agent=("gen_ai.agent.name",),
    model=("gen_ai.request.model",),
    refine=_refine,
    definitions=(_DEFINITIONS, _definitions),
)
