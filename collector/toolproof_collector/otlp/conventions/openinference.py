"""OpenInference, with what its LangChain and OpenAI Agents instrumentations add."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import count, takewhile
from typing import Any

from toolproof_collector.otlp.convention import Convention, Reading
from toolproof_collector.otlp.conventions import genai
from toolproof_collector.otlp.envelopes import unwrap_tool_message
from toolproof_collector.otlp.spans import Attributes, first_text
from toolproof_collector.payloads import parsed

_KIND = "openinference.span.kind"

# The OpenAI Agents SDK puts the cause inside the repr of a dict.
_WRAPPED = re.compile(r"""Error running tool[^{]*\{.*?'error': (['"])(.*)\1\}""", re.DOTALL)
_HIDDEN = "Error details are redacted"


def _metadata(attributes: Attributes, key: str) -> str:
    text = first_text(attributes, ("metadata",))
    metadata = parsed(text) if key in text else None
    return str(metadata.get(key) or "") if isinstance(metadata, dict) else ""


def _refine(reading: Reading, _: Any, attributes: Attributes) -> None:
    reading.call_id = reading.call_id or _metadata(attributes, "lc_tool_call_id")
    unwrap_tool_message(reading)
    if wrapped := _WRAPPED.fullmatch(reading.error.get("message", "")):
        reading.error["message"] = wrapped[2]
        if _HIDDEN in wrapped[2]:
            del reading.error["message"]


def _definitions(attributes: Attributes) -> Iterator[str]:
    keys = (f"llm.tools.{number}.tool.json_schema" for number in count())
    return takewhile(bool, (first_text(attributes, (key,)) for key in keys))


CONVENTION = Convention(
    source="openinference",
    marker=(_KIND, "TOOL"),
    tool=("tool.name", genai.TOOL),
    call_id=("tool.id", "tool_call.id", genai.CALL_ID),
    args=("input.value", genai.ARGS),
    result=("output.value", genai.RESULT),
    agent=("agent.name",),
    model=("llm.model_name",),
    find_agent=partial(_metadata, key="lc_agent_name"),
    agent_marker=(_KIND, "AGENT"),
    refine=_refine,
    definitions=("llm.tools.0.tool.json_schema", _definitions),
)
