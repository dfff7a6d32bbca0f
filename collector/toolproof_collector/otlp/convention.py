"""How one family of instrumentation writes a tool call on a span."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from toolproof_collector.otlp.spans import Attributes
from toolproof_schema.events import Status


class Reading:
    """What a tool span says. None and the empty string mean that it does not say."""

    __slots__ = ("args", "call_id", "error", "result", "status", "tool")

    def __init__(self, tool: str, call_id: str, args: Any, result: Any) -> None:
        self.tool = tool
        self.call_id = call_id
        self.args = args  # A value, or a string that may hold JSON.
        self.result = result
        self.status: Status = "ok"
        self.error: dict[str, Any] = {}  # The keys of an event's `error`.

    def fail(self, message: str = "") -> None:
        if self.status == "ok":
            self.status = "error"
        if message:
            self.error.setdefault("message", message)


@dataclass(frozen=True, slots=True)
class Convention:
    """Each tuple lists attribute keys, the most wanted first."""

    source: str
    marker: tuple[str, str]  # The key and value that make a span a tool span.
    tool: tuple[str, ...] = ()
    call_id: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    result: tuple[str, ...] = ()
    # Frameworks mix conventions, so these three are looked for on the spans of every convention.
    session: tuple[str, ...] = ()
    agent: tuple[str, ...] = ()
    model: tuple[str, ...] = ()
    # Finds the agent's name on a span where no key holds it plainly.
    find_agent: Callable[[Attributes], str] | None = None
    # The key and value that make a span's name the name of an agent.
    agent_marker: tuple[str, str] | None = None
    mcp: bool = False
    # Does what keys alone cannot, given the span and its attributes. Emptying `tool` drops it.
    refine: Callable[[Reading, Any, Attributes], None] | None = None
    # A key that model and agent spans have if they list tools, and how to get at the list:
    # each text is the JSON of one definition or of an array of them.
    definitions: tuple[str, Callable[[Attributes], Iterator[str]]] | None = None
