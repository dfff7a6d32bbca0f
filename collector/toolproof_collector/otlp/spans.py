"""A span, whichever encoding it came in.

Both encodings give messages with the field names of OTLP's .proto files, and with attributes as
a mapping. Most spans are not tool calls, so nothing is copied out of them until it is asked for.
"""

from collections.abc import Iterable, Iterator
from typing import Any, Protocol

from toolproof_collector.payloads import encode

STATUS_ERROR = 2


class Attributes(Protocol):
    """Keys and their OTLP `AnyValue`s."""

    def __contains__(self, key: object, /) -> bool: ...

    def __getitem__(self, key: str, /) -> Any: ...

    def __iter__(self) -> Any: ...


class Scope:
    """What the spans of one instrumentation library in one process share."""

    __slots__ = ("name", "resource")

    def __init__(self, name: str, resource: Attributes) -> None:
        self.name = name
        self.resource = resource


def plain(value: Any) -> Any:
    """An `AnyValue` as a JSON value."""
    if text := value.string_value:
        return text
    match kind := value.WhichOneof("value"):
        case "array_value":
            return [plain(each) for each in value.array_value.values]
        case "kvlist_value":
            return {each.key: plain(each.value) for each in value.kvlist_value.values}
        case "int_value":
            return int(value.int_value)
        case "double_value":
            number = float(value.double_value)
            return number if number - number == 0 else str(number)
        case "bytes_value":
            return value.bytes_value
    return getattr(value, kind) if kind else None


def first(attributes: Attributes, keys: Iterable[str]) -> Any:
    """The value of the first of these keys that is set, or None."""
    for key in keys:
        if key in attributes:
            return plain(attributes[key])
    return None


def first_text(attributes: Attributes, keys: Iterable[str]) -> str:
    """The first of these keys that holds an id or a name, or an empty string."""
    for key in keys:
        if key in attributes:
            value = plain(attributes[key])
            if value and isinstance(value, str):
                return value
            if type(value) is int:
                return str(value)
    return ""


def json_texts(value: object) -> Iterator[str]:
    """The JSON in an attribute that may be a string, an array of strings, or structured."""
    for each in value if isinstance(value, list) else [value]:
        yield each if isinstance(each, str) else encode(each).decode()
