"""Carries the task and the running call into threads, which Python does not do by itself.

Only Toolproof's two variables travel. Copying the whole context would change what the agent's
other libraries see.
"""

import functools
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from toolproof.context import UNRECORDED, current_call, current_task, open_task


@functools.cache
def follow_threads() -> None:
    """Wrap `Thread.start` and `ThreadPoolExecutor.submit`, once a process."""
    start = threading.Thread.start
    submit: Callable[..., Any] = ThreadPoolExecutor.submit

    @functools.wraps(start)
    def start_in_task(thread: threading.Thread) -> None:
        task, call = open_task(), current_call.get()
        if task is not None or call is not None:
            # A thread may be some pool's worker, and live on to serve other tasks. So it only
            # borrows the task, until the task's block ends.
            loan = None if task is None or task is UNRECORDED else task.lend()
            own, run = vars(thread).get("run"), thread.run

            def run_in_task() -> None:
                del vars(thread)["run"]
                if own is not None:
                    vars(thread)["run"] = own
                _run_under(loan, call, run)

            vars(thread)["run"] = run_in_task
        start(thread)

    @functools.wraps(submit)
    def submit_in_task(pool: Any, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if _runs_elsewhere(pool):
            return submit(pool, work, *args, **kwargs)
        # Each job gets its submitter's task, or none. The worker that this may start gets none.
        job = functools.partial(_run_under, open_task(), current_call.get(), work)
        return _run_under(None, None, submit, pool, job, *args, **kwargs)

    threading.Thread.start = start_in_task  # type: ignore[method-assign, assignment]
    ThreadPoolExecutor.submit = submit_in_task  # type: ignore[method-assign]


def _runs_elsewhere(pool: object) -> bool:
    # This subclass pickles its jobs, and has no variables in common with the submitter.
    return type(pool).__name__ == "InterpreterPoolExecutor"


def _run_under(task: Any, call: Any, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    task_token, call_token = current_task.set(task), current_call.set(call)
    try:
        return work(*args, **kwargs)
    finally:
        current_call.reset(call_token)
        current_task.reset(task_token)
