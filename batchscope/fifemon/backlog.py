"""Lets polling go on while a server is down, where no Kafka holds the results meanwhile."""

import logging
import pickle
import time
import zlib
from collections import deque
from collections.abc import Sequence
from contextlib import closing

from batchscope.runtime.pump import report
from batchscope.schemas.dead_letters import DeadLetter, refusal
from batchscope.schemas.errors import Unavailable
from batchscope.schemas.stream import Record, Sink

log = logging.getLogger(__name__)

MAX_BYTES = 256 * 2**20
# A server that hangs costs its timeout at each try, and must leave most of the time to the polls.
PAUSE_PER_SECOND_LOST = 10
SHORTEST_PAUSE_SECONDS = 1.0


class Backlog:
    """A sink that keeps in memory, in order, the records of one type that `sink` cannot take yet."""

    def __init__(self, sink: Sink, wanted: type[Record], max_bytes: int = MAX_BYTES) -> None:
        self._sink = sink
        self._wanted = wanted
        self._max_bytes = max_bytes
        self._waiting: deque[bytes] = deque()
        self._size = 0
        self._outage: Unavailable | None = None
        self._retry_at = 0.0

    def write(self, records: Sequence[Record]) -> list[DeadLetter]:
        wanted = [record for record in records if isinstance(record, self._wanted)]
        refused: list[DeadLetter] = []
        started = time.monotonic()
        if started >= self._retry_at:
            try:
                self._catch_up(refused)
                refused += self._sink.write(wanted)
            except Unavailable as error:
                if not self._outage:
                    log.warning("%s Its points are kept until then.", error)
                self._outage, now = error, time.monotonic()
                self._retry_at = now + max(SHORTEST_PAUSE_SECONDS, (now - started) * PAUSE_PER_SECOND_LOST)
            else:
                if self._outage:
                    log.info("%s is back, and has the points that were kept.", self._outage.place)
                self._outage = None
        if self._outage and wanted:
            refused += self._keep(wanted, self._outage)
        return refused

    def close(self) -> None:
        refused: list[DeadLetter] = []
        with closing(self._sink):
            try:
                self._catch_up(refused)
            except Unavailable as error:
                raise Unavailable(error.place, f"{error.cause}, so the points kept are lost", error.fix) from error
            finally:
                for letter in refused:
                    report(letter)

    def _catch_up(self, refused: list[DeadLetter]) -> None:
        while self._waiting:
            refused += self._sink.write(pickle.loads(zlib.decompress(self._waiting[0])))
            self._size -= len(self._waiting.popleft())

    def _keep(self, records: Sequence[Record], outage: Unavailable) -> list[DeadLetter]:
        self._waiting.append(zlib.compress(pickle.dumps(records), 1))
        self._size += len(self._waiting[-1])
        if self._size <= self._max_bytes:
            return []
        while self._size > self._max_bytes:
            self._size -= len(self._waiting.popleft())
        cause = f"the oldest points were dropped, as {self._max_bytes:,} bytes are waiting for it"
        return [refusal(Unavailable(outage.place, cause, outage.fix))]
