"""A table of the places where two JSON values differ."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from dash import html

from toolproof_dashboard.formats import counted, shortened
from toolproof_dashboard.parts.basics import Node, box, text
from toolproof_dashboard.parts.tables import Column, table
from toolproof_rules.difference import ABSENT

_MOST_ROWS = 40
_MOST_CHARACTERS = 400


def changes(found: Sequence[Mapping[str, Any]], before: str, after: str) -> html.Div:
    """Each of `found` has a "path", and a "before" and an "after" unless that side is absent."""
    rows = [
        (
            each["path"] or text("the whole value", "unmeasured"),
            _side(each.get("before", ABSENT), html.Del),
            _side(each.get("after", ABSENT), html.Ins),
        )
        for each in found[:_MOST_ROWS]
    ]
    more = len(found) - len(rows)
    return box(
        "difference",
        table([Column("Path"), Column(before), Column(after)], rows),
        more and html.P(f"And {counted(more, 'more difference')}.", className="padded muted"),
    )


def _side(value: Any, mark: type[html.Del] | type[html.Ins]) -> Node:
    if value is ABSENT:
        return text("absent", "unmeasured")
    return mark(shortened(msgspec.json.encode(value).decode(), _MOST_CHARACTERS))
