"""The store's tables, and statements that fail in one line."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import msgspec

from batchscope.schemas.arrays import Floats, Integers
from batchscope.schemas.errors import BatchscopeError, Unavailable

_SCHEMA = (
    # Of the collections that have no table of their own: see documents.py.
    """CREATE TABLE IF NOT EXISTS store_documents (
        collection TEXT NOT NULL, id TEXT NOT NULL, version INTEGER NOT NULL, written_at INTEGER NOT NULL,
        searchable TEXT NOT NULL, body TEXT NOT NULL, UNIQUE (collection, id))""",
    """CREATE TABLE IF NOT EXISTS store_series (
        id INTEGER PRIMARY KEY, family TEXT NOT NULL, level TEXT NOT NULL, dimensions TEXT NOT NULL,
        part TEXT NOT NULL, UNIQUE (family, level, dimensions, part))""",
    """CREATE INDEX IF NOT EXISTS store_series_by_job
        ON store_series (family, level, json_extract(dimensions, '$.job'))""",
    # A JSON list of the metrics that a row's `numbers` holds, in order.
    "CREATE TABLE IF NOT EXISTS store_layouts (id INTEGER PRIMARY KEY, metrics TEXT NOT NULL UNIQUE)",
    """CREATE TABLE IF NOT EXISTS store_minutes (
        series INTEGER NOT NULL, minute INTEGER NOT NULL, revision INTEGER NOT NULL, partial INTEGER NOT NULL,
        written_at INTEGER NOT NULL, layout INTEGER NOT NULL, numbers BLOB NOT NULL,
        PRIMARY KEY (series, minute)) WITHOUT ROWID""",
    # See packs.py. `partials` has a bit for each minute.
    """CREATE TABLE IF NOT EXISTS store_packs (
        series INTEGER NOT NULL, hour INTEGER NOT NULL, written_at INTEGER NOT NULL, layout INTEGER NOT NULL,
        partials INTEGER NOT NULL, parts BLOB NOT NULL, UNIQUE (series, hour))""",
    "CREATE INDEX IF NOT EXISTS store_packs_by_age ON store_packs (written_at)",
    # See hours.py.
    """CREATE TABLE IF NOT EXISTS store_hours (
        series INTEGER NOT NULL, hour INTEGER NOT NULL, layout INTEGER NOT NULL, numbers BLOB NOT NULL,
        PRIMARY KEY (series, hour, layout)) WITHOUT ROWID""",
    # In format 1, an hour went with its minutes.
    "DROP TRIGGER IF EXISTS store_hours_follow_deletes",
    # The hours that have outlived their minutes.
    """CREATE TABLE IF NOT EXISTS store_dropped (
        hour INTEGER NOT NULL, series INTEGER NOT NULL, written_at INTEGER NOT NULL,
        PRIMARY KEY (hour, series)) WITHOUT ROWID""",
    "CREATE INDEX IF NOT EXISTS store_dropped_by_age ON store_dropped (written_at)",
)

# A series, and the start and the end of some of its time.
Stretch = tuple[int, int, int]
# Series, start, the metric's numbers and marks, of minutes or hours.
Columns = tuple[Integers, Integers, Floats, Integers]

# Takes a list of any length as one parameter, made by `as_json`.
IN_LIST = "IN (SELECT value FROM json_each(?))"
# For a `value` of json_each that is a Stretch: the hours that overlap it.
IN_STRETCH = (
    "series = json_extract(value, '$[0]')"
    " AND hour > json_extract(value, '$[1]') - 3600 AND hour < json_extract(value, '$[2]')"
)


def as_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


class Tables:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        with self._explained():
            try:
                for statement in _SCHEMA:
                    database.execute(statement)
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_READONLY:
                    raise

    def select(self, statement: str, parameters: Sequence[object]) -> Iterator[Any]:
        with self._explained():
            try:
                cursor = self._database.execute(statement, parameters)
            except sqlite3.OperationalError as error:
                # A reader can open the file before its first writer has made the tables.
                if str(error).startswith("no such table"):
                    return
                raise
            while page := cursor.fetchmany(100):
                yield from page

    def create(self, schema: Iterable[str]) -> None:
        """Asked before each write, since the caller may have rolled back the transaction that made the table."""
        with self._explained():
            for statement in schema:
                self._database.execute(statement)

    def change(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        with self._explained():
            self._database.executemany(statement, rows)

    def layout_id(self, metrics: Sequence[str]) -> int:
        names = (as_json(metrics),)
        self.change("INSERT OR IGNORE INTO store_layouts VALUES (NULL, ?)", [names])
        [(layout,)] = self.select("SELECT id FROM store_layouts WHERE metrics = ?", names)
        return int(layout)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            if type(error) not in (sqlite3.DatabaseError, sqlite3.OperationalError):
                raise
            if error.sqlite_errorname.startswith("SQLITE_BUSY"):
                raise Unavailable("the data folder", str(error), "Stop the other program that writes there.") from error
            fix = "Check its permissions and the free space; if its file is damaged, run again into a new --data."
            raise BatchscopeError("the data folder", str(error), fix) from error
