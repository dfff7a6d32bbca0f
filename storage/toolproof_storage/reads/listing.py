"""Calls a page at a time, newest first."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from toolproof_schema.times import to_micros
from toolproof_storage.reads.conditions import of_calls
from toolproof_storage.reads.filters import END_OF_TIME_US, FilterError, Filters
from toolproof_storage.reads.query import Query, moment
from toolproof_storage.reads.rows import CALL_COLUMNS, Call
from toolproof_storage.store import Store

_Position = tuple[Annotated[int, Meta(ge=0, le=END_OF_TIME_US)], str, str]


class CallPage(Struct, frozen=True):
    calls: list[Call]
    next: str | None  # The cursor of the page after, if there is one.


def calls(
    store: Store, filters: Filters, *, limit: int = 100, cursor: str | None = None
) -> CallPage:
    """A page of calls, newest first. Raises `FilterError` for a cursor that no page gave.

    New calls never shift the pages that follow a cursor.
    """
    query = Query(store)
    where = of_calls(query, filters)
    if cursor:
        at, task_id, call_id = _read_cursor(cursor)
        where += (
            " AND (started_at, task_id, call_id) < "
            f"({moment(at)}, {query.text(task_id)}, {query.text(call_id)})"
        )
    found = query.rows(
        Call,
        f"SELECT {CALL_COLUMNS} FROM stored_calls FINAL WHERE {where} "
        f"ORDER BY started_at DESC, task_id DESC, call_id DESC LIMIT {limit + 1:d}",
    )
    if len(found) <= limit:
        return CallPage(found, None)
    last = found[limit - 1]
    position = msgspec.json.encode((to_micros(last.started_at), last.task_id, last.call_id))
    return CallPage(found[:limit], urlsafe_b64encode(position).decode().rstrip("="))


def _read_cursor(cursor: str) -> _Position:
    try:
        return msgspec.json.decode(urlsafe_b64decode(cursor + "=="), type=_Position)
    except (ValueError, msgspec.DecodeError):
        raise FilterError("cursor: pass the `next` of the page before, unchanged") from None
