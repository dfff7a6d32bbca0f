"""OTLP requests for tests: captured ones, and ones made to order."""

import gzip
import json

from tests.support.needs import ROOT
from toolproof_collector.otlp import json_encoding, protobuf_encoding
from toolproof_collector.otlp.convert import convert

CAPTURES = ROOT / "tests" / "collector" / "otlp" / "captures"
FRAMEWORKS = sorted(path.parent.name for path in CAPTURES.glob("*/expected.json"))
START_NS = 1_750_000_000_000_000_000
TRACE = "ab" * 16


def capture(framework):
    """Its expected.json and its request bodies."""
    folder = CAPTURES / framework
    expected = json.loads((folder / "expected.json").read_text())
    bodies = [gzip.decompress((folder / f"{name}.gz").read_bytes()) for name in expected["files"]]
    return expected, bodies


def events_of(body):
    encoding = json_encoding if body.startswith(b"{") else protobuf_encoding
    return list(map(json.loads, convert(encoding.read_spans(body)).lines))


def pairs(attributes):
    return [
        {"key": key, "value": value if isinstance(value, dict) else {"stringValue": value}}
        for key, value in attributes.items()
    ]


def span(number, attributes, parent=0, ms=(0, 10), **more):
    return {
        "traceId": TRACE,
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": "span",
        "startTimeUnixNano": str(START_NS + ms[0] * 10**6),
        "endTimeUnixNano": START_NS + ms[1] * 10**6,
        "attributes": pairs(attributes),
    } | more


def genai(tool, **attributes):
    """Attributes of a tool span. In keyword names, `__` stands for a dot."""
    named = {key.replace("__", "."): value for key, value in attributes.items()}
    return {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool} | named


def request(*spans, resource=None):
    of_resource = {
        "resource": {"attributes": pairs(resource or {})},
        "scopeSpans": [{"spans": spans}],
    }
    return json.dumps({"resourceSpans": [of_resource]}).encode()
