"""OpenLLMetry, whose payloads come in envelopes with metadata that changes on every call."""

from typing import Any

from toolproof_collector.otlp.convention import Convention, Reading
from toolproof_collector.otlp.conventions import genai
from toolproof_collector.otlp.envelopes import unwrap_keywords, unwrap_tool_message
from toolproof_collector.otlp.spans import Attributes, first_text
from toolproof_collector.payloads import parsed

_PROPERTIES = "traceloop.association.properties"


def _refine(reading: Reading, _: Any, attributes: Attributes) -> None:
    match parsed(reading.args):
        case {"input_str": text, "kwargs": _} as envelope:
            inputs = envelope.get("inputs")
            reading.args = text if inputs is None else inputs
        case _:
            unwrap_keywords(reading)
    match parsed(reading.result):
        case {"output": output, "kwargs": _}:
            reading.result = output
            unwrap_tool_message(reading)
    if first_text(attributes, ("gen_ai.task.status",)) == "failure":
        reading.fail()


CONVENTION = Convention(
    source="openllmetry",
    marker=("traceloop.span.kind", "tool"),
    tool=("traceloop.entity.name", genai.TOOL),
    call_id=(f"{_PROPERTIES}.lc_tool_call_id", genai.CALL_ID),
    args=("traceloop.entity.input", genai.ARGS),
    result=("traceloop.entity.output", genai.RESULT),
    session=(f"{_PROPERTIES}.thread_id", f"{_PROPERTIES}.session_id"),
    agent=("traceloop.workflow.name",),
    refine=_refine,
)
