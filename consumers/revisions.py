"""For servers without versions, a memory of what was sent, so that a fuller result is never replaced."""

import time
from collections.abc import Callable, Hashable

import numpy as np

from batchscope.schemas.arrays import Integers
from batchscope.schemas.statistics import StatBatch

MEMORY_SECONDS = 3600.0


class Revisions:
    """Keeps each key's highest revision for at least MEMORY_SECONDS after the key was last seen."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._turned_at = clock()
        # Two generations, so that forgetting needs no time per entry. Keys are held as their 64-bit hashes.
        self._current: dict[int, int] = {}
        self._previous: dict[int, int] = {}

    def admit(self, key: Hashable, revision: int) -> bool:
        """Note a revision, and say whether to send it. An equal one is sent, as its first sending may have failed."""
        self._forget_old()
        return self._admit(hash(key), revision)

    def admit_rows(self, batch: StatBatch) -> Integers:
        """Note the rows' revisions, and give the indices of those to send."""
        self._forget_old()
        series = [hash((batch.family, batch.part, *batch.dimensions, *values)) for values in batch.entities]
        rows = zip(batch.entity.tolist(), batch.minute.tolist(), batch.revision.tolist(), strict=True)
        return np.flatnonzero([self._admit(hash((series[entity], minute)), rev) for entity, minute, rev in rows])

    def _admit(self, key: int, revision: int) -> bool:
        highest = self._current.get(key)
        if highest is None:
            highest = self._previous.pop(key, revision)
        self._current[key] = max(highest, revision)
        return revision >= highest

    def _forget_old(self) -> None:
        now = self._clock()
        if now - self._turned_at >= MEMORY_SECONDS:
            self._previous, self._current, self._turned_at = self._current, {}, now
