"""Reading an event that is spelled loosely, and saying what is wrong with one that is not."""

import re
from contextlib import suppress
from typing import Any, get_args

from msgspec import DecodeError

from toolproof_rules.json_text import decode_exact, encode_exact
from toolproof_schema.decoding import FIELDS
from toolproof_schema.events import Domain, Status, Verdict

_CHOICES = {
    "type": ("call", "readback", "tool"),
    "status": get_args(Status),
    "domain": get_args(Domain),
    "verdict": get_args(Verdict),
}
_NUMBERS = ("started_at", "at", "duration_ms")
_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,30})(?:\.\d{1,30})?", re.ASCII)
_GAPS = str.maketrans("", "", "_- ")
_PLACE = re.compile(r"(.*) - at `\$\.(.*)`", re.DOTALL)


def _bare(name: str) -> str:
    return name.lower().translate(_GAPS)


_BY_BARE_NAME = {_bare(name): name for names in FIELDS.values() for name in names}


def is_misspelled(name: str) -> bool:
    """Whether this is a known field in another case, such as `Status` or `taskId`."""
    return _BY_BARE_NAME.get(_bare(name), name) != name


def respell(line: bytes) -> bytes:
    """Mend what has one reading: the case of names and choices, and numbers in quotes."""
    event = decode_exact(line)
    if not isinstance(event, dict):
        raise DecodeError("an event must be a JSON object")
    mended: dict[str, Any] = {}
    for name, value in event.items():
        known: str = _BY_BARE_NAME.get(_bare(name)) or name
        mended[name if known in event or known in mended else known] = value
    for name in _CHOICES:
        value = mended.pop(name, None)
        if value is not None and value != "":
            mended[name] = value.strip().lower() if isinstance(value, str) else value
    for name in _NUMBERS:
        value = mended.get(name)
        if isinstance(value, str):
            value = mended[name] = value.strip()
            if _NUMBER.fullmatch(value):
                mended[name] = decode_exact(value)
    if mended.get("duration_ms") in ("", "NaN", "Infinity", "-Infinity"):
        del mended["duration_ms"]
    with suppress(KeyError, AttributeError):
        mended["tags"] = {
            name: value if isinstance(value, str) else encode_exact(value).decode()
            for name, value in mended["tags"].items()
        }
    return encode_exact(mended)


def explain(error: DecodeError) -> str:
    """Put the decoder's complaint in the words of the event format."""
    text = str(error)
    if "missing required field" in text and " - at " not in text:
        return f"{text.split('`')[1]}: this field is required"
    placed = _PLACE.fullmatch(text)
    if not placed:
        return text
    problem, place = placed.groups()
    if "timezone" in problem:
        problem = "the time has no zone; add Z or an offset such as +08:00"
    elif "RFC3339" in problem:
        problem = "not an RFC 3339 time, such as 2027-01-02T03:04:05Z, nor an epoch number"
    elif place in _CHOICES:
        problem = f"{problem}; use one of {', '.join(_CHOICES[place])}"
    return f"{place}: {problem}"
