"""The Vercel AI SDK up to version 6. Later versions write the GenAI convention."""

from collections.abc import Iterator

from toolproof_collector.otlp.convention import Convention
from toolproof_collector.otlp.spans import Attributes, first, json_texts

# The app chooses its own metadata keys. These are the usual ones.
_SESSION_KEYS = tuple(
    f"ai.telemetry.metadata.{name}{suffix}"
    for name in ("session", "conversation", "thread", "chat")
    for suffix in ("Id", "_id")
)


def _definitions(attributes: Attributes) -> Iterator[str]:
    return json_texts(first(attributes, ("ai.prompt.tools",)))


CONVENTION = Convention(
    source="vercel-ai",
    marker=("ai.operationId", "ai.toolCall"),
    tool=("ai.toolCall.name",),
    call_id=("ai.toolCall.id",),
    args=("ai.toolCall.args", "ai.toolCall.input"),
    result=("ai.toolCall.result", "ai.toolCall.output"),
    session=_SESSION_KEYS,
    agent=("ai.telemetry.functionId",),
    model=("ai.model.id",),
    definitions=("ai.prompt.tools", _definitions),
)
