"""The workload as OTLP requests, in the GenAI convention."""

import hashlib
from typing import Any

from msgspec.json import encode
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks.workload import Workload

# What OpenTelemetry's batch processor sends at most.
SPANS_A_REQUEST = 512
HEADERS = {"Content-Type": "application/x-protobuf", "x-mlflow-experiment-id": "0"}


def requests(calls: int, seed: int = 1) -> list[bytes]:
    """Spans of about 1,600 bytes: a trace and a conversation a task."""
    work = Workload(seed)
    descriptions: dict[str, str] = {}
    bodies = []
    for index, event in enumerate(work.events(calls)):
        if index % SPANS_A_REQUEST == 0:
            bodies.append(ExportTraceServiceRequest())
            resource = bodies[-1].resource_spans.add()
            resource.resource.attributes.add(key="service.name").value.string_value = event["agent"]
            spans = resource.scope_spans.add().spans
        if "result" in event:
            event["result"]["notes"] = work.text(65)
        _fill(spans.add(), event, descriptions.setdefault(event["tool"], work.text(25)))
    return [body.SerializeToString() for body in bodies]


def _fill(span: Any, event: dict[str, Any], description: str) -> None:
    span.trace_id = hashlib.md5(event["task_id"].encode()).digest()
    span.span_id = bytes.fromhex(event["call_id"])
    span.parent_span_id = span.trace_id[:8]
    span.name = f"execute_tool {event['tool']}"
    span.start_time_unix_nano = round(event["started_at"] * 1e9)
    span.end_time_unix_nano = span.start_time_unix_nano + round(event["duration_ms"] * 1e6)
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": event["tool"],
        "gen_ai.tool.description": description,
        "gen_ai.tool.call.id": f"call_{event['call_id']}",
        "gen_ai.tool.call.arguments": encode(event["args"]).decode(),
        "gen_ai.conversation.id": event["task_id"],
        "gen_ai.agent.name": event["agent"],
        "gen_ai.request.model": event["model"],
    }
    if error := event.get("error"):
        span.status.code, span.status.message = 2, error["message"]
        attributes["error.type"] = error["type"]
    else:
        attributes["gen_ai.tool.call.result"] = encode(event["result"]).decode()
    for key, value in attributes.items():
        span.attributes.add(key=key).value.string_value = value
