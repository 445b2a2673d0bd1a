"""Where a collection's documents lie: in the table that small collections share, or in an indexed one of its own."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from batchscope.schemas.documents import Between, Collection, Document, Sums, Where
from batchscope.stores.sqlite import searches
from batchscope.stores.sqlite.tables import Tables, as_json


class SharedTable:
    """`searchable` repeats the declared fields, so that a search never reads a large body."""

    name = "store_documents"

    def __init__(self, collection: Collection) -> None:
        self._collection = collection
        self._searchable = [name for name, kind in collection.fields.items() if kind != "stored"]
        self.columns = ("collection", "searchable")
        self.schema: Sequence[str] = ()

    def values(self, document: Document) -> list[Any]:
        body = document.body
        return [self._collection.name, as_json({name: body[name] for name in self._searchable if name in body})]

    def value(self, field: str) -> str:
        return f"json_extract(searchable, {_path(self._collection, field)})"

    def matching(self, where: Where, sort: Sequence[str] = ()) -> tuple[str, list[object]]:
        """The FROM and WHERE of a statement."""
        conditions = ["collection = ?"]
        parameters: list[object] = [self._collection.name]
        for name, wanted in where.items():
            test, given = searches.condition(self._collection, name, "value", where)
            # As in Elasticsearch, a list matches if one of its elements does.
            elements = f"SELECT 1 FROM json_each(searchable, {_path(self._collection, name)})"
            conditions.append(
                f"NOT EXISTS ({elements} WHERE NOT {test})" if wanted is None else f"EXISTS ({elements} WHERE {test})"
            )
            parameters += given
        return f"FROM {self.name} WHERE {' AND '.join(conditions)}", parameters


class OwnTable:
    """The indexed fields are repeated in columns. A field that joins them later needs a new format of the file."""

    def __init__(self, collection: Collection) -> None:
        self._collection = collection
        self.name = "store_" + collection.name.replace("-", "_")
        indexed = [key.removeprefix("-") for index in collection.indexes for key in index]
        amounts = collection.spread.amounts if collection.spread else ()
        self._fields = tuple(dict.fromkeys([*indexed, *collection.columns, *amounts]))
        self.columns = tuple(f'"{field}"' for field in self._fields)
        columns = f"id TEXT NOT NULL UNIQUE, version INTEGER, written_at INTEGER, {', '.join(self.columns)}, body TEXT"
        schema = [f"CREATE TABLE IF NOT EXISTS {self.name} ({columns})"]
        for index in collection.indexes:
            keys = ", ".join(f'"{key[1:]}" DESC' if key.startswith("-") else f'"{key}"' for key in index)
            rows = f" WHERE {keys} IS NOT NULL" if len(index) == 1 else ""
            schema.append(f"CREATE INDEX IF NOT EXISTS {self._index_name(index)} ON {self.name} ({keys}){rows}")
        if collection.spread:
            schema.append(f"CREATE INDEX IF NOT EXISTS {self.name}_by_length ON {self.name} ({_length(collection)})")
        self.schema: Sequence[str] = schema

    def values(self, document: Document) -> list[Any]:
        return list(map(document.body.get, self._fields))

    def value(self, field: str) -> str:
        return f'"{field}"' if field in self._fields else f"json_extract(body, {_path(self._collection, field)})"

    def matching(self, where: Where, sort: Sequence[str] = ()) -> tuple[str, list[object]]:
        tests = [searches.condition(self._collection, name, self.value(name), where) for name in where]
        # Without statistics, SQLite would often sort a whole table, or scan one to save a small sort.
        scores = [self._fit(index, where, sort) for index in self._collection.indexes]
        best = self._collection.indexes[scores.index(max(scores))]
        source = f"{self.name} INDEXED BY {self._index_name(best)}" if any(max(scores)) else self.name
        conditions = " AND ".join(test for test, _ in tests) or "1"
        return f"FROM {source} WHERE {conditions}", [each for _, given in tests for each in given]

    def _index_name(self, index: Sequence[str]) -> str:
        return f"{self.name}_by_{'_'.join(key.removeprefix('-') for key in index)}"

    @staticmethod
    def _fit(index: Sequence[str], where: Where, sort: Sequence[str]) -> tuple[bool, int, bool, bool]:
        """An index of a single field is that of a name, which few documents share. Of equals, the first wins."""
        names = [key.removeprefix("-") for key in index]
        # It leaves out the documents that lack the field.
        if len(names) == 1 and where.get(names[0]) is None:
            return False, 0, False, False
        equal = 0
        while equal < len(names) and not isinstance(where.get(names[equal], Between()), Between):
            equal += 1
        is_ordered = bool(sort) and tuple(index[equal : equal + 1]) == tuple(sort[:1])
        is_narrowed = equal < len(names) and names[equal] in where
        return len(names) == 1, equal, is_ordered, is_narrowed


Table = SharedTable | OwnTable


def table_of(collection: Collection) -> Table:
    return OwnTable(collection) if collection.indexes else SharedTable(collection)


def sums(
    tables: Tables, collection: Collection, where: Where, by: Sequence[str], edges: Sequence[int]
) -> Iterator[Sums]:
    assert collection.spread is not None
    table, (start, end, amounts) = table_of(collection), collection.spread
    # No document that ends later than this after a period can reach into it.
    longest = next(tables.select(f"SELECT max({_length(collection)}) FROM {table.name}", ()), [0])[0] or 0
    keys = [table.value(name) for name in by]
    for first, last in pairwise(edges):
        overlap = f'min("{end}", {last:d}) - max("{start}", {first:d})'
        share = f'CASE WHEN "{start}" = "{end}" THEN 1 ELSE ({overlap}) * 1.0 / ({_length(collection)}) END'
        totals = [f'total("{end}" < {last:d})', *(f'sum("{name}" * {share})' for name in amounts), "count(*)"]
        source, given = table.matching({**where, end: Between(first, last + longest + 1), start: Between(end=last)})
        statement = f"SELECT {', '.join([*keys, *totals])} {source}" + (f" GROUP BY {', '.join(keys)}" if by else "")
        for *row, documents in tables.select(statement, given):
            ended, *values = row[len(by) :]
            if documents:
                known = {name: value for name, value in zip(amounts, values, strict=True) if value is not None}
                yield Sums(first, tuple(row[: len(by)]), int(ended), known)


def _length(collection: Collection) -> str:
    assert collection.spread is not None
    return f'"{collection.spread.end}" - "{collection.spread.start}"'


def _path(collection: Collection, name: str) -> str:
    collection.searchable_type(name)
    return f"""'$."{name}"'"""
