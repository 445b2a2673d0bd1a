"""Refused input. `avro/dead_letters.avsc` describes each field."""

import time

from msgspec import Struct

from batchscope.schemas.errors import BatchscopeError

MAX_TEXT_LENGTH = 2000


class DeadLetter(Struct):
    origin: str
    reason: str
    fix: str
    refused_at: int
    topic: str | None = None
    key: bytes | None = None
    value: bytes | None = None
    refused_by: str | None = None

    def __str__(self) -> str:
        return f"{self.origin}: {self.reason}. {self.fix}"


def refusal(error: BatchscopeError) -> DeadLetter:
    return DeadLetter(_sendable(error.place), _sendable(error.cause), _sendable(error.fix), int(time.time()))


def _sendable(text: str) -> str:
    """It may quote any amount of input, or the name of a file that is not in UTF-8."""
    text = text.encode(errors="backslashreplace").decode()
    half = MAX_TEXT_LENGTH // 2
    return text if len(text) <= MAX_TEXT_LENGTH else f"{text[:half]}...{text[-half:]}"
