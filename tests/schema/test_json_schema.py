import json

import pytest
from jsonschema import Draft202012Validator

from toolproof_schema.json_schema import SCHEMA_FILE, event_schema

CALL = {"tool": "f", "call_id": 1, "started_at": "2025-01-01T00:00:00Z"}


def test_the_committed_file_is_current():
    Draft202012Validator.check_schema(event_schema())
    assert json.loads(SCHEMA_FILE.read_text()) == event_schema(), (
        "run: python -m toolproof_schema.json_schema"
    )


@pytest.mark.parametrize("name", ["CallEvent", "ReadbackEvent", "ToolEvent", "ErrorInfo"])
def test_every_field_is_described(name):
    fields = event_schema()["$defs"][name]["properties"]
    assert {key for key, field in fields.items() if "description" not in field} <= {"type"}


@pytest.mark.parametrize(
    ("event", "valid"),
    [
        (CALL, True),
        (CALL | {"type": "call", "ours": [1], "args": None, "error": "boom"}, True),
        (CALL | {"error": {"http_status": 429, "class": "transient"}}, True),
        (CALL | {"error": {"class": "bad luck"}}, False),
        (CALL | {"status": "fine"}, False),
        (CALL | {"type": "readback"}, False),
        ({"tool": "f"}, False),
    ],
)
def test_it_tells_events_from_mistakes(event, valid):
    assert Draft202012Validator(event_schema()).is_valid(event) is valid
