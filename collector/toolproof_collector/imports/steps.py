"""What a chat message can do, whichever provider's shape it has."""

from typing import NamedTuple

from msgspec import Raw

from toolproof_schema.events import Status


class Ask(NamedTuple):
    """The model calls a tool."""

    id: str  # Empty where the format has none.
    tool: str
    args: Raw


class Answer(NamedTuple):
    id: str
    content: object
    tool: str = ""
    status: Status | None = None  # Only if the source reports one.
    error: object = None


def as_text(value: object) -> str:
    """An id or name, or an empty string for anything that cannot be one."""
    if isinstance(value, float) and value.is_integer():  # As data frames write an integer.
        return str(int(value))
    return str(value) if isinstance(value, str | int) else ""
