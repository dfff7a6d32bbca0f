"""Claude Code's transcripts: one session is one task."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from toolproof_collector.claude_code import fail_call, start_call, was_interrupted
from toolproof_collector.imports import anthropic
from toolproof_collector.imports.files import Document, Report, items
from toolproof_collector.imports.steps import Answer, Ask, as_text
from toolproof_collector.payloads import as_payload, decode, encode, only_text
from toolproof_schema.events import CallEvent, Time
from toolproof_schema.times import to_micros

NAME = "Claude Code transcript"
UNIT = "call"

_SUBAGENT_TOOLS = ("Task", "Agent")


class _Entry(Struct, rename="camel"):
    session_id: str
    timestamp: Time
    message: dict[str, Any]
    uuid: str | None = None
    parent_uuid: str | None = None
    is_sidechain: bool | None = None
    agent_id: str | None = None
    tool_use_result: Any = None


def recognises(value: Any) -> bool:
    return isinstance(value, dict) and "sessionId" in value and "message" in value


def read(
    documents: Iterator[Document], run: str | None, report: Report
) -> Iterator[tuple[int, bytes]]:
    sessions: dict[str, _Session] = {}
    for line, value in items(documents, report):
        # Summaries, snapshots and the like hold no message.
        if not isinstance(value, dict) or not isinstance(value.get("message"), dict):
            continue
        try:
            entry = msgspec.convert(value, _Entry)
        except msgspec.ValidationError as error:
            report(line, f"not a transcript entry ({error})")
            continue
        if entry.session_id not in sessions:
            sessions[entry.session_id] = _Session(entry.session_id, run)
        for call in sessions[entry.session_id].take(entry):
            yield line, encode(call)
    for session in sessions.values():
        for call in session.waiting.values():
            yield line, encode(call)


class _Session:
    """Pairs calls with results. A call depends on no later line, so a grown file repeats it."""

    def __init__(self, session_id: str, run: str | None) -> None:
        self.waiting: dict[str, CallEvent] = {}
        self._task_id = f"{session_id}@{run}" if run else session_id
        self._run = run
        self._seen: set[object] = set()
        self._uses: dict[str, int] = {}
        self._launched: dict[str, str] = {}  # The call that gave a subagent this prompt.
        self._parents: dict[str | None, str] = {}  # The call that this entry runs inside.

    def take(self, entry: _Entry) -> Iterator[CallEvent]:
        """The calls that this entry finishes."""
        parent = self._parent(entry)
        for step in anthropic.steps(entry.message):
            if isinstance(step, Answer):
                if self._is_new(entry.uuid, step) and (call := self.waiting.pop(step.id, None)):
                    yield _finish(call, step, entry)
            elif self._is_new(entry.message.get("id") or entry.uuid, step):
                if unanswered := self.waiting.pop(step.id, None):
                    yield unanswered
                self.waiting[step.id] = self._start(step, entry, parent)

    def _is_new(self, written_in: object, step: Ask | Answer) -> bool:
        """Streaming and resuming both write a line again."""
        key = (as_text(written_in), type(step), step.id)
        new = not written_in or key not in self._seen
        self._seen.add(key)
        return new

    def _parent(self, entry: _Entry) -> str | None:
        if not entry.is_sidechain:
            return None
        prompt = as_text(only_text(entry.message.get("content")))
        parent = self._parents.get(entry.parent_uuid) or self._launched.get(prompt)
        if parent and entry.uuid:
            self._parents[entry.uuid] = parent
        return parent

    def _start(self, ask: Ask, entry: _Entry, parent: str | None) -> CallEvent:
        uses = self._uses[ask.id] = self._uses.get(ask.id, 0) + 1
        call_id = ask.id if uses == 1 else f"{ask.id}-{uses}"
        args = decode(bytes(ask.args)) if ask.args else None
        call = start_call(self._task_id, call_id, ask.tool, args, to_micros(entry.timestamp))
        call.model = as_text(entry.message.get("model")) or None
        call.run, call.parent_id = self._run, parent
        if entry.is_sidechain:
            call.tags = {"subagent": entry.agent_id or parent or "unknown"}
        if ask.tool in _SUBAGENT_TOOLS and isinstance(args, dict) and args.get("prompt"):
            self._launched[as_text(args["prompt"])] = call_id
        return call


def _finish(call: CallEvent, answer: Answer, entry: _Entry) -> CallEvent:
    call.status, call.result = answer.status, as_payload(answer.content)
    elapsed_us = to_micros(entry.timestamp) - to_micros(call.started_at)
    call.duration_ms = elapsed_us / 1000 if elapsed_us >= 0 else None
    if answer.status == "error":
        fail_call(call, as_text(answer.error))
    if was_interrupted(entry.tool_use_result):
        call.status = "cancelled"
    return call
