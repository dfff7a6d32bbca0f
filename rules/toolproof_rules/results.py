"""Reading a result for an error inside it."""

import re

from msgspec import Raw

from toolproof_rules.policy import ToolSettings
from toolproof_schema.events import ErrorInfo, ResultReading

CLEAN = ResultReading()
_ERROR = re.compile(rb'^"Error\b|"isError": ?true|"(?:ok|success)": ?false|"status": ?"error"')


def read_result(json: bytes | Raw, settings: ToolSettings) -> ResultReading:
    if settings.check_result and _ERROR.search(json):
        message = bytes(json).decode().strip('"')[:2000]
        return ResultReading(ErrorInfo(message), "the result reads as an error")
    return CLEAN
