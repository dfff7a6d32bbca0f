"""Chats with no times: one chat is one task."""

from collections.abc import Iterator
from typing import Any

import msgspec
from xxhash import xxh3_64_hexdigest

from toolproof_collector.definitions import definition_lines
from toolproof_collector.imports import anthropic, openai
from toolproof_collector.imports.conversations import Conversation, find, is_message
from toolproof_collector.imports.files import Document, Report, decoded
from toolproof_collector.imports.steps import Answer, Ask, as_text
from toolproof_collector.payloads import as_payload, encode
from toolproof_schema.events import CallEvent

NAME = "chat messages"
UNIT = "call"

_DIALECTS = ((openai.NAME, openai.steps), (anthropic.NAME, anthropic.steps))

# Made-up times start at 2020-01-01: a minute a chat, a second a turn. The calls of one turn
# overlap, so none retries another, and they end before the next turn starts.
_BASE_US = 1_577_836_800_000_000
_CHAT_US = 60_000_000
_CHATS_IN_A_YEAR = 525_600  # Then the times start over, so that they never reach the future.
_TURN_US = 1_000_000
_DURATION_MS = 500.0

# Keeps ids built from the file's own labels well inside the limit on names.
_LABEL_CHARS = 80


def recognises(value: Any) -> bool:
    return any(find(value, {}))


def read(
    documents: Iterator[Document], run: str | None, report: Report
) -> Iterator[tuple[int, bytes]]:
    defined: set[bytes] = set()
    for position, (line, chat) in enumerate(_conversations(documents, report)):
        agent = _first(chat.about, "agent", "agent_name")
        tools = chat.about.get("tools") or chat.about.get("functions")
        for definition in definition_lines(tools, _BASE_US, agent):
            if definition not in defined:
                defined.add(definition)
                yield line, definition
        calls = _calls(chat, _BASE_US + position % _CHATS_IN_A_YEAR * _CHAT_US)
        case = _first(chat.about, "task_id", "case", "instance_id", "conversation_id", "id")
        trial = _first(chat.about, "trial")
        task_id = _task_id(chat, case, trial, position, run)
        width = max(4, len(str(len(calls))))
        for number, call in enumerate(calls, 1):
            call.call_id = f"{number:0{width}}-{str(call.call_id)[:_LABEL_CHARS]}".rstrip("-")
            call.task_id, call.agent, call.run, call.case = task_id, agent, run, case
            call.tags = {"trial": trial} if trial else None
            yield line, encode(call)


def _conversations(
    documents: Iterator[Document], report: Report
) -> Iterator[tuple[int, Conversation]]:
    """Each chat and its line. Messages that stand on lines of their own make up one chat."""
    loose: list[dict[str, Any]] = []
    first_line = 0
    for line, value in decoded(documents, report):
        if isinstance(value, dict) and is_message(value.get("message")):
            value = value["message"]  # A stream often puts each message in an envelope.
        if is_message(value):
            loose.append(value)
            first_line = first_line or line
        else:
            for chat in find(value, {}):
                yield line, chat
    if loose:
        yield first_line, Conversation(loose, {})


def _calls(chat: Conversation, start_us: int) -> list[CallEvent]:
    calls: list[CallEvent] = []
    waiting: list[CallEvent] = []
    turn_over = False
    for message in chat.messages:
        turn_over |= message.get("role") == "user"
        for source, steps in _DIALECTS:
            for step in steps(message):
                if isinstance(step, Answer):
                    _answer(waiting, step)
                    turn_over = True
                    continue
                if turn_over and calls:
                    start_us += _TURN_US
                turn_over = False
                model = _first(message, "model") or _first(chat.about, "model", "model_name")
                calls.append(_running(step, start_us, source, model))
                waiting.append(calls[-1])
    return calls


def _running(ask: Ask, start_us: int, source: str, model: str | None) -> CallEvent:
    return CallEvent(
        tool=ask.tool,
        call_id=ask.id,
        started_at=start_us,
        status="running",
        args=ask.args,
        model=model,
        source=source,
        made_up_times=True,
    )


def _answer(waiting: list[CallEvent], answer: Answer) -> None:
    """Finish the oldest waiting call with this id or, where there are no ids, this tool."""
    for index, call in enumerate(waiting):
        by_id = call.call_id and answer.id
        if call.call_id == answer.id if by_id else answer.tool in ("", call.tool):
            call.status, call.duration_ms = answer.status, _DURATION_MS
            call.result = as_payload(answer.content)
            if answer.error:
                call.error = as_payload(answer.error)
            del waiting[index]
            return


def _task_id(
    chat: Conversation, case: str | None, trial: str | None, position: int, run: str | None
) -> str:
    content = msgspec.json.encode((chat.messages, case, trial, position, run), order="sorted")
    label = case[:_LABEL_CHARS] if case else f"chat-{position + 1}"
    if trial:
        label += f"-trial-{trial[:_LABEL_CHARS]}"
    return f"{label}-{xxh3_64_hexdigest(content)[:10]}"


def _first(fields: dict[str, Any], *keys: str) -> str | None:
    return next(filter(None, (as_text(fields.get(key)) for key in keys)), None)
