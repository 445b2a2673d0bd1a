"""Drives sources into a destination, Kafka or the embedded pipeline, and tells it when to checkpoint."""

import heapq
import logging
import time
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Protocol

from batchscope.runtime import freshness, health, telemetry
from batchscope.runtime.lifecycle import stopping
from batchscope.schemas import codec
from batchscope.schemas.dead_letters import DeadLetter, refusal
from batchscope.schemas.errors import BadInput
from batchscope.schemas.stream import Idle, Position, RawRecord, Source

log = logging.getLogger(__name__)

# Records are under a megabyte each, so this bounds the memory between checkpoints.
MAX_RECORDS = 32
# While all sources are idle, sinks get an empty batch this often, to look after their connections.
TICK_SECONDS = 1.0


class Destination(Protocol):
    def checkpoint(self, records: Sequence[RawRecord | DeadLetter], positions: Mapping[str, str]) -> None:
        """Make the records safe, and only then save the positions."""


def report(letter: DeadLetter) -> None:
    telemetry.count("dead_letters")
    log.error("%s", letter)


def pump(
    sources: Sequence[Source], destination: Destination, publish_seconds: float, clock: Callable[[], float] = time.time
) -> None:
    """Until every source has ended or the process is told to stop. Sources take turns, a checkpoint each.

    `clock` decides which samples are refused as being from the future.
    """
    due = [(0.0, number) for number in range(len(sources))]
    try:
        with health.watched(health.Loop("reading the sources", TICK_SECONDS)) as loop:
            while due and not stopping.wait(min(max(0.0, due[0][0] - time.monotonic()), TICK_SECONDS)):
                loop.progress()
                if due[0][0] > time.monotonic():
                    destination.checkpoint([], {})
                    continue
                _, number = heapq.heappop(due)
                next_turn = _take_turn(sources[number], destination, time.monotonic() + publish_seconds, clock)
                if next_turn is not None:
                    heapq.heappush(due, (next_turn, number))
    finally:
        for source in sources:
            if isinstance(source, Generator):
                source.close()


def _take_turn(source: Source, destination: Destination, deadline: float, clock: Callable[[], float]) -> float | None:
    """Returns when the source wants its next turn, or None if it has ended."""
    records: list[RawRecord | DeadLetter] = []
    positions: dict[str, str] = {}
    next_turn = None
    for item in source:
        health.progress()
        now = time.monotonic()
        if isinstance(item, Idle):
            next_turn = now + item.seconds
            break
        if isinstance(item, Position):
            positions[item.key] = item.value
        else:
            records.append(_checked(item, clock))
        if len(records) >= MAX_RECORDS or now >= deadline or stopping.is_set():
            next_turn = now
            break
    destination.checkpoint(records, positions)
    return next_turn


def _checked(record: RawRecord | DeadLetter, clock: Callable[[], float]) -> RawRecord | DeadLetter:
    if not isinstance(record, DeadLetter):
        try:
            codec.check(record, record.key, clock)
        except BadInput as error:
            record = refusal(error)
        else:
            telemetry.count("records_in")
            freshness.note([record])
            return record
    report(record)
    return record
