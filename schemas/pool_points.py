"""A finished poll at Fifemon's Graphite paths. `avro/pool_points.avsc` describes each field."""

from typing import Literal

from msgspec import Struct

from batchscope.schemas.ads import MAX_POLL_SECONDS
from batchscope.schemas.statistics import MINUTE


class PoolPoints(Struct):
    cluster: str
    tree: Literal["pool", "meta"]
    polled_at: int
    points: dict[str, float]
    next_poll_at: int | None = None

    @property
    def minutes(self) -> range:
        """The starts of the minutes that the points stand for: their own, and those before the next poll's."""
        first = self.polled_at // MINUTE * MINUTE
        end = min(self.next_poll_at or 0, self.polled_at + MAX_POLL_SECONDS) // MINUTE * MINUTE
        return range(first, max(end, first + MINUTE), MINUTE)
