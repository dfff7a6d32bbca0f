"""Replacing credentials by markers."""

import re
from hashlib import blake2b
from typing import Any

from toolproof_rules.policy import RedactSettings

MARKER = re.compile(r"\[REDACTED:[a-z_]+:[0-9a-f]{8}\]")
_URL_PASSWORD = re.compile(r"(://[^\s:/@]*:)(?!\[REDACTED)([^\s/@]+)(?=@)")
_KEYS = ("password", "api_key", "authorization", "secret")


class Redactor:
    def __init__(self, settings: RedactSettings = RedactSettings(), key: bytes = b"") -> None:  # noqa: B008
        self.key = key

    def suspects(self, json: bytes) -> bool:
        return b"@" in json or any(key.encode() in json for key in _KEYS)

    def redact(self, value: Any) -> Any:
        new = value
        if isinstance(value, str):
            new = self.redact_text(value)
        elif isinstance(value, list):
            new = [self.redact(each) for each in value]
        elif isinstance(value, dict):
            new = {
                name: self._marker(each)
                if name in _KEYS and isinstance(each, str) and not MARKER.match(each)
                else self.redact(each)
                for name, each in value.items()
            }
        return value if new == value else new

    def redact_text(self, text: str) -> str:
        return _URL_PASSWORD.sub(lambda found: found[1] + self._marker(found[2]), text)

    def _marker(self, secret: str) -> str:
        tag = blake2b(secret.encode(), key=self.key[:64], digest_size=4).hexdigest()
        return f"[REDACTED:password:{tag}]"
