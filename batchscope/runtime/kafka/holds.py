"""Holds back a partition at a newer release's message, until an upgraded reader takes it over.

The reader goes on with its other partitions, and keeps answering its group. Were it to block, the rebalance that gives
the partition to its successor would never end.
"""

import logging
from collections.abc import Callable, Sequence
from typing import TypeVar

from batchscope.runtime import health
from batchscope.runtime.kafka.client import Message, NewerRelease

log = logging.getLogger(__name__)

Result = TypeVar("Result")


class Holds:
    """While it holds any partition, the process is not ready."""

    def __init__(self) -> None:
        self._held: dict[tuple[str, int], health.NotReady] = {}
        self._logged: set[str] = set()

    def __contains__(self, where: tuple[str, int]) -> bool:
        return where in self._held

    def add(self, where: tuple[str, int], newer: NewerRelease) -> None:
        # Each rebalance meets the same message again.
        if newer.place not in self._logged:
            self._logged.add(newer.place)
            log.warning("%s This partition waits until then.", newer)
        self._held.setdefault(where, health.NotReady()).begin(str(newer))

    def clear(self) -> None:
        """For when the partitions are given up."""
        while self._held:
            self._held.popitem()[1].end()


def decode_until_newer(
    decode: Callable[[Sequence[Message]], Result], messages: Sequence[Message]
) -> tuple[Result, Sequence[Message], list[NewerRelease]]:
    """Cuts each partition at its first message of a newer release. Gives the result, the messages kept and the cuts."""
    cuts: list[NewerRelease] = []
    while True:
        try:
            return decode(messages), messages, cuts
        except NewerRelease as newer:
            cuts.append(newer)
            messages = [m for m in messages if (m.topic, m.partition) != newer.where or m.offset < newer.offset]
