import pytest

from tests.support.imports import imported


def entry(second, role, content, **more):
    return {
        "sessionId": "s1",
        "uuid": f"u{second}",
        "timestamp": f"2025-09-07T09:00:{second:02}.000Z",
        "type": role,
        "message": {"id": f"m{second}", "role": role, "model": "claude", "content": content},
    } | more


def use(second, call_id, tool="Read", args=None, **more):
    block = {"type": "tool_use", "id": call_id, "name": tool, "input": args or {}}
    return entry(second, "assistant", [block], **more)


def result(second, call_id, content="done", is_error=False, **more):
    block = {
        "type": "tool_result",
        "tool_use_id": call_id,
        "content": content,
        "is_error": is_error,
    }
    return entry(second, "user", [block], **more)


def test_a_call_has_its_real_time_and_its_session_as_task():
    lines = {"type": "summary"}, use(1, "a", "Write", {"file_path": "/x"}), result(3, "a")
    [call] = imported(*lines)
    assert call == {
        "type": "call",
        "tool": "Write",
        "call_id": "a",
        "task_id": "s1",
        "started_at": 1_757_235_601_000_000,
        "duration_ms": 2000,
        "status": "ok",
        "args": {"file_path": "/x"},
        "result": "done",
        "domain": "write",
        "artifact": "/x",
        "agent": "claude-code",
        "model": "claude",
        "source": "claude-code",
    }


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("The user doesn't want to proceed with this tool use.", "cancelled"),
        ("[Request interrupted by user for tool use]", "cancelled"),
        (
            "Claude requested permissions to write to /x, but you haven't granted it yet.",
            "cancelled",
        ),
        ("Permission to use Bash with command rm x has been denied.", "cancelled"),
        ("cat: /x: Permission denied", "error"),
        ("log: [Request interrupted by user]", "error"),
    ],
)
def test_a_refusal_is_cancelled_and_a_failure_is_not(text, status):
    [call] = imported(use(1, "a"), result(2, "a", text, is_error=True))
    assert call["status"] == status


def test_repeated_lines_add_nothing_and_a_reused_id_loses_nothing():
    first = [use(1, "a"), result(2, "a", "one")]
    calls = imported(first[0], *first, *first, use(3, "a"), first[1], result(4, "a", "two"))
    assert [(call["call_id"], call["result"]) for call in calls] == [("a", "one"), ("a-2", "two")]


def test_a_grown_transcript_repeats_its_finished_calls_exactly():
    lines = [use(1, "a"), result(2, "a"), use(3, "b"), result(4, "b")]
    (finished, running), after = imported(*lines[:3]), imported(*lines)
    assert finished == after[0]
    assert (running["status"], running["call_id"]) == ("running", after[1]["call_id"])


def test_two_runs_give_two_tasks():
    tasks = [imported(use(1, "a"), run=run)[0]["task_id"] for run in ("x", "y")]
    assert tasks == ["s1@x", "s1@y"]


def test_a_subagent_runs_inside_the_call_that_started_it():
    inner, outer = imported(
        use(1, "t", "Task", {"prompt": "Look around"}),
        entry(2, "user", "Look around", isSidechain=True),
        use(3, "a", isSidechain=True, parentUuid="u2"),
        result(4, "a", isSidechain=True, parentUuid="u3"),
        result(5, "t"),
    )
    assert (inner["task_id"], inner["parent_id"], inner["tags"]) == ("s1", "t", {"subagent": "t"})
    assert "parent_id" not in outer
