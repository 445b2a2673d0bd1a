"""The poll fold's tables. Only a Change alters them, so that the changelog rebuilds exactly what the fold had."""

import sqlite3
import zlib
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
from msgspec import Struct

from batchscope.processors.condor.report import Published
from batchscope.processors.condor.tally import Tally
from batchscope.schemas import batching

_TABLES = {
    "poll_tallies": "poll, section, daemon, chunk, tally, PRIMARY KEY (cluster, poll, section, daemon, chunk)",
    "poll_finished": "poll, PRIMARY KEY (cluster, poll)",
    "poll_published": (
        "section, polled_at, generation, part, parts, data, PRIMARY KEY (cluster, section, polled_at, generation, part)"
    ),
}


class Tallied(Struct, tag="tallied"):
    cluster: str
    poll: str
    section: str
    daemon: str
    chunk: int
    tally: bytes


class PublishedPart(Struct, tag="published"):
    """Each poll logs the whole of Published, in parts, because the changelog forgets older entries."""

    cluster: str
    section: str
    polled_at: int
    generation: int
    part: int
    parts: int
    data: bytes


class Finished(Struct, tag="finished"):
    cluster: str
    poll: str


Change = Tallied | PublishedPart | Finished


class Newest(NamedTuple):
    polled_at: int
    # Orders polls of the same second.
    generation: int
    published: Published


def pack(value: Tally | Published) -> bytes:
    return zlib.compress(msgspec.msgpack.encode(value, order="deterministic"), 1)


def published_parts(cluster: str, section: str, newest: Newest) -> Iterator[PublishedPart]:
    data = pack(newest.published)
    cuts = batching.slices(len(data), 1)
    for part, cut in enumerate(cuts):
        yield PublishedPart(cluster, section, newest.polled_at, newest.generation, part, len(cuts), data[cut])


class State:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._execute = database.execute
        for table, columns in _TABLES.items():
            self._execute(f"CREATE TABLE IF NOT EXISTS {table} (created_at, cluster, {columns})")

    def make(self, change: Change, now: float) -> None:
        values = (now, *msgspec.structs.astuple(change))
        match change:
            case Tallied():
                self._execute("INSERT OR REPLACE INTO poll_tallies VALUES (?, ?, ?, ?, ?, ?, ?)", values)
            case Finished():
                self._execute("INSERT OR REPLACE INTO poll_finished VALUES (?, ?, ?)", values)
                self._execute("DELETE FROM poll_tallies WHERE cluster = ? AND poll = ?", values[1:])
            case PublishedPart(cluster, section):
                self._execute("INSERT OR REPLACE INTO poll_published VALUES (?, ?, ?, ?, ?, ?, ?, ?)", values)
                if version := self._newest_version(cluster, section):
                    self._execute(
                        "DELETE FROM poll_published"
                        " WHERE cluster = ? AND section = ? AND (polled_at, generation) < (?, ?)",
                        (cluster, section, *version),
                    )

    def expire(self, before: float) -> None:
        for table in _TABLES:
            self._execute(f"DELETE FROM {table} WHERE created_at < ?", (before,))

    def is_finished(self, cluster: str, poll: str) -> bool:
        found = self._execute("SELECT 1 FROM poll_finished WHERE cluster = ? AND poll = ?", (cluster, poll))
        return found.fetchone() is not None

    def chunks(self, cluster: str, poll: str) -> dict[tuple[str, str], set[int]]:
        """The indexes of the tallied chunks, by section and daemon."""
        indexes: dict[tuple[str, str], set[int]] = defaultdict(set)
        query = "SELECT section, daemon, chunk FROM poll_tallies WHERE cluster = ? AND poll = ?"
        for section, daemon, index in self._execute(query, (cluster, poll)):
            indexes[section, daemon].add(index)
        return indexes

    def tallies(self, cluster: str, poll: str, section: str, daemon: str) -> Iterator[Tally]:
        found = self._execute(
            "SELECT tally FROM poll_tallies"
            " WHERE cluster = ? AND poll = ? AND section = ? AND daemon = ? ORDER BY chunk",
            (cluster, poll, section, daemon),
        )
        return (msgspec.msgpack.decode(zlib.decompress(data), type=Tally) for (data,) in found)

    def newest(self, cluster: str, section: str) -> Newest:
        version = self._newest_version(cluster, section)
        if version is None:
            return Newest(0, 0, Published())
        parts = self._execute(
            "SELECT data FROM poll_published"
            " WHERE cluster = ? AND section = ? AND polled_at = ? AND generation = ? ORDER BY part",
            (cluster, section, *version),
        )
        data = zlib.decompress(b"".join(data for (data,) in parts))
        return Newest(*version, msgspec.msgpack.decode(data, type=Published))

    def _newest_version(self, cluster: str, section: str) -> tuple[int, int] | None:
        """Of those that have all their parts. A crash can leave the last one short."""
        version: tuple[int, int] | None = self._execute(
            "SELECT polled_at, generation FROM poll_published WHERE cluster = ? AND section = ?"
            " GROUP BY polled_at, generation HAVING count(*) = max(parts) ORDER BY polled_at DESC, generation DESC",
            (cluster, section),
        ).fetchone()
        return version
