"""Wrappers that several conventions put around a tool's arguments and result."""

from typing import Any

from toolproof_collector.otlp.convention import Reading
from toolproof_collector.payloads import only_text, parsed


def unwrap_tool_message(reading: Reading) -> None:
    """LangChain's message has new ids on every call, and may alone show a handled error."""
    if isinstance(reading.result, str) and '"tool_call_id"' not in reading.result:
        return
    message: Any = parsed(reading.result)
    match message:
        case {"type": "tool", "data": dict(inner)} | {"lc": 1, "kwargs": dict(inner)}:
            message = inner
    match message:
        case {"type": "tool", "tool_call_id": call_id, "content": content}:
            reading.result = only_text(content)
            if isinstance(call_id, str):
                reading.call_id = reading.call_id or call_id
            if message.get("status") == "error":
                reading.fail(reading.result if isinstance(reading.result, str) else "")


def unwrap_keywords(reading: Reading) -> None:
    """A tracing decorator records a Python call as `args` and `kwargs`."""
    if isinstance(reading.args, str) and '"kwargs"' in reading.args:
        match parsed(reading.args):
            case {"args": [], "kwargs": dict(named)}:
                reading.args = named
