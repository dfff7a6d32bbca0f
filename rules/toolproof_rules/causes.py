"""An error's cause."""

import re

from toolproof_schema.events import ErrorInfo


def cause_of(error: ErrorInfo, error_class: str, args: object) -> str:
    parts = (error_class, error.type, error.http_status, re.sub(r"\d+", "<n>", error.message))
    return ": ".join(str(part) for part in parts if part)[:200]
