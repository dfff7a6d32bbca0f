"""What Claude Code's transcripts and hooks have in common."""

import re

from toolproof_collector.payloads import as_payload
from toolproof_schema.events import ABSENT, CallEvent, Domain

NAME = "claude-code"

# Bash and subagents can do anything, so they are left unknown.
_DOMAINS: dict[str, Domain] = {
    "BashOutput": "read",
    "Glob": "read",
    "Grep": "read",
    "LS": "read",
    "ListMcpResourcesTool": "read",
    "NotebookRead": "read",
    "Read": "read",
    "ReadMcpResourceTool": "read",
    "TaskGet": "read",
    "TaskList": "read",
    "TaskOutput": "read",
    "TodoRead": "read",
    "ToolSearch": "read",
    "WebFetch": "read",
    "WebSearch": "read",
    # The agent's own notes and modes change nothing outside the session.
    "AskUserQuestion": "compute",
    "EnterPlanMode": "compute",
    "ExitPlanMode": "compute",
    "TaskCreate": "compute",
    "TaskUpdate": "compute",
    "TodoWrite": "compute",
    "Edit": "write",
    "MultiEdit": "write",
    "NotebookEdit": "write",
    "Write": "write",
}

# Claude Code flags these as errors, but a person or a permission rule stopped the call.
_STOPPED = re.compile(
    r"(?:Error: )?(?:Exit code \d+\s+)?(?:"
    r"The user doesn't want to (?:proceed|take this action)"
    r"|\[Request interrupted by user"
    r"|Interrupted by user"
    r"|User rejected"
    r"|Claude requested permissions to .{1,2000}? but you haven't granted it yet"
    r"|This command requires approval"
    r"|Permission (?:to use|for this) .{1,2000}? (?:has been|was) (?:auto-)?denied"
    r")",
    re.DOTALL,
)


def start_call(session: str, call_id: str, tool: str, args: object, at_us: int) -> CallEvent:
    """A running call. Both ways in give it the same ids, so it counts once if it comes by both."""
    domain = _DOMAINS.get(tool)
    path = None
    if domain == "write" and isinstance(args, dict):
        path = args.get("file_path") or args.get("notebook_path")
    return CallEvent(
        tool=tool,
        call_id=call_id,
        started_at=at_us,
        task_id=session,
        status="running",
        args=ABSENT if args is None else as_payload(args),
        domain=domain,
        artifact=path if isinstance(path, str) and len(path) <= 256 else None,
        agent=NAME,
        source=NAME,
    )


def fail_call(call: CallEvent, text: str) -> None:
    """Finish a call that Claude Code flagged as an error."""
    text = text.strip().removeprefix("<tool_use_error>").removesuffix("</tool_use_error>")
    call.status = "cancelled" if _STOPPED.match(text) else "error"
    call.error = as_payload(text) if text else ABSENT


def was_interrupted(response: object) -> bool:
    """Whether a tool's own account of its run says that a person stopped it."""
    return isinstance(response, dict) and response.get("interrupted") is True
