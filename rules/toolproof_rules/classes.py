"""An error's class."""

from toolproof_schema.events import ErrorClass, ErrorInfo

_STATUSES: dict[int, ErrorClass] = {
    207: "partial", 400: "validation", 401: "auth", 403: "auth", 404: "not_found",
    408: "outcome_unknown", 410: "not_found", 422: "validation", 429: "transient",
    500: "transient", 502: "transient", 503: "transient", 504: "outcome_unknown",
}  # fmt: skip


def classify(error: ErrorInfo) -> tuple[ErrorClass, str]:
    if error.error_class:
        return error.error_class, "the event gives the class"
    if error.http_status in _STATUSES:
        return _STATUSES[error.http_status], f"HTTP status {error.http_status}"
    if "not found" in error.message:
        return "not_found", 'the message says "not found"'
    return "other", "no known signal"
