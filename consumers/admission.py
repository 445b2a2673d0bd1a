"""Chooses what a server without versions gets. It cannot take a write back, so what is wrong must never be sent."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from msgspec import structs

from batchscope.consumers.revisions import Revisions
from batchscope.runtime.settings import Settings
from batchscope.schemas.dead_letters import DeadLetter, refusal
from batchscope.schemas.errors import BadInput
from batchscope.schemas.pool_points import PoolPoints
from batchscope.schemas.statistics import StatBatch, take
from batchscope.schemas.stream import Record

log = logging.getLogger(__name__)

# Whisper's files are rings, so a point from the future overwrites a real one. This much is put down to clocks.
CLOCK_SKEW_SECONDS = 600


class Admission:
    def __init__(self, server: str, settings: Settings, wants: Callable[[Record], bool], *, per_job: bool) -> None:
        self._server = server
        self._settings = settings
        self._wants = wants
        self._per_job = per_job
        self._revisions = Revisions()
        self._told_of_old_rollups = False

    def admitted(self, records: Sequence[Record], refused: list[DeadLetter]) -> Iterator[StatBatch | PoolPoints]:
        """What is to be sent of the records. Their revisions are noted on the way."""
        latest = time.time() + CLOCK_SKEW_SECONDS
        for record in filter(self._wants, records):
            if isinstance(record, PoolPoints):
                if record.polled_at > latest:
                    refused.append(self._from_the_future(f"a poll of {record.cluster}", record.polled_at))
                    continue
                for minute in record.minutes:
                    if self._revisions.admit((record.cluster, record.tree, minute), record.polled_at):
                        yield structs.replace(record, polled_at=max(minute, record.polled_at))
            elif isinstance(record, StatBatch) and (self._per_job or "job" not in record.dimensions):
                timely = record.minute <= latest
                if not timely.all():
                    row = record.minute.argmax()
                    place = f"{record.family} statistics of {'/'.join(record.entities[record.entity[row]])}"
                    refused.append(self._from_the_future(place, int(record.minute[row])))
                timely &= record.minute >= self._earliest_minute(record)
                batch = record if timely.all() else take(record, np.flatnonzero(timely))
                chosen = self._revisions.admit_rows(batch)
                yield batch if len(chosen) == len(batch.minute) else take(batch, chosen)

    def remember(self, records: Sequence[Record]) -> None:
        for _ in self.admitted(records, []):
            pass

    def _earliest_minute(self, batch: StatBatch) -> float:
        if self._settings.backfill or not batch.is_rollup:
            return 0
        horizon = time.time() - self._settings.horizon_seconds
        if batch.minute.min() < horizon and not self._told_of_old_rollups:
            self._told_of_old_rollups = True
            log.warning(
                "%s: passing over roll-ups older than %g days, which could replace fuller ones."
                " Give --backfill to send them.",
                self._server,
                self._settings.horizon_days,
            )
        return horizon

    def _from_the_future(self, place: str, moment: int) -> DeadLetter:
        cause = f"not sent to {self._server}, being dated {(moment - time.time()) / 60:,.0f} minutes in the future"
        return refusal(BadInput(place, cause, "Correct the clock of the host that reported it, or of this one."))
