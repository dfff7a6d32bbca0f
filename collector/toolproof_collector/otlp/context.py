"""The agent and model of a tool span, from the other spans of its trace in the same request."""

from bisect import bisect_right
from typing import Any

from toolproof_collector.otlp.conventions import CONVENTIONS
from toolproof_collector.otlp.spans import Attributes, first_text

_AGENT_KEYS = tuple(key for each in reversed(CONVENTIONS) for key in each.agent)
MODEL_KEYS = tuple(key for each in reversed(CONVENTIONS) for key in each.model)
_AGENT_FINDERS = tuple(each.find_agent for each in CONVENTIONS if each.find_agent)
_AGENT_MARKERS = tuple(each.agent_marker for each in CONVENTIONS if each.agent_marker)


class Trace:
    """Add all spans first: answers are kept."""

    __slots__ = ("_agents", "_by_id", "_models", "spans")

    def __init__(self) -> None:
        self.spans: list[Any] = []
        self._by_id: dict[bytes, Any] | None = None
        self._agents: dict[bytes, str] = {}
        # Start times and models, in order, by parent span; under None for the whole trace.
        self._models: dict[bytes | None, list[tuple[int, str]]] | None = None

    def agent_above(self, span_id: bytes) -> str:
        """The nearest agent named by this span or its ancestors."""
        if self._by_id is None:
            self._by_id = {span.span_id: span for span in self.spans}
        passed = []
        agent = ""
        # Marking each span as it is passed ends a walk through parents that form a ring.
        while not agent and span_id not in self._agents and span_id in self._by_id:
            span = self._by_id[span_id]
            self._agents[span_id] = ""
            passed.append(span_id)
            agent, span_id = _agent_of(span), span.parent_span_id
        agent = agent or self._agents.get(span_id, "")
        self._agents.update(dict.fromkeys(passed, agent))
        return agent

    def model_before(self, parent_id: bytes, start_ns: int) -> str:
        """The model that last ran before a call: among its siblings, else anywhere in the trace."""
        if self._models is None:
            self._models = self._find_models()
        models = self._models.get(parent_id) or self._models.get(None)
        if not models:
            return ""
        return models[max(bisect_right(models, (start_ns + 1, "")) - 1, 0)][1]

    def _find_models(self) -> dict[bytes | None, list[tuple[int, str]]]:
        found: dict[bytes | None, list[tuple[int, str]]] = {}
        for span in self.spans:
            attributes = span.attributes
            if (model := first_text(attributes, MODEL_KEYS)) and not _embeds(attributes):
                for key in (span.parent_span_id, None):
                    found.setdefault(key, []).append((span.start_time_unix_nano, model))
        for models in found.values():
            models.sort()
        return found


def _embeds(attributes: Attributes) -> bool:
    """An embedding model runs inside tools, and never asks for one."""
    kinds = ("gen_ai.operation.name", "ai.operationId", "openinference.span.kind")
    return "embed" in first_text(attributes, (*kinds, "langfuse.observation.type")).lower()


def agent_on(attributes: Attributes) -> str:
    """The agent that a span says it belongs to."""
    agent = first_text(attributes, _AGENT_KEYS)
    for find in _AGENT_FINDERS:
        agent = agent or find(attributes)
    return agent


def _agent_of(span: Any) -> str:
    attributes = span.attributes
    if agent := agent_on(attributes):
        return agent
    named = any(first_text(attributes, (key,)) == value for key, value in _AGENT_MARKERS)
    return str(span.name) if named else ""
