"""Reading a request's body, within the limit."""

import zlib
from typing import Any

from starlette.requests import ClientDisconnect, Request

from toolproof_schema.limits import MAX_REQUEST_BYTES, MIB

_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS

# How any route that takes events can turn a request away, for the OpenAPI description.
REFUSALS: dict[int | str, dict[str, Any]] = {
    413: {"description": "The request is too large."},
    415: {"description": "The body's type or encoding is not supported."},
    503: {"description": "The log is away or too far behind. Send again after `Retry-After`."},
}


class BodyError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def _too_large() -> BodyError:
    limit = MAX_REQUEST_BYTES // MIB
    return BodyError(413, f"the request is over {limit} MiB, decompressed; send it in parts")


async def read_body(request: Request) -> bytes:
    """Stops reading, and raises `BodyError`, as soon as the body is past the limit."""
    encoding = request.headers.get("content-encoding", "").strip().lower()
    if encoding not in ("", "identity", "gzip", "x-gzip", "deflate"):
        raise BodyError(415, "Content-Encoding must be gzip, or absent")
    if int(request.headers.get("content-length", 0)) > MAX_REQUEST_BYTES:
        raise _too_large()
    compressed = encoding not in ("", "identity")
    inflater = None
    parts = []
    room = unread = MAX_REQUEST_BYTES
    try:
        async for chunk in request.stream():
            # `curl --data-binary @events.jsonl.gz` sends gzip and does not say so.
            if unread == MAX_REQUEST_BYTES and chunk.startswith(b"\x1f\x8b"):
                compressed = True
            unread -= len(chunk)
            while chunk and room >= 0:
                part, chunk = chunk, b""
                if compressed:
                    if inflater is None or inflater.eof:  # A gzip file may have several members.
                        inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
                    part = inflater.decompress(part, room + 1)
                    chunk = inflater.unused_data
                parts.append(part)
                room -= len(part)
            if room < 0 or unread < 0:
                raise _too_large()
    except zlib.error as error:
        raise BodyError(400, f"the body is not valid gzip: {error}") from None
    except ClientDisconnect:
        raise BodyError(400, "the connection closed before the body ended") from None
    if inflater and not inflater.eof:
        raise BodyError(400, "the gzip body breaks off before its end")
    return b"".join(parts)
