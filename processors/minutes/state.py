"""Frames at rest, in SQLite.

A table row per minute would make a long profile slow to write, and one per hour would make each flush of a large
cluster rewrite too much. So an entity's entries are kept in strips of ten minutes. Once an hour is over, each
entity's strips are compressed into a block, and late samples take them out of it again.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import msgspec
import numpy as np

from batchscope.processors.minutes import blocks, packing
from batchscope.processors.minutes import frame as frames
from batchscope.processors.minutes.frame import Entities, Frame
from batchscope.schemas.arrays import Integers
from batchscope.schemas.statistics import HOUR

SPAN = 600
COMPRESS_EVERY_SECONDS = 300
# Strips, so that new samples do not wait long.
COMPRESS_AT_ONCE = 20_000

TABLES = (
    "CREATE TABLE IF NOT EXISTS minute_spans (start INTEGER PRIMARY KEY, created REAL NOT NULL)",
    "CREATE TABLE IF NOT EXISTS minute_layouts (id INTEGER PRIMARY KEY, metrics TEXT NOT NULL UNIQUE)",
    """CREATE TABLE IF NOT EXISTS minute_strips (
        start INTEGER NOT NULL, entity BLOB NOT NULL, layout INTEGER NOT NULL, entries BLOB NOT NULL,
        UNIQUE (start, entity))""",
    """CREATE TABLE IF NOT EXISTS minute_blocks (
        hour INTEGER NOT NULL, entity BLOB NOT NULL, block BLOB NOT NULL, UNIQUE (hour, entity))""",
)


class MinuteState:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        for table in TABLES:
            database.execute(table)
        self._compress_at = 0.0

    def load(self, entities: Entities, planes: Sequence[str], entity: Integers, minute: Integers) -> Frame:
        """The whole of every strip that one of these entity-minutes lies in."""
        start = minute - minute % SPAN
        distinct = frames.run_starts(entity, start)
        query = "SELECT start FROM minute_spans WHERE start BETWEEN ? AND ?"
        existing = {row[0] for row in self._database.execute(query, (int(start.min()), int(start.max())))}
        names = _names(entities)
        by_layout: dict[int, list[tuple[int, bytes]]] = defaultdict(list)
        wanted = set(zip(entity[distinct].tolist(), start[distinct].tolist(), strict=True))
        self._open_blocks("entity = ?", {(at // HOUR * HOUR, names[number]) for number, at in wanted})
        query = "SELECT layout, entries FROM minute_strips WHERE start = ? AND entity = ?"
        for number, strip_start in wanted:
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
        wanted = {(at, stems[n]) for at, n in zip(start[distinct].tolist(), entity[distinct].tolist(), strict=True)}
        self._open_blocks("entity > ? AND entity < ?", {(at // HOUR * HOUR, s, s + b"\xff") for at, s in wanted})
        query = "SELECT entity FROM minute_strips WHERE start = ? AND entity > ? AND entity < ?"
        found = []
        for strip_start, stem in wanted:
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

    def compress(self, now: float) -> None:
        """Make blocks of the hours that are over, if it is time to look."""
        if now < self._compress_at:
            return
        execute, left = self._database.execute, COMPRESS_AT_ONCE
        end = int(now - COMPRESS_EVERY_SECONDS) // HOUR * HOUR
        metrics = {id_: len(names.split()) for id_, names in execute("SELECT id, metrics FROM minute_layouts")}
        of_entity = "FROM minute_strips WHERE start IN (?1, ?1 + 600, ?1 + 1200, ?1 + 1800, ?1 + 2400, ?1 + 3000)"
        of_entity += " AND entity = ?2"
        while left > 0:
            found = execute("SELECT start, entity FROM minute_strips WHERE start < ? LIMIT 1", (end,)).fetchone()
            if found is None:
                self._compress_at = now + COMPRESS_EVERY_SECONDS
                return
            place = found[0] // HOUR * HOUR, found[1]
            strips = execute(f"SELECT start, layout, entries {of_entity}", place).fetchall()
            execute("INSERT INTO minute_blocks VALUES (?, ?, ?)", (*place, blocks.pack(found[1], strips, metrics)))
            execute(f"DELETE {of_entity}", place)
            left -= len(strips)

    def _open_blocks(self, entities: str, places: Collection[tuple[Any, ...]]) -> None:
        """Each place has an hour, and then the values of the condition on `entities`."""
        execute = self._database.execute
        any_block = "SELECT 1 FROM minute_blocks WHERE hour = ?"
        hours = {hour for hour in {place[0] for place in places} if execute(any_block, (hour,)).fetchone()}
        source = f"FROM minute_blocks WHERE hour = ? AND {entities}"
        for place in places if hours else ():
            for name, block in execute(f"SELECT entity, block {source}", place).fetchall():
                strips = ((start, name, layout, entries) for start, layout, entries in blocks.unpack(block))
                self._database.executemany("INSERT INTO minute_strips VALUES (?, ?, ?, ?)", strips)
            execute(f"DELETE {source}", place)

    def expire(self, before: float, used_hours: Collection[int] = ()) -> None:
        """An hour goes whole, so that its roll-ups agree with its cells. The used ones are spared."""
        old = f"SELECT start / {HOUR} * {HOUR} FROM minute_spans GROUP BY 1 HAVING max(created) < ?"
        # The margin gives a span's last minute as long a life as its first.
        hours = [row for row in self._database.execute(old, (before - SPAN,)) if row[0] not in used_hours]
        for table in ("minute_strips", "minute_spans"):
            self._database.executemany(f"DELETE FROM {table} WHERE start >= ?1 AND start < ?1 + {HOUR}", hours)
        self._database.executemany("DELETE FROM minute_blocks WHERE hour = ?", hours)


def _names(entities: Entities) -> list[bytes]:
    level = (entities.family, ",".join(entities.dimensions))
    return [msgspec.json.encode((*level, *values)) for values in entities.values]
