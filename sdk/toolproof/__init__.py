"""Record an agent's tool calls."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from toolproof.calls import Call, call, current
from toolproof.context import Task
from toolproof.context import Task as task
from toolproof.decorator import tool
from toolproof.definitions import define
from toolproof.failures import Cancelled
from toolproof.readbacks import readback
from toolproof.runtime import configure, flush, stats

if TYPE_CHECKING:
    from toolproof.capturing import capture
    from toolproof.guard.toolbox import Toolbox
    from toolproof.replay.playback import PlaybackError, playback

# Public names that are slow to import, and the module of each. List them above and below too.
_LAZY = {
    "PlaybackError": "toolproof.replay.playback",
    "Toolbox": "toolproof.guard.toolbox",
    "capture": "toolproof.capturing",
    "playback": "toolproof.replay.playback",
}

__all__ = [
    "Call",
    "Cancelled",
    "PlaybackError",
    "Task",
    "Toolbox",
    "call",
    "capture",
    "configure",
    "current",
    "define",
    "flush",
    "playback",
    "readback",
    "stats",
    "task",
    "tool",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'toolproof' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(_LAZY[name]), name)
    return value
