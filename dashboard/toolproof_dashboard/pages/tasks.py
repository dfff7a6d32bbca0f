"""Tasks: the latest, or those found by id, case or run."""

from typing import Any

from dash import html

from toolproof_dashboard.context import Context
from toolproof_dashboard.formats import counted
from toolproof_dashboard.pages.calls import FILTERS
from toolproof_dashboard.parts import toolbar
from toolproof_dashboard.parts.basics import Node, box, choice, form, link, menu
from toolproof_dashboard.parts.frame import Page, scoped_page
from toolproof_dashboard.parts.native import Field
from toolproof_dashboard.parts.states import state
from toolproof_dashboard.parts.tables import grid, grid_column
from toolproof_dashboard.scope import Scope
from toolproof_dashboard.view import SCOPE, View
from toolproof_storage.reads import Filters
from toolproof_storage.reads.task_list import TaskSummary, find_tasks, latest_tasks

_MOST_TASKS = 500
_KINDS: dict[str, dict[str, str | None]] = {
    "All tasks": {"outcome": None, "retry": None},
    "With failures": {"outcome": "failure", "retry": None},
    "With retries": {"outcome": None, "retry": "true"},
}


def page(context: Context, view: View) -> Page:
    if not (wanted := view.get("find")):
        return scoped_page(context, view, "Tasks", _draw, filters=FILTERS)
    filters = Filters.from_query([each for each in view.params if each[0] in SCOPE])
    found = find_tasks(context.store, filters, wanted, limit=_MOST_TASKS)
    head = toolbar.heading("Tasks", toolbar.chips(view, SCOPE), toolbar.zone_button(view))
    missing = state(
        "No task found",
        html.P("No task id, call id, case or run holds that text, at any time.", className="muted"),
        box("row", link("Search payloads instead", view.link("/calls", q=wanted), "button")),
    )
    return Page(
        "Tasks", [head, None, box("row", _search(view)), _listed(view, found) if found else missing]
    )


def _draw(context: Context, view: View, scope: Scope) -> list[Node]:
    found = latest_tasks(context.store, scope.filters, limit=_MOST_TASKS)
    if not found:
        return []
    kinds = [choice(label, view.here(**changes)) for label, changes in _KINDS.items()]
    return [box("row", _search(view), menu("Show", *kinds)), _listed(view, found)]


def _search(view: View) -> html.Form:
    field = Field(
        "find", "Find tasks", view.get("find"), "Task id, call id, case or run", style="grow"
    )
    return form(view.link("/tasks"), "row search", field)


def _listed(view: View, tasks: list[TaskSummary]) -> html.Div:
    def number(field: str, title: str) -> dict[str, Any]:
        return grid_column(
            field,
            title,
            84,
            type="rightAligned",
            sortable=True,
            sortingOrder=["desc", "asc", None],
            cellClassRules={"muted": "!params.value"},
        )

    made_up = any(task.made_up_times for task in tasks)
    columns = [
        grid_column(
            "id",
            "Task",
            flex=2,
            cellRenderer="Link",
            cellRendererParams={"link": "link"},
            tooltipField="id",
        ),
        grid_column(
            "started", "Started (~ made up)" if made_up else "Started", 180, cellClass="time muted"
        ),
        *(
            grid_column(
                name,
                name.title(),
                tooltipField=name,
                **({"maxWidth": 120} if name == "case" else {}),
            )
            for name in ("run", "case", "agent", "tags")
            if any(getattr(task, name) for task in tasks)
        ),
        number("calls", "Calls"),
        number("failures", "Failed"),
        number("retries", "Retries"),
        number("deepest", "Depth"),
    ]
    rows = [
        {
            "id": task.task_id,
            "link": view.call_link(task.task_id),
            "started": "~ " * task.made_up_times + view.clock(task.first_at, seconds=True),
            "tags": "  ".join(f"{key}:{value}" for key, value in task.tags.items()),
            **{
                name: getattr(task, name)
                for name in ("run", "case", "agent", "calls", "failures", "retries", "deepest")
            },
        }
        for task in tasks
    ]
    said = counted(len(tasks), "task")
    said = (
        f"The latest {said}. Filter or search to see others."
        if len(tasks) == _MOST_TASKS
        else f"{said}, latest first"
    )
    listed = grid(
        "tasks",
        columns,
        rows,
        style="rows-open",
        events={"rowClicked": "open", "cellKeyDown": "open"},
    )
    return box("card filling", listed, html.Footer(said))
