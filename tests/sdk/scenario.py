"""One script of tool calls that every adapter must record in the same way."""

import toolproof


class RateLimited(Exception):
    status_code = 429
    retry_after = 3


def weather(city: str, days: int = 1) -> dict:
    """Get the forecast."""
    if city == "Busy":
        raise RateLimited("slow down")
    return {"city": city, "sky": "clear"}


def make_tools():
    """Each has a name of its own here, and is registered under the key."""

    @toolproof.tool(domain="write", artifact="id", idempotency_key="title", readback=lambda: False)
    def create(title: str) -> dict:
        """Open a ticket."""
        return {"id": "T-1"}

    @toolproof.tool(capture=False)
    def chart(patient: int) -> str:
        """Read a chart."""
        return "private"

    return {"weather": weather, "create_ticket": create, "read_chart": chart}


SCRIPT = [
    ("weather", {"city": "Oslo"}),
    ("weather", {"city": "Oslo", "days": "many"}),
    ("wether", {"city": "Oslo"}),
    ("create_ticket", {"title": "Leak"}),
    ("read_chart", {"patient": "private"}),
    ("weather", {"city": "Busy"}),
]


def check(seen, source, task_id=None):
    assert [call["tool"] for call in seen.calls] == [name for name, _ in SCRIPT]
    fine, rejected, unknown, written, private, limited = seen.calls
    assert {call["source"] for call in seen.calls} == {source}
    assert {call["task_id"] for call in seen.calls} == {task_id or fine["task_id"]}
    assert len({call["call_id"] for call in seen.calls}) == len(SCRIPT)

    assert (fine["status"], fine["args"]) == ("ok", {"city": "Oslo"})
    assert "clear" in str(fine["result"])
    assert (rejected["error"]["class"], rejected["args"]) == ("validation", SCRIPT[1][1])
    assert rejected["error"]["message"].startswith("days: Input should be a valid integer")
    assert unknown["error"]["class"] == "not_found"

    assert (written["domain"], written["artifact"]) == ("write", "T-1")
    assert written["idempotency_key"] == "Leak"
    assert [(it["call_id"], it["verdict"]) for it in seen.readbacks] == [
        (written["call_id"], "failed")
    ]
    assert private["error"]["class"] == "validation"
    assert "private" not in str(seen.events)
    assert limited["status"] == "error" and "slow down" in limited["error"]["message"]
    assert limited["error"]["http_status"] == 429

    definitions = {each["tool"]: each for each in seen.definitions}
    assert len(seen.definitions) == len(definitions) == 3, seen.definitions
    assert definitions["weather"]["description"] == "Get the forecast."
    assert set(definitions["weather"]["parameters"]["properties"]) == {"city", "days"}
