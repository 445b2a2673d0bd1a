"""Chooses what Graphite gets. Graphite has no versions and cannot delete, so what is wrong must never be sent."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np

from batchscope.consumers.graphite import paths
from batchscope.consumers.graphite.carbon import Carbon, lines
from batchscope.consumers.graphite.paths import Point
from batchscope.consumers.revisions import MEMORY_SECONDS, Revisions
from batchscope.runtime.settings import Settings
from batchscope.schemas import catalogue
from batchscope.schemas.dead_letters import DeadLetter, refusal
from batchscope.schemas.errors import BadInput
from batchscope.schemas.pool_points import PoolPoints
from batchscope.schemas.statistics import MINUTE, StatBatch, take
from batchscope.schemas.stream import Record

log = logging.getLogger(__name__)

# Whisper's files are rings, so a point from the future overwrites a real one. This much is put down to clocks.
CLOCK_SKEW_SECONDS = 600
POINTS_PER_SENDING = 50_000


class GraphiteSink:
    """An UnversionedSink. `send` takes the place of carbon."""

    memory_seconds = MEMORY_SECONDS

    def __init__(self, settings: Settings, send: Callable[[Sequence[Point]], None] | None = None) -> None:
        paths.check_namespace("graphite_namespace", settings.graphite_namespace)
        paths.check_namespace("graphite_meta_namespace", settings.graphite_meta_namespace)
        self._settings = settings
        self._carbon: Carbon | None = None
        if send is None:
            self._carbon = Carbon(settings)
            send = self._carbon.send
        self._send = send
        self.settle_seconds = settings.graphite_settle_seconds if self._carbon else 0.0
        self._revisions = Revisions()
        self._told_of_old_rollups = False

    def write(self, records: Sequence[Record]) -> list[DeadLetter]:
        refused: list[DeadLetter] = []
        points = (point for record in self._admitted(records, refused) for point in self._points(record))
        # Even with no points, which is how a restarted carbon is noticed.
        self._send(list(islice(points, POINTS_PER_SENDING)))
        while more := list(islice(points, POINTS_PER_SENDING)):
            self._send(more)
        return refused

    def remember(self, records: Sequence[Record]) -> None:
        for _ in self._admitted(records, []):
            pass

    def close(self) -> None:
        if self._carbon:
            self._carbon.close()

    def _admitted(self, records: Sequence[Record], refused: list[DeadLetter]) -> Iterator[StatBatch | PoolPoints]:
        """What is to be sent of the records. Their revisions are noted on the way."""
        latest = time.time() + CLOCK_SKEW_SECONDS
        for record in records:
            if isinstance(record, PoolPoints):
                if record.polled_at > latest:
                    refused.append(_from_the_future(f"a poll of {record.cluster}", record.polled_at))
                elif self._revisions.admit((record.cluster, record.tree, record.polled_at // MINUTE), record.polled_at):
                    yield record
            elif isinstance(record, StatBatch) and self._is_wanted(record):
                timely = record.minute <= latest
                if not timely.all():
                    row = record.minute.argmax()
                    place = f"{record.family} statistics of {'/'.join(record.entities[record.entity[row]])}"
                    refused.append(_from_the_future(place, int(record.minute[row])))
                timely &= record.minute >= self._earliest_minute(record)
                batch = record if timely.all() else take(record, np.flatnonzero(timely))
                chosen = self._revisions.admit_rows(batch)
                yield batch if len(chosen) == len(batch.minute) else take(batch, chosen)

    def _is_wanted(self, batch: StatBatch) -> bool:
        is_sampled = catalogue.FAMILIES[batch.family].sampled
        return is_sampled and (self._settings.graphite_per_job or "job" not in batch.dimensions)

    def _earliest_minute(self, batch: StatBatch) -> float:
        if self._settings.backfill or not batch.is_rollup:
            return 0
        horizon = time.time() - self._settings.horizon_seconds
        if batch.minute.min() < horizon and not self._told_of_old_rollups:
            self._told_of_old_rollups = True
            log.warning(
                "Graphite: passing over roll-ups older than %g days, which could replace fuller ones."
                " Give --backfill to send them.",
                self._settings.horizon_days,
            )
        return horizon

    def _points(self, record: StatBatch | PoolPoints) -> Iterator[Point]:
        if isinstance(record, StatBatch):
            return paths.statistics_points(self._settings.graphite_namespace, record)
        if record.tree == "meta":
            return paths.pool_points(self._settings.graphite_meta_namespace, record)
        return paths.pool_points(self._settings.graphite_namespace, record)


def printing(settings: Settings) -> GraphiteSink:
    """The same sink, with `path value time` lines on stdout in place of carbon."""
    return GraphiteSink(settings, lambda points: print(lines(points), end="", flush=True))


def _from_the_future(place: str, moment: int) -> DeadLetter:
    cause = f"not sent to Graphite, being dated {(moment - time.time()) / 60:,.0f} minutes in the future"
    return refusal(BadInput(place, cause, "Correct the clock of the host that reported it, or of this one."))
