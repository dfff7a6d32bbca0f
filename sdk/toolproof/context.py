"""The task that the running code belongs to."""

import os
from collections.abc import Mapping
from contextlib import suppress
from contextvars import ContextVar, Token
from typing import TYPE_CHECKING, Self

from toolproof.values import text_of

if TYPE_CHECKING:
    from toolproof.calls import Call


class Task:
    """One job or conversation. Calls made inside its `with` block belong to it."""

    def __init__(
        self,
        id: object = None,
        *,
        agent: str | None = None,
        model: str | None = None,
        run: object = None,
        case: object = None,
        tags: Mapping[str, object] | None = None,
        replay_of: str | None = None,
    ) -> None:
        self.id = label(id) or os.urandom(8).hex()
        self.agent = label(agent)
        self.model = label(model)
        self.run = label(run)
        self.case = label(case)
        self.tags = {text_of(key): text_of(value) for key, value in tags.items()} if tags else None
        self.replay_of = label(replay_of)
        # Set on the copy that a new thread gets, which holds only while the original is open.
        self.lender: Task | None = None
        self._tokens: list[Token[Task | None]] = []

    @property
    def is_open(self) -> bool:
        return bool(self._tokens)

    def __enter__(self) -> Self:
        from toolproof.threads import follow_threads

        follow_threads()
        if (outer := open_task()) is not None:
            self._inherit(outer)
        self._tokens.append(current_task.set(self))
        return self

    def __exit__(self, *_: object) -> None:
        # A generator that holds the block open may be closed from another context.
        with suppress(ValueError):
            current_task.reset(self._tokens.pop())

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        self.__exit__()

    def lend(self) -> "Task":
        loan = Task(self.id)
        loan._inherit(self)
        loan.lender = self.lender or self
        return loan

    def _inherit(self, outer: "Task") -> None:
        self.agent = self.agent or outer.agent
        self.model = self.model or outer.model
        self.run = self.run or outer.run
        self.case = self.case or outer.case
        self.replay_of = self.replay_of or outer.replay_of
        if outer.tags:
            self.tags = outer.tags | (self.tags or {})


def label(value: object) -> str | None:
    """An id or a name as text. A UUID, a path or a number will do for one."""
    return None if value is None else text_of(value) or None


def open_task() -> Task | None:
    task = current_task.get()
    if task is None or task.lender is None or task.lender.is_open:
        return task
    return None


current_task: ContextVar[Task | None] = ContextVar("toolproof_task", default=None)
current_call: "ContextVar[Call | None]" = ContextVar("toolproof_call", default=None)

# Under this task nothing is recorded: a read-back's own calls are not the agent's.
UNRECORDED = Task("unrecorded")
