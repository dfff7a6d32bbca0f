"""The tasks that a processor keeps in memory."""

from collections import OrderedDict
from collections.abc import Container

from toolproof_rules.task import Task

# Loading a long task again costs more, so it is spared one eviction for each so many calls.
_CALLS_A_REPRIEVE = 1000
# A task's own indexes weigh about as much as this many calls.
_TASK_OVERHEAD = 2


class TaskCache:
    """Holds about `capacity` calls, and drops the tasks that have been quiet longest."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._size = 0
        self._entries: OrderedDict[str, tuple[Task, int, int]] = OrderedDict()

    def take(self, task_id: str) -> Task | None:
        """Remove the task and return it."""
        entry = self._entries.pop(task_id, None)
        if entry is None:
            return None
        self._size -= entry[1]
        return entry[0]

    def put(self, task_id: str, task: Task) -> None:
        size = len(task) + _TASK_OVERHEAD
        self._entries[task_id] = task, size, size // _CALLS_A_REPRIEVE
        self._size += size

    def trim(self, keep: Container[str]) -> None:
        """`keep` names tasks with events that are not yet stored, which could not be loaded."""
        for _ in range(len(self._entries)):
            task_id, (task, size, reprieves) = next(iter(self._entries.items()))
            if self._size <= self._capacity or task_id in keep:
                return
            if reprieves and self._size <= 1.5 * self._capacity:
                self._entries[task_id] = task, size, reprieves - 1
                self._entries.move_to_end(task_id)
            else:
                self.take(task_id)
