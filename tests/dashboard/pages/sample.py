import time

NOW = time.time()


def call(task_id, call_id, tool="get_order", *, ago=600, **fields):
    """An event from `ago` seconds back. It succeeded, unless it has an error."""
    status = "error" if "error" in fields else "ok"
    named = {"task_id": task_id, "call_id": call_id, "tool": tool}
    return {**named, "started_at": NOW - ago, "duration_ms": 20, "status": status, **fields}
