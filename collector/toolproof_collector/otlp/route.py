"""`POST /v1/traces`: OTLP over HTTP."""

from types import ModuleType
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool

from toolproof_collector.bodies import REFUSALS, BodyError, read_body
from toolproof_collector.gateway import Gateway
from toolproof_collector.otlp import json_encoding, protobuf_encoding
from toolproof_collector.otlp.convert import Converted, convert
from toolproof_storage.errors import Unavailable

_ENCODINGS: dict[str, ModuleType] = {
    json_encoding.MEDIA_TYPE: json_encoding,
    protobuf_encoding.MEDIA_TYPE: protobuf_encoding,
    "application/protobuf": protobuf_encoding,
}

# A smaller body takes less time to convert than to hand to a thread.
_THREAD_FROM_BYTES = 64 * 1024

_BODY = {
    "description": "An ExportTraceServiceRequest.",
    "content": {
        json_encoding.MEDIA_TYPE: {"schema": {"type": "object"}},
        protobuf_encoding.MEDIA_TYPE: {"schema": {"type": "string", "format": "binary"}},
    },
}
_ANSWERS: dict[int | str, dict[str, Any]] = {
    200: {"description": "Taken. `partialSuccess` counts any tool spans that were rejected."},
    400: {"description": "The body is not an OTLP trace request."},
    **REFUSALS,
}


def router(gateway: Gateway) -> APIRouter:
    routes = APIRouter()

    @routes.post("/api/public/otel/v1/traces", include_in_schema=False)  # Where Langfuse posts.
    @routes.post(
        "/v1/traces",
        summary="Take tool calls from OpenTelemetry traces",
        responses=_ANSWERS,
        openapi_extra={"requestBody": _BODY},
    )
    async def take_traces(request: Request) -> Response:
        """OTLP/HTTP, as protobuf or JSON, plain or gzip. Only tool spans are kept."""
        media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        encoding = _ENCODINGS.get(media_type)
        if encoding is None:
            message = "set Content-Type to application/x-protobuf or application/json"
            return _failure(json_encoding, 415, message)
        try:
            converted = await _convert(encoding, await read_body(request))
        except BodyError as error:
            return _failure(encoding, error.status, str(error))
        except ValueError as error:
            return _failure(encoding, 400, f"not an OTLP trace request: {error}")
        try:
            problems = converted.rejected + await _append(gateway, converted)
        except Unavailable as error:
            return _failure(encoding, 503, str(error), {"Retry-After": "1"})
        body = encoding.success(len(problems), problems[0] if problems else "")
        return Response(body, media_type=encoding.MEDIA_TYPE)

    return routes


async def _convert(encoding: ModuleType, body: bytes) -> Converted:
    spans = encoding.read_spans(body)  # It decodes when first asked for a span.
    if len(body) < _THREAD_FROM_BYTES:
        return convert(spans)
    return await run_in_threadpool(convert, spans)


async def _append(gateway: Gateway, converted: Converted) -> list[str]:
    """Returns why, for each call that was rejected."""
    if not converted.lines:
        return []
    admitted = await gateway.take(b"\n".join(converted.lines))
    return [reject.error for reject in admitted.rejects if reject.index < converted.calls]


def _failure(
    encoding: ModuleType, status: int, message: str, headers: dict[str, str] | None = None
) -> Response:
    return Response(encoding.failure(message), status, headers, encoding.MEDIA_TYPE)
