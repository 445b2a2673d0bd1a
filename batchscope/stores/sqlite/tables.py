"""The store's tables, and statements that fail in one line."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import msgspec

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
    # Derived from the minutes: see hours.py.
    """CREATE TABLE IF NOT EXISTS store_hours (
        series INTEGER NOT NULL, hour INTEGER NOT NULL, layout INTEGER NOT NULL, numbers BLOB NOT NULL,
        PRIMARY KEY (series, hour, layout)) WITHOUT ROWID""",
    """CREATE TRIGGER IF NOT EXISTS store_hours_follow_deletes AFTER DELETE ON store_minutes BEGIN
        DELETE FROM store_hours WHERE series = old.series AND hour > old.minute - 3600 AND hour <= old.minute; END""",
)

# Takes a list of any length as one parameter, made by `as_json`.
IN_LIST = "IN (SELECT value FROM json_each(?))"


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
