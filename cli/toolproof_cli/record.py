"""A task's record in the terminal: what went into each call, and what came out."""

from msgspec.json import format
from rich.console import Console

from toolproof.replay.records import Record
from toolproof_cli.display import plain, without_controls

_SHOWN_CHARACTERS = 300
_STYLES = {"success": "bold green", "failure": "bold red"}


def show_record(out: Console, records: list[Record], *, whole: bool) -> None:
    """Payloads are cut to a line each, unless `whole`."""
    for record in records:
        heading = f"{plain(record.call_id)}  {plain(record.tool)}  {record.outcome}"
        out.print(heading, style=_STYLES.get(record.outcome, "bold"))
        lines = {name: plain(text, _SHOWN_CHARACTERS) for name, text in _facts(record).items()}
        for field in ("args", "result", "error"):
            lines[field] = _payload(record, field, whole)
        for name, text in lines.items():
            if text:
                out.print(f"  {name:<10} {text}", soft_wrap=True)
        out.print()
    if not whole:
        out.print("Add a call's id to see all of its arguments and result.", style="dim")


def _facts(record: Record) -> dict[str, str]:
    took = "" if record.duration_ms is None else f", took {record.duration_ms:,.1f} ms"
    started = record.started_at.isoformat(" ", "milliseconds") + took
    facts = {
        "started": None if record.made_up_times else started,
        "inside": record.parent_id,
        "retry of": record.retry_of,
        "cause": record.cause,
        "artifact": record.artifact,
        "read-back": record.readback,
        "findings": ", ".join(record.findings),
    }
    return {name: text for name, text in facts.items() if text}


def _payload(record: Record, field: str, whole: bool) -> str:
    json, lack = bytes(getattr(record, field)), record.lacks(field)
    if not json:
        # A call that raised has no result to capture, and one that did not has no error.
        missed = field == "args" or (field == "result" and record.outcome == "success")
        return f"({lack})" if missed else ""
    if whole:
        text = without_controls(format(json, indent=2)).decode().replace("\n", "\n" + " " * 13)
    else:
        text = plain(json.decode(), _SHOWN_CHARACTERS)
    return f"{text} ({lack} when recorded)" if lack else text
