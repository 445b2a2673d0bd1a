"""The Store protocol on a SQLite connection. The caller owns the connection and its transaction."""

import re
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence

import msgspec

from batchscope.schemas.dead_letters import DeadLetter, refusal
from batchscope.schemas.documents import (
    Between,
    Collection,
    Document,
    Expiry,
    MergedMinute,
    MinuteSelection,
    Where,
    encode,
)
from batchscope.schemas.errors import BadInput
from batchscope.schemas.statistics import StatBatch
from batchscope.stores.sqlite import minutes, retention
from batchscope.stores.sqlite.tables import IN_LIST, Tables, as_json

_UPSERT = """
    INSERT INTO store_documents VALUES (?, ?, ?, ?, ?, ?)
    ON CONFLICT (collection, id) DO UPDATE SET
        version = excluded.version, written_at = excluded.written_at,
        searchable = excluded.searchable, body = excluded.body
    WHERE excluded.version >= version"""
_SELECT = "SELECT id, version, body FROM store_documents"


class SqliteStore:
    def __init__(self, database: sqlite3.Connection) -> None:
        database.create_function("has_words", 2, _has_words, deterministic=True)
        self._tables = Tables(database)

    def put(self, collection: Collection, documents: Sequence[Document]) -> list[DeadLetter]:
        names = [name for name, kind in collection.fields.items() if kind != "stored"]
        now = int(time.time())
        rows, refused = [], []
        for document in documents:
            try:
                body = encode(collection, document).decode()
            except BadInput as error:
                refused.append(refusal(error))
                continue
            searchable = as_json({name: document.body[name] for name in names if name in document.body})
            rows.append((collection.name, document.id, document.version, now, searchable, body))
        self._tables.change(_UPSERT, rows)
        return refused

    def get(self, collection: Collection, ids: Sequence[str]) -> list[Document]:
        statement = f"{_SELECT} WHERE collection = ? AND id = ?"
        return [
            Document(id_, version, msgspec.json.decode(body))
            for wanted in ids
            for id_, version, body in self._tables.select(statement, (collection.name, wanted))
        ]

    def find(
        self,
        collection: Collection,
        where: Where,
        *,
        fields: Sequence[str] | None = None,
        sort: Sequence[str] = (),
        limit: int | None = None,
    ) -> Iterator[Document]:
        condition, parameters = _matching(collection, where)
        order = [f"json_extract(searchable, ?) {'DESC' if key.startswith('-') else 'ASC'} NULLS LAST" for key in sort]
        parameters += [_path(collection, key.removeprefix("-")) for key in sort]
        statement = f"{_SELECT} WHERE {condition} ORDER BY {', '.join([*order, 'id'])} LIMIT ?"
        for id_, version, text in self._tables.select(statement, [*parameters, -1 if limit is None else limit]):
            body = msgspec.json.decode(text)
            if fields is not None:
                body = {name: body[name] for name in fields if name in body}
            yield Document(id_, version, body)

    def delete(self, collection: Collection, ids: Sequence[str], version: int) -> None:
        statement = "DELETE FROM store_documents WHERE collection = ? AND id = ? AND version <= ?"
        self._tables.change(statement, ((collection.name, id_, version) for id_ in ids))

    def delete_where(self, collection: Collection, where: Where) -> None:
        condition, parameters = _matching(collection, where)
        self._tables.change(f"DELETE FROM store_documents WHERE {condition}", [parameters])

    def put_statistics(self, batches: Sequence[StatBatch]) -> list[DeadLetter]:
        for batch in batches:
            minutes.put(self._tables, batch)
        return []

    def delete_statistics(self, family: str, where: Mapping[str, Sequence[str]]) -> None:
        minutes.delete(self._tables, family, where)

    def expire(self, expiry: Expiry) -> bool:
        retention.expire(self._tables, expiry)
        return True

    def minutes_in_use(self, families: list[str]) -> list[int]:
        return retention.minutes_in_use(self._tables, families)

    def minutes(self, selection: MinuteSelection) -> Iterator[MergedMinute]:
        return minutes.merged(self._tables, selection)

    def minute_span(self, selection: MinuteSelection) -> tuple[int, int] | None:
        return minutes.span(self._tables, selection)

    def dimension_values(
        self, family: str, dimension: str, where: Mapping[str, Sequence[str]], starting: str = ""
    ) -> list[str]:
        values = minutes.dimension_values(self._tables, family, dimension, where)
        return [value for value in values if value.startswith(starting)]

    def close(self) -> None:
        """Leaves the connection open: the folds share it."""


def _matching(collection: Collection, where: Where) -> tuple[str, list[object]]:
    conditions = ["collection = ?"]
    parameters: list[object] = [collection.name]
    for name, wanted in where.items():
        parameters.append(_path(collection, name))
        if isinstance(wanted, Between):
            bounds = {"value >= ?": wanted.start, "value < ?": wanted.end}
            given = {test: bound for test, bound in bounds.items() if bound is not None}
            test = " AND ".join(["value IS NOT NULL", *given])
            parameters += given.values()
        else:
            test = "has_words(value, ?)" if collection.fields[name] == "text" else f"value {IN_LIST}"
            parameters.append(as_json(wanted if isinstance(wanted, list) else [wanted]))
        # As in Elasticsearch, a list matches if one of its elements does.
        conditions.append(f"EXISTS (SELECT 1 FROM json_each(searchable, ?) WHERE {test})")
    return " AND ".join(conditions), parameters


def _path(collection: Collection, name: str) -> str:
    collection.searchable_type(name)
    return f'$."{name}"'


def _has_words(text: object, phrases: str) -> bool:
    """Whether the text has all the words of one of the phrases, which are a JSON list."""
    present = _words(text or "")
    return any(wanted and wanted <= present for wanted in map(_words, msgspec.json.decode(phrases)))


def _words(text: object) -> set[str]:
    return set(re.findall(r"\w+", str(text).lower()))
