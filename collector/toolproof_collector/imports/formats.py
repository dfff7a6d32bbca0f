"""Tells which format a file has, and turns it into event lines."""

from collections.abc import Iterator
from io import BufferedReader
from itertools import chain
from typing import Any, Protocol

from toolproof_collector.imports import chats, own_events, traces, transcripts
from toolproof_collector.imports.files import Document, Report, decoded, split_documents


class Format(Protocol):
    NAME: str
    UNIT: str  # What one of its call events is, to a person.

    def recognises(self, value: Any) -> bool:
        """Whether this document, or this item of an array, shows that the file has this format."""

    def read(
        self, documents: Iterator[Document], run: str | None, report: Report
    ) -> Iterator[tuple[int, bytes]]:
        """Each event, after the line of the file that it came from."""


# Transcripts hold chat messages, so they are asked first.
FORMATS: tuple[Format, ...] = (own_events, traces, transcripts, chats)

# How far into an array to look for an item that tells the format.
_SAMPLE = 1000


def read_events(
    stream: BufferedReader, run: str | None, report: Report
) -> tuple[Format | None, Iterator[tuple[int, bytes]]]:
    """The format, or None if it is unknown, and the events as `Format.read` gives them."""
    documents = split_documents(stream, report)
    seen: list[Document] = []
    for document in documents:
        for _, value in decoded(iter([document]), report):
            seen.append(document)
            items = value[:_SAMPLE] if isinstance(value, list) else [value]
            for each in FORMATS:
                if any(map(each.recognises, items)):
                    return each, each.read(chain(seen, documents), run, report)
    return None, iter(())
