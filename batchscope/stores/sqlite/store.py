"""The Store protocol on a SQLite connection. The caller owns the connection and its transaction."""

import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence

import msgspec
from cramjam import zstd

from batchscope.schemas.dead_letters import DeadLetter, refusal
from batchscope.schemas.documents import (
    Collection,
    Document,
    Expiry,
    JobSpan,
    MergedMinute,
    MinuteSelection,
    Shape,
    Sums,
    Where,
    encode,
)
from batchscope.schemas.errors import BadInput
from batchscope.schemas.statistics import StatBatch
from batchscope.stores.sqlite import hours, minutes, retention, searches
from batchscope.stores.sqlite.documents import Table, sums, table_of
from batchscope.stores.sqlite.tables import Tables
from batchscope.stores.turns import InTurns

PAGE_DOCUMENTS = 500


class SqliteStore:
    def __init__(self, database: sqlite3.Connection, place: str = "the data folder") -> None:
        self.place = place
        database.create_function("has_words", 2, searches.has_words, deterministic=True)
        self._tables = Tables(database)
        self._merging = InTurns(lambda: hours.close_hours(self._tables))

    def put(self, collection: Collection, documents: Sequence[Document]) -> list[DeadLetter]:
        if not documents:
            return []
        table, now = table_of(collection), int(time.time())
        rows, refused = [], []
        for document in documents:
            try:
                encoded = encode(collection, document)
            except BadInput as error:
                refused.append(refusal(error))
            else:
                body = bytes(zstd.compress(encoded, 1)) if collection.compressed else encoded.decode()
                rows.append([document.id, document.version, now, body, *table.values(document)])
        columns = ("id", "version", "written_at", "body", *table.columns)
        self._tables.create(table.schema)
        self._tables.change(
            f"INSERT INTO {table.name} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
            f" ON CONFLICT DO UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in columns[1:])}"
            " WHERE excluded.version >= version",
            rows,
        )
        return refused

    def get(self, collection: Collection, ids: Sequence[str]) -> list[Document]:
        source, given = table_of(collection).matching({})
        return [found for id_ in ids for found in self._documents(f"{source} AND id = ?", [*given, id_], None)]

    def find(
        self,
        collection: Collection,
        where: Where,
        *,
        fields: Sequence[str] | None = None,
        sort: Sequence[str] = (),
        limit: int | None = None,
    ) -> Iterator[Document]:
        source, given = table_of(collection).matching(where, sort)
        rest = f"{source} {_order(collection, sort)}"
        return self._documents(f"{rest} LIMIT ?", [*given, -1 if limit is None else limit], fields)

    def first(
        self, collection: Collection, where: Where, sort: Sequence[str], limit: int, shape: type[Shape]
    ) -> Iterable[Shape]:
        table, decode = table_of(collection), msgspec.json.Decoder(shape).decode
        if scan := table.scanning(where, sort):
            order = _order(collection, sort)
            rest, given = f"FROM {table.name} WHERE rowid IN (SELECT rowid {scan[0]} {order} LIMIT ?) {order}", scan[1]
        else:
            source, given = table.matching(where, sort)
            rest = f"{source} {_order(collection, sort)} LIMIT ?"
        return (decode(_json(body)) for (body,) in self._tables.select(f"SELECT body {rest}", [*given, limit]))

    def totals(self, collection: Collection, where: Where, fields: Sequence[str]) -> dict[str, float]:
        table = table_of(collection)
        source, given = table.scanning(where) or table.matching(where)
        found = self._tables.select(f"SELECT {', '.join(f'sum({table.value(n)})' for n in fields)} {source}", given)
        return {name: total for row in found for name, total in zip(fields, row, strict=True) if total is not None}

    def page(self, collection: Collection, after: str, fields: Sequence[str]) -> tuple[list[Document], str]:
        source, given = table_of(collection).matching({})
        found = list(
            self._documents(f"{source} AND id > ? ORDER BY id LIMIT ?", [*given, after, PAGE_DOCUMENTS], fields)
        )
        return found, found[-1].id if found else after

    def sums(self, collection: Collection, where: Where, by: Sequence[str], edges: Sequence[int]) -> Iterator[Sums]:
        return sums(self._tables, (), collection, where, by, edges)

    def delete(self, collection: Collection, ids: Sequence[str], version: int) -> None:
        source, given = self._existing(collection).matching({})
        self._tables.change(f"DELETE {source} AND id = ? AND version <= ?", ((*given, id_, version) for id_ in ids))

    def delete_where(self, collection: Collection, where: Where) -> None:
        source, given = self._existing(collection).matching(where)
        self._tables.change(f"DELETE {source}", [given])

    def put_statistics(self, batches: Sequence[StatBatch]) -> list[DeadLetter]:
        for batch in batches:
            minutes.put(self._tables, batch)
        return []

    def delete_statistics(self, family: str, where: Mapping[str, Sequence[str]]) -> None:
        minutes.delete(self._tables, family, where)

    def refresh(self) -> None:
        """What is committed is seen at once."""

    def merge_hours(self) -> bool:
        return self._merging.go_on()

    def minutes_since(self) -> int:
        return retention.minutes_since(self._tables)

    def expire(self, expiry: Expiry) -> bool:
        retention.expire(self._tables, expiry)
        return True

    def hours_in_use(self, families: list[str]) -> list[int]:
        return retention.hours_in_use(self._tables, families)

    def minutes(self, selection: MinuteSelection) -> Iterator[MergedMinute]:
        return minutes.merged(self._tables, selection)

    def minute_span(self, selection: MinuteSelection) -> tuple[int, int] | None:
        return minutes.span(self._tables, selection)

    def dimension_values(
        self,
        family: str,
        dimension: str,
        where: Mapping[str, Sequence[str]],
        starting: str = "",
        jobs: Sequence[JobSpan] | None = None,
    ) -> list[str]:
        return minutes.dimension_values(self._tables, family, dimension, where, starting, jobs)

    def clusters(self, family: str) -> list[str]:
        return minutes.clusters(self._tables, family)

    def close(self) -> None:
        """Leaves the connection open: the folds share it."""

    def _existing(self, collection: Collection) -> Table:
        table = table_of(collection)
        self._tables.create(table.schema)
        return table

    def _documents(self, rest: str, given: Sequence[object], fields: Sequence[str] | None) -> Iterator[Document]:
        for id_, version, text in self._tables.select(f"SELECT id, version, body {rest}", given):
            body = msgspec.json.decode(_json(text))
            yield Document(id_, version, body if fields is None else {n: body[n] for n in fields if n in body})


def _json(body: str | bytes) -> str | bytes:
    return body if isinstance(body, str) else bytes(zstd.decompress(body))


def _order(collection: Collection, sort: Sequence[str]) -> str:
    table = table_of(collection)
    order = [f"{table.value(key.removeprefix('-'))} {'DESC' if key[0] == '-' else 'ASC'} NULLS LAST" for key in sort]
    # An index gives its own order among equals.
    order += [] if collection.indexes else ["id"]
    return f"ORDER BY {', '.join(order)}" if order else ""
