"""Refused input. `avro/dead_letters.avsc` describes each field."""

import time

from msgspec import Struct

from batchscope.schemas.errors import BatchscopeError


class DeadLetter(Struct):
    origin: str
    reason: str
    fix: str
    refused_at: int
    topic: str | None = None
    key: bytes | None = None
    value: bytes | None = None

    def __str__(self) -> str:
        return f"{self.origin}: {self.reason}. {self.fix}"


def refusal(error: BatchscopeError) -> DeadLetter:
    return DeadLetter(error.place, error.cause, error.fix, int(time.time()))
