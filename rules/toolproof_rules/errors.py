"""Reading an event's `error` field."""

import msgspec
from msgspec import Raw

from toolproof_schema.events import ErrorInfo


def read_error(json: bytes | Raw) -> ErrorInfo | None:
    if not json:
        return None
    try:
        value = msgspec.json.decode(json, type=ErrorInfo | str | None)
    except msgspec.DecodeError:
        return None if bytes(json) == b"false" else ErrorInfo(bytes(json).decode())
    if isinstance(value, str):
        value = ErrorInfo(value)
    return None if value == ErrorInfo() else value
