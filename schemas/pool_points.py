"""A finished poll at Fifemon's Graphite paths. `avro/pool_points.avsc` describes each field."""

from typing import Literal

from msgspec import Struct


class PoolPoints(Struct):
    cluster: str
    tree: Literal["pool", "meta"]
    polled_at: int
    points: dict[str, float]
