"""Carries a playback into threads: a tool that ran on one would otherwise run for real."""

import functools
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from toolproof.invocation import answerer


@functools.cache
def carry_answerer() -> None:
    start = threading.Thread.start
    submit: Callable[..., Any] = ThreadPoolExecutor.submit

    @functools.wraps(start)
    def start_answered(thread: threading.Thread) -> None:
        # It holds for the thread's whole life. An error is better than a late, real write.
        if (answer := answerer.get()) is not None:
            vars(thread)["run"] = functools.partial(_under, answer, thread.run)
        start(thread)

    @functools.wraps(submit)
    def submit_answered(pool: Any, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if (answer := answerer.get()) is None:
            return submit(pool, work, *args, **kwargs)
        # Only the job gets it: the worker that this may start will serve others too.
        return _under(None, submit, pool, functools.partial(_under, answer, work), *args, **kwargs)

    threading.Thread.start = start_answered  # type: ignore[method-assign, assignment]
    ThreadPoolExecutor.submit = submit_answered  # type: ignore[method-assign]


def _under(answer: Any, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    token = answerer.set(answer)
    try:
        return work(*args, **kwargs)
    finally:
        answerer.reset(token)
