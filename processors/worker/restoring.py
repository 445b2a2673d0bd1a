"""Brings a shard's cache up to what Kafka has. Where the stage allows it, the older part waits until it is needed."""

import time
from collections.abc import Callable, Sequence
from sqlite3 import Connection
from typing import NamedTuple

from batchscope.runtime import health
from batchscope.runtime.database import Positions
from batchscope.runtime.kafka.client import Message
from batchscope.runtime.kafka.reader import Reader
from batchscope.schemas.samples import MAX_SECONDS_AHEAD

# Nothing about a minute is logged longer than this before it. The margin is for the workers' clocks.
LEAD_SECONDS = MAX_SECONDS_AHEAD + 600
STEP_SECONDS = 120
TURN_SECONDS = 0.3


class Gap(NamedTuple):
    """The offsets that have yet to be restored. All their messages were sent before `until`."""

    start: int
    end: int
    until: int


class Restorer:
    def __init__(
        self,
        database: Connection,
        reader: Reader,
        topic: str,
        partition: int,
        apply: Callable[[Sequence[Message]], None],
    ) -> None:
        self._database, self._reader, self._place, self._apply = database, reader, (topic, partition), apply
        self._positions = Positions(database)

    @property
    def offset(self) -> int:
        """The cache has all before it, except for the gap."""
        return int(self._positions.get("state") or 0)

    @property
    def gap(self) -> Gap | None:
        saved = self._positions.get("gap")
        return Gap(*map(int, saved.split())) if saved else None

    def note(self, offset: int) -> None:
        self._positions.put("state", str(offset))

    def catch_up(self, end: int, *, recent_only: bool) -> None:
        if recent_only and self.offset < end:
            until = int(time.time()) - LEAD_SECONDS
            if (recent := self._first_since(until, end)) > self.offset:
                self._save_gap(Gap(self.gap.start if self.gap else self.offset, recent, until))
                self.note(recent)
        for messages in self._reader.read(*self._place, self.offset, end):
            self._apply(messages)
            self.note(messages[-1].offset + 1)
            self._database.commit()
        self.note(max(self.offset, end))
        self._database.commit()

    def reach_back_to(self, minute: float) -> None:
        """Restore all that can be about this minute or a later one."""
        if (gap := self.gap) and gap.until > minute - LEAD_SECONDS:
            with health.NotReady().begin("rebuilding the state of older minutes"):
                while (gap := self.gap) and gap.until > minute - LEAD_SECONDS:
                    self._step_back(gap)

    def go_on(self) -> None:
        """Restore a moment's worth of the gap, the newest first."""
        deadline = time.monotonic() + TURN_SECONDS
        while (gap := self.gap) and time.monotonic() < deadline:
            self._step_back(gap)

    def _step_back(self, gap: Gap) -> None:
        until = gap.until - STEP_SECONDS
        first = max(self._first_since(until, gap.end), gap.start)
        if first == gap.end:
            # A quiet time is passed in one step.
            for [last] in self._reader.read(*self._place, gap.end - 1, gap.end):
                until = min(until, int(last.sent_at) + 1)
            first = max(self._first_since(until, gap.end), gap.start)
        for messages in self._reader.read(*self._place, first, gap.end):
            self._apply(messages)
        self._save_gap(Gap(gap.start, first, until))
        self._database.commit()

    def _first_since(self, moment: int, end: int) -> int:
        found = self._reader.first_since(*self._place, max(moment, 0))
        return end if found is None else min(found, end)

    def _save_gap(self, gap: Gap) -> None:
        is_open = gap.end > max(gap.start, self._reader.bounds(*self._place)[0])
        self._positions.put("gap", " ".join(map(str, gap)) if is_open else "")
