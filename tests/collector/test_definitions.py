import pytest

from toolproof_collector.definitions import read_definition

SCHEMA = {"type": "object"}
NAMED = {"name": "f", "description": "Does f."}


@pytest.mark.parametrize(
    "shape",
    [
        NAMED | {"inputSchema": SCHEMA},
        NAMED | {"input_schema": SCHEMA},
        NAMED | {"type": "function", "parameters": SCHEMA},
        {"type": "function", "function": NAMED | {"parameters": SCHEMA}},
    ],
    ids=["mcp", "anthropic", "responses", "chat"],
)
def test_each_shape_reads_the_same(shape):
    expected = {"tool": "f", "description": "Does f.", "parameters": SCHEMA, "domain": None}
    assert read_definition(shape) == expected


def test_annotations_give_the_domain():
    assert read_definition(NAMED | {"annotations": {"readOnlyHint": True}})["domain"] == "read"


@pytest.mark.parametrize(
    "other",
    [
        "f",
        {"name": "f"},
        {"type": "web_search"},
        {"type": "function", "function": {"name": "f", "arguments": "{}"}},
        NAMED | {"tools": []},
    ],
)
def test_other_things_are_no_definitions(other):
    assert read_definition(other) is None
