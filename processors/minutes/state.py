"""Frames at rest, in SQLite.

A table row per minute would make a long profile slow to write, and one per hour would make each flush of a large
cluster rewrite too much. So an entity's entries are kept in strips of ten minutes, which also expire together.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Sequence

import msgspec
import numpy as np

from batchscope.processors.minutes import frame as frames
from batchscope.processors.minutes import packing
from batchscope.processors.minutes.frame import Entities, Frame
from batchscope.schemas.arrays import Integers

SPAN = 600

TABLES = (
    "CREATE TABLE IF NOT EXISTS minute_spans (start INTEGER PRIMARY KEY, created REAL NOT NULL)",
    "CREATE TABLE IF NOT EXISTS minute_layouts (id INTEGER PRIMARY KEY, metrics TEXT NOT NULL UNIQUE)",
    """CREATE TABLE IF NOT EXISTS minute_strips (
        start INTEGER NOT NULL, entity BLOB NOT NULL, layout INTEGER NOT NULL, entries BLOB NOT NULL,
        UNIQUE (start, entity))""",
)


class MinuteState:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        for table in TABLES:
            database.execute(table)

    def load(self, entities: Entities, planes: Sequence[str], entity: Integers, minute: Integers) -> Frame:
        """The whole of every strip that one of these entity-minutes lies in."""
        start = minute - minute % SPAN
        distinct = frames.run_starts(entity, start)
        query = "SELECT start FROM minute_spans WHERE start BETWEEN ? AND ?"
        existing = {row[0] for row in self._database.execute(query, (int(start.min()), int(start.max())))}
        names = _names(entities)
        by_layout: dict[int, list[tuple[int, bytes]]] = defaultdict(list)
        query = "SELECT layout, entries FROM minute_strips WHERE start = ? AND entity = ?"
        for number, strip_start in set(zip(entity[distinct].tolist(), start[distinct].tolist(), strict=True)):
            if strip_start in existing and (
                row := self._database.execute(query, (strip_start, names[number])).fetchone()
            ):
                by_layout[row[0]].append((number, row[1]))
        found = [self._unpack(layout, strips, planes) for layout, strips in by_layout.items()]
        return frames.concat([frames.empty(planes), *found])

    def siblings(self, entities: Entities, entity: Integers, minute: Integers) -> tuple[Integers, Integers]:
        """The entities that differ from these in their last dimension alone, with the start of each of their strips.

        Only strips in the same spans are looked for. New entities are numbered on the way.
        """
        start = minute - minute % SPAN
        distinct = frames.run_starts(entity, start)
        level = (entities.family, ",".join(entities.dimensions))
        stems = [msgspec.json.encode((*level, *values[:-1]))[:-1] + b"," for values in entities.values]
        numbers = {name: number for number, name in enumerate(_names(entities))}
        wanted = zip(start[distinct].tolist(), entity[distinct].tolist(), strict=True)
        query = "SELECT entity FROM minute_strips WHERE start = ? AND entity > ? AND entity < ?"
        found = []
        for strip_start, stem in {(strip_start, stems[number]) for strip_start, number in wanted}:
            for (name,) in self._database.execute(query, (strip_start, stem, stem + b"\xff")):
                if name not in numbers:
                    numbers[name] = entities.number(tuple(msgspec.json.decode(name)[len(level) :]))
                found.append((numbers[name], strip_start))
        pairs = np.array(found, dtype=np.int64).reshape(-1, 2)
        return pairs[:, 0], pairs[:, 1]

    def _unpack(self, layout: int, strips: list[tuple[int, bytes]], planes: Sequence[str]) -> Frame:
        metrics = (
            self._database.execute("SELECT metrics FROM minute_layouts WHERE id = ?", (layout,)).fetchone()[0].split()
        )
        size = packing.entry_type(planes, len(metrics)).itemsize
        entity = np.repeat([number for number, _ in strips], [len(packed) // size for _, packed in strips])
        return packing.from_entries(b"".join(packed for _, packed in strips), planes, metrics, entity)

    def save(self, entities: Entities, planes: Sequence[str], frame: Frame, now: float) -> None:
        """Replace strips. The frame is sorted, and holds the whole of each."""
        metrics = " ".join(frame.metrics)
        self._database.execute("INSERT OR IGNORE INTO minute_layouts (metrics) VALUES (?)", (metrics,))
        layout = self._database.execute("SELECT id FROM minute_layouts WHERE metrics = ?", (metrics,)).fetchone()[0]
        entries = packing.to_entries(frame, planes)
        packed = entries.view(np.uint8).data
        start = frame.minute - frame.minute % SPAN
        firsts = np.flatnonzero(frames.run_starts(frame.entity, start))
        bounds = (np.append(firsts, len(frame)) * entries.itemsize).tolist()
        starts = start[firsts].tolist()
        names = _names(entities)
        strips = zip(starts, frame.entity[firsts].tolist(), bounds[:-1], bounds[1:], strict=True)
        self._database.executemany(
            """INSERT INTO minute_strips VALUES (?, ?, ?, ?)
            ON CONFLICT (start, entity) DO UPDATE SET layout = excluded.layout, entries = excluded.entries""",
            ((strip_start, names[number], layout, packed[begin:end]) for strip_start, number, begin, end in strips),
        )
        self._database.executemany("INSERT OR IGNORE INTO minute_spans VALUES (?, ?)", ((s, now) for s in set(starts)))

    def expire(self, before: float) -> None:
        # The margin gives a span's last minute as long a life as its first.
        old = "SELECT start FROM minute_spans WHERE created < ?"
        self._database.execute(f"DELETE FROM minute_strips WHERE start IN ({old})", (before - SPAN,))
        self._database.execute("DELETE FROM minute_spans WHERE created < ?", (before - SPAN,))

    def expire_unused(self, before: float, used_minutes: Sequence[int]) -> None:
        """As `expire`, but spares each span that has one of these minutes."""
        used = {minute - minute % SPAN for minute in used_minutes}
        old = self._database.execute("SELECT start FROM minute_spans WHERE created < ?", (before,))
        unused = [row for row in old if row[0] not in used]
        self._database.executemany("DELETE FROM minute_strips WHERE start = ?", unused)
        self._database.executemany("DELETE FROM minute_spans WHERE start = ?", unused)


def _names(entities: Entities) -> list[bytes]:
    level = (entities.family, ",".join(entities.dimensions))
    return [msgspec.json.encode((*level, *values)) for values in entities.values]
