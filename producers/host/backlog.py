"""Samples that wait to be sent, in bounded memory."""

import logging
import math
import threading
import zlib
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence

import msgspec
import numpy as np

from batchscope.schemas.catalogue import FAMILIES
from batchscope.schemas.samples import SampleBatch, Series, batches

log = logging.getLogger(__name__)

MAX_BYTES = 4 * 2**20
# What Python needs to hold one entry, besides its bytes.
ENTRY_OVERHEAD = 64
# Unpacked rows are large, so a long backlog leaves in pieces.
ROWS_AT_ONCE = 1000
# Finer digits are noise, and would be most of what a store keeps. Powers of two leave a float's last bytes empty.
_STEPS = {"percent": 2.0**-6, "cores": 2.0**-10, "bytes per second": 1.0}


class Row(msgspec.Struct, array_like=True):
    family: str
    dimensions: dict[str, str]
    second: int
    values: dict[str, float]


def row(family: str, dimensions: dict[str, str], second: int, values: Mapping[str, float]) -> Row:
    """`values` are by the metric's name without its family."""
    named = {f"{family}.{name}": value for name, value in values.items()}
    for name, value in named.items():
        if step := _STEPS.get(FAMILIES[family].metrics[name].unit):
            named[name] = round(value / step) * step if math.isfinite(value) else value
    return Row(family, dimensions, second, named)


class Backlog:
    """One thread adds and another takes. When it is full, the oldest samples go."""

    def __init__(self, max_bytes: int = MAX_BYTES) -> None:
        self._room = max_bytes
        self._entries: deque[bytes] = deque()
        self._dropped = 0
        self._lock = threading.Lock()

    def add(self, rows: Sequence[Row]) -> None:
        entry = zlib.compress(msgspec.msgpack.encode(rows), 1)
        with self._lock:
            self._entries.append(entry)
            self._room -= len(entry) + ENTRY_OVERHEAD
            while self._room < 0:
                if not self._dropped:
                    log.warning("The buffer of samples is full, so the oldest are dropped until they can be sent.")
                self._dropped += 1
                self._pop()

    def take(self) -> list[SampleBatch]:
        """The oldest samples, or nothing if none wait."""
        rows: list[Row] = []
        with self._lock:
            while self._entries and len(rows) < ROWS_AT_ONCE:
                rows += msgspec.msgpack.decode(zlib.decompress(self._pop()), type=list[Row])
            if self._dropped:
                log.warning("%d samples of this node were dropped while the buffer was full.", self._dropped)
                self._dropped = 0
        return to_batches(rows)

    def _pop(self) -> bytes:
        entry = self._entries.popleft()
        self._room += len(entry) + ENTRY_OVERHEAD
        return entry


def to_batches(rows: Sequence[Row]) -> list[SampleBatch]:
    alike: dict[tuple[str, ...], list[Row]] = defaultdict(list)
    for row in rows:
        alike[row.family, *row.dimensions.values(), *row.values].append(row)
    families: dict[str, list[Series]] = defaultdict(list)
    for group in alike.values():
        first = group[0]
        seconds = np.array([row.second for row in group], np.int64)
        values = {name: np.array([row.values[name] for row in group], np.float64) for name in first.values}
        families[first.family].append(Series(first.dimensions, seconds, values))
    return [batch for family, series in families.items() for batch in batches(family, series)]
