"""A task's calls, as the read API gives them."""

from datetime import datetime

import msgspec
from msgspec import Raw, Struct

from toolproof_rules.redaction import MARKER
from toolproof_schema.events import ABSENT, Seal


class Record(Struct, frozen=True, eq=False):
    task_id: str
    call_id: str
    tool: str
    started_at: datetime
    outcome: str
    duration_ms: float | None = None
    made_up_times: bool = False
    status: str | None = None
    error_class: str | None = None
    cause: str | None = None
    readback: str | None = None
    retry_of: str | None = None
    findings: list[str] = []
    domain: str | None = None
    domain_guessed: bool = False
    idempotency_key: str | None = None
    artifact: str | None = None
    parent_id: str | None = None
    approved_by: str | None = None
    agent: str | None = None
    model: str | None = None
    run: str | None = None
    case: str | None = None
    tags: dict[str, str] = {}
    source: str | None = None
    replay_of: str | None = None
    args: Raw = ABSENT
    result: Raw = ABSENT
    error: Raw = ABSENT
    sealed: dict[str, Seal] | None = None

    def lacks(self, field: str) -> str | None:
        """What became of a payload that is not there in full: "cut" or "not captured"."""
        if not getattr(self, field):
            return "not captured"
        return "cut" if field in (self.sealed or ()) else None

    @property
    def has_redacted_args(self) -> bool:
        return MARKER.search(bytes(self.args).decode()) is not None


class _Task(Struct):
    calls: list[Record]


def read_task(answer: bytes) -> list[Record]:
    """Raises `ValueError` if it is no answer of /api/task."""
    calls = msgspec.json.decode(answer, type=_Task).calls
    # An agent under playback may open its task by the recorded id, and so add to that task.
    return [call for call in calls if call.replay_of != call.task_id]
