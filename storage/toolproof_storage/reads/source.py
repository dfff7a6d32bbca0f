"""The rows that every total is computed from."""

from toolproof_storage.reads.conditions import of_calls
from toolproof_storage.reads.filters import Filters
from toolproof_storage.reads.query import Query
from toolproof_storage.rollup import AS_GROUP_OF_ONE, DAY_S, KINDS


def source(query: Query, filters: Filters, *, step_s: int = DAY_S, replays: bool = False) -> str:
    """A subquery of the matching calls, in groups of one kind that stand for `weight` calls.

    No group straddles a multiple of `step_s`.
    """
    return f"(SELECT {KINDS}, {AS_GROUP_OF_ONE} FROM stored_calls FINAL WHERE {of_calls(query, filters, replays=replays)})"
