"""Packing lines into records, the same way for both logs."""

from collections.abc import Iterator, Sequence

# Kafka refuses a record batch over 1 MiB by default. This leaves room for the key, the headers
# and what compression adds to bytes that do not compress.
MAX_RECORD_BYTES = 1_000_000


def pack(lines: Sequence[bytes]) -> Iterator[bytes]:
    """Join lines, in order, into as few values as fit. A longer line gets a value to itself."""
    start = size = 0
    if sum(map(len, lines)) + len(lines) > MAX_RECORD_BYTES:
        for index, length in enumerate(map(len, lines)):
            if size + length > MAX_RECORD_BYTES and index > start:
                yield b"\n".join(lines[start:index])
                start, size = index, 0
            size += length + 1
    if lines:
        yield b"\n".join(lines[start:])
