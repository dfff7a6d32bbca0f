"""Whether a tool span failed and why, by the signs that all conventions share."""

from typing import Any

from toolproof_collector.otlp.convention import Reading
from toolproof_collector.otlp.spans import STATUS_ERROR, Attributes, first_text

# Raised to stop a call or to pause it for approval: the tool did not fail.
_CANCELLATIONS = frozenset(
    {
        "AbortError",
        "ApprovalRequired",
        "CallDeferred",
        "CancelledError",
        "GraphInterrupt",
        "KeyboardInterrupt",
        "NodeInterrupt",
    }
)

# These say that the call failed, and nothing of the cause.
_NO_CAUSE = frozenset({"", "tool_error", "TOOL_ERROR", "_OTHER", "<redacted>", "__REDACTED__"})


def read_failure(reading: Reading, span: Any, attributes: Attributes) -> None:
    kind = first_text(attributes, ("error.type",))
    failed, message = bool(kind), ""
    status = span.status
    if status.code == STATUS_ERROR:
        failed = True
        message = status.message.partition("Traceback (most recent call last)")[0] or status.message
    for event in span.events:
        if event.name == "exception":
            failed = True
            kind = first_text(event.attributes, ("exception.type",)) or kind
            message = first_text(event.attributes, ("exception.message",)) or message
    if not failed:
        return
    kind = kind.rpartition(".")[2]
    reading.status = "cancelled" if kind in _CANCELLATIONS else "error"
    if message not in _NO_CAUSE:
        reading.error["message"] = message
    code = first_text(attributes, ("http.response.status_code",)) or kind
    if len(code) == 3 and code.isdecimal() and code[0] in "45":
        reading.error["http_status"] = int(code)
    if kind not in _NO_CAUSE:
        reading.error["type"] = kind
