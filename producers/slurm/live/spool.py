"""Requests that were acknowledged and not yet forwarded, beside what the forwarded ones left to remember."""

import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from batchscope.runtime import database
from batchscope.schemas.errors import Unavailable

TABLES = (
    "TABLE IF NOT EXISTS requests (number INTEGER PRIMARY KEY AUTOINCREMENT, received REAL, sender TEXT, body BLOB)",
    "TABLE IF NOT EXISTS series (key TEXT PRIMARY KEY, due REAL, state BLOB) WITHOUT ROWID",
    "INDEX IF NOT EXISTS series_by_due ON series (due)",
)
# What a request weighs besides its body, so that tiny ones are bounded too.
OVERHEAD_BYTES = 64


class Request(NamedTuple):
    number: int
    received: float
    sender: str
    body: bytes


class Kept(NamedTuple):
    """A series' state, and when to look at it again if no more rows come."""

    due: float
    state: bytes


class Spool:
    """Any thread may call any method. Each raises Unavailable when the disk fails."""

    def __init__(self, path: Path, max_bytes: float) -> None:
        self._path = path
        self._max_bytes = max_bytes
        self._lock = threading.Lock()
        self._database = database.connect(path)
        with self._transaction():
            for table in TABLES:
                self._database.execute(f"CREATE {table}")
            self._bytes = self._weight(2**63 - 1)

    def append(self, sender: str, body: bytes) -> None:
        """On return, the body outlives this process."""
        weight = len(body) + OVERHEAD_BYTES
        with self._transaction():
            if self._bytes + weight > self._max_bytes:
                fix = "Bring back the server that they go to, or raise slurm_spool_megabytes."
                raise Unavailable(self._path, "the spool is full, so new samples are refused and lost", fix)
            self._database.execute("INSERT INTO requests VALUES (NULL, ?, ?, ?)", (time.time(), sender, body))
            self._database.commit()
            self._bytes += weight

    def oldest(self, max_bytes: int) -> list[Request]:
        """The first requests, up to the one that passes this size."""
        requests = []
        with self._transaction():
            rows = self._database.execute("SELECT * FROM requests ORDER BY number")
            while max_bytes > 0 and (row := rows.fetchone()):
                requests.append(Request(*row))
                max_bytes -= len(requests[-1].body) + OVERHEAD_BYTES
            rows.close()
        return requests

    def state(self, key: str) -> bytes | None:
        with self._transaction():
            row = self._database.execute("SELECT state FROM series WHERE key = ?", (key,)).fetchone()
        return row[0] if row else None

    def due(self, now: float, limit: int) -> list[str]:
        with self._transaction():
            rows = self._database.execute("SELECT key FROM series WHERE due <= ? ORDER BY due LIMIT ?", (now, limit))
            return [key for (key,) in rows]

    def settle(self, through: int, changes: Mapping[str, Kept | None]) -> None:
        """Trade requests for the states that they led to, in one step: a crash leaves the one or the other."""
        with self._transaction():
            freed = self._weight(through)
            self._database.execute("DELETE FROM requests WHERE number <= ?", (through,))
            kept = ((key, *change) for key, change in changes.items() if change)
            self._database.executemany("INSERT OR REPLACE INTO series VALUES (?, ?, ?)", kept)
            ended = ((key,) for key, change in changes.items() if not change)
            self._database.executemany("DELETE FROM series WHERE key = ?", ended)
            self._database.commit()
            self._bytes -= freed

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def _weight(self, through: int) -> float:
        query = "SELECT total(length(body) + ?) FROM requests WHERE number <= ?"
        return float(self._database.execute(query, (OVERHEAD_BYTES, through)).fetchone()[0])

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        try:
            with self._lock, self._database:
                yield
        except sqlite3.Error as error:
            raise Unavailable(self._path, f"cannot use the spool ({error})", database.DISK_FIX) from error
