"""Daemon attributes in the shape that Fifemon gave them in InfluxDB, for the queries that a site already has."""

import math
from collections.abc import Iterator, Mapping, Sequence

from batchscope.consumers.influxdb import lines
from batchscope.consumers.influxdb.sink import Send
from batchscope.schemas.dead_letters import DeadLetter
from batchscope.schemas.pool_points import PoolPoints
from batchscope.schemas.stream import Record

_DAEMONS = ("schedds", "collectors", "negotiators")
_TYPE_CONFLICT = "field type conflict"


class DaemonSink:
    def __init__(self, tags: Mapping[str, str], send: Send) -> None:
        self._tags = tags
        self._send = send

    def write(self, records: Sequence[Record]) -> list[DeadLetter]:
        points = [point for record in records if isinstance(record, PoolPoints) for point in self._points(record)]
        refused = self._send(f"{series} value={value} {at}" for series, value, at in points)
        if any(_TYPE_CONFLICT in letter.reason for letter in refused):
            # Fifemon wrote whole numbers as integers, and a field keeps its type until the shard ends. The server
            # names only one such field, so each point is offered in both types, and it keeps the one that fits.
            refused += self._send(f"{series} value={round(value)}i {at}" for series, value, at in points)
        return [letter for letter in refused if _TYPE_CONFLICT not in letter.reason]

    def close(self) -> None:
        pass

    def _points(self, record: PoolPoints) -> Iterator[tuple[str, float, int]]:
        for path, value in record.points.items():
            nodes = path.split(".")
            if record.tree == "pool" and len(nodes) == 3 and nodes[0] in _DAEMONS and math.isfinite(value):
                daemon, name, attribute = nodes
                tags = lines.tag_set({**self._tags, "daemon": daemon, "name": name})
                yield lines.measurement(attribute) + tags, value, record.polled_at
