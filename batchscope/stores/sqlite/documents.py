"""Where a collection's documents lie: in the table that small collections share, or in an indexed one of its own."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain, pairwise, product
from typing import Any

from batchscope.schemas.documents import Between, Collection, Document, Either, Spread, Sums, Where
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

    def scanning(self, where: Where, sort: Sequence[str] = ()) -> None:
        """It has no index."""

    def matching(self, where: Where, sort: Sequence[str] = ()) -> tuple[str, list[object]]:
        """The FROM and WHERE of a statement."""
        conditions = ["collection = ?"]
        parameters: list[object] = [self._collection.name]
        for name, wanted in where.items():
            assert not isinstance(wanted, Either), "only an indexed collection takes alternatives"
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
        summed = _summed(collection.spread) if collection.spread else ()
        scanned = [name for name in collection.scanned if name not in collection.lists]
        self._fields = (*dict.fromkeys([*indexed, *collection.columns, *summed, *scanned]), *collection.lists)
        self.columns = tuple(f'"{field}"' for field in self._fields)
        columns = f"id TEXT NOT NULL UNIQUE, version INTEGER, written_at INTEGER, {', '.join(self.columns)}, body TEXT"
        schema = [f"CREATE TABLE IF NOT EXISTS {self.name} ({columns})"]
        for index in collection.indexes:
            keys = ", ".join(f'"{key[1:]}" DESC' if key.startswith("-") else f'"{key}"' for key in index)
            rows = f' WHERE "{index[0]}" IS NOT NULL' if index[0] in collection.sparse else ""
            schema.append(f"CREATE INDEX IF NOT EXISTS {self._index_name(index)} ON {self.name} ({keys}){rows}")
        if collection.scanned:
            keys = ", ".join(f'"{name}"' for name in collection.scanned)
            schema.append(f"CREATE INDEX IF NOT EXISTS {self.name}_for_scans ON {self.name} ({keys})")
        if collection.spread:
            schema.append(f"CREATE INDEX IF NOT EXISTS {self.name}_by_length ON {self.name} ({_length(collection)})")
            # It holds all that a sum reads, so that none touches a body.
            keys, rows = ", ".join(f'"{name}"' for name in summed), f'"{collection.spread.end}" IS NOT NULL'
            schema.append(f"CREATE INDEX IF NOT EXISTS {self.name}_for_sums ON {self.name} ({keys}) WHERE {rows}")
        self.schema: Sequence[str] = schema

    def values(self, document: Document) -> list[Any]:
        values = list(map(document.body.get, self._fields))
        for place in range(len(values) - len(self._collection.lists), len(values)):
            values[place] = as_json(values[place]) if values[place] else None
        return values

    def value(self, field: str) -> str:
        return f'"{field}"' if field in self._fields else f"json_extract(body, {_path(self._collection, field)})"

    def matching(self, where: Where, sort: Sequence[str] = ()) -> tuple[str, list[object]]:
        # Without statistics, SQLite would often sort a whole table, or scan one to save a small sort.
        scores = [self._fit(index, where, sort) for index in self._collection.indexes]
        best = self._collection.indexes[scores.index(max(scores))]
        source = f"{self.name} INDEXED BY {self._index_name(best)}" if any(max(scores)) else self.name
        conditions, given = self.conditions(where)
        return f"FROM {source} WHERE {conditions}", given

    def scanning(self, where: Where, sort: Sequence[str] = ()) -> tuple[str, list[object]] | None:
        """As `matching`, from the index for scans. None where another gives the order, or few documents."""
        is_sparse, _, is_ordered, _ = max(self._fit(index, where, sort) for index in self._collection.indexes)
        if is_sparse or is_ordered or not self._collection.scanned:
            return None
        conditions, given = self.conditions(where)
        return f"FROM {self.name} INDEXED BY {self.name}_for_scans WHERE {conditions}", given

    def conditions(self, where: Where) -> tuple[str, list[object]]:
        tests = [self._condition(name, where) for name in where]
        return " AND ".join(test for test, _ in tests) or "1", [each for _, given in tests for each in given]

    def _condition(self, name: str, where: Where) -> tuple[str, list[object]]:
        if isinstance(wanted := where[name], Either):
            (one, given), (other, more) = map(self.conditions, wanted)
            return f"(({one}) OR ({other}))", given + more
        if name not in self._collection.lists or wanted is None:
            return searches.condition(self._collection, name, self.value(name), where)
        # Searching the list's text is several times as quick as parsing it.
        texts = [as_json(each) for each in (wanted if isinstance(wanted, list) else [wanted])]
        return f"({' OR '.join([f'instr({self.value(name)}, ?)'] * len(texts)) or 0})", [*texts]

    def _index_name(self, index: Sequence[str]) -> str:
        return f"{self.name}_by_{'_'.join(key.removeprefix('-') for key in index)}"

    def _fit(self, index: Sequence[str], where: Where, sort: Sequence[str]) -> tuple[bool, int, bool, bool]:
        """Of equals, the first wins."""
        names, is_sparse = [key.removeprefix("-") for key in index], index[0] in self._collection.sparse
        if is_sparse and where.get(names[0]) is None:
            return False, 0, False, False
        equal = 0
        while equal < len(names) and not isinstance(where.get(names[equal], Between()), Between):
            equal += 1
        is_ordered = bool(sort) and tuple(index[equal : equal + 1]) == tuple(sort[:1])
        is_narrowed = equal < len(names) and names[equal] in where
        return is_sparse, equal, is_ordered, is_narrowed


Table = SharedTable | OwnTable


def table_of(collection: Collection) -> Table:
    return OwnTable(collection) if collection.indexes else SharedTable(collection)


def sums(
    tables: Tables,
    more: Iterable[Tables],
    collection: Collection,
    where: Where,
    by: Sequence[str],
    edges: Sequence[int],
) -> Iterator[Sums]:
    """`more` opens further connections, if they are of use. Each adds up its share of the first key's values."""
    assert collection.spread is not None
    table, (start, end, amounts, at_end, (lead, *_)) = OwnTable(collection), collection.spread
    # No document that ends later than this after a period can reach into it.
    longest = next(tables.select(f"SELECT max({_length(collection)}) FROM {table.name}", ()), [0])[0] or 0
    keys = [table.value(name) for name in by]
    # A group always has documents, so they need no counting.
    any_found, groups = ("1", f" GROUP BY {', '.join(keys)}") if by else ("count(*)", "")

    indexed = f"FROM {table.name} INDEXED BY {table.name}_for_sums"
    # The index is in the order of the first key, which saves sorting by it. Each search must so name its values.
    readers = [tables]
    shares: list[list[Where]] = [[{}]]
    if lead not in where:
        values, readers = _values(tables, indexed, lead, end), [tables, *more]
        shares = [[{lead: values[number :: len(readers)]}] for number in range(len(readers))]
        shares[0].append({lead: None})

    def rows(searches: list[tuple[list[str], Where]], reader: Tables, leads: list[Where]) -> list[Any]:
        found: list[Any] = []
        for (totals, times), each in product(searches, leads):
            columns = ", ".join([*keys, *totals, any_found])
            conditions, given = table.conditions({**where, **times, **each})
            found += reader.select(f"SELECT {columns} {indexed} WHERE {conditions}{groups}", given)
        return found

    with ThreadPoolExecutor(len(shares)) as pool:
        for first, last in pairwise(edges):
            share = f'(min("{end}", {last:d}) - max("{start}", {first:d})) * 1.0 / ({_length(collection)})'
            parts = [f'sum("{name}" * {share})' for name in amounts]
            parts += [f'sum("{name}") FILTER (WHERE "{end}" < {last:d})' for name in at_end]
            searches: list[tuple[list[str], Where]] = [
                # Most documents lie within one period, and for them no share has to be worked out.
                (
                    [f'sum("{name}")' for name in (*amounts, *at_end)],
                    {end: Between(first, last), start: Between(first)},
                ),
                (parts, {end: Between(first, min(last, first + longest + 1)), start: Between(end=first)}),
                (parts, {end: Between(last, last + longest + 1), start: Between(end=last)}),
            ]
            for_each: Any = pool.map if len(shares) > 1 else map
            found: defaultdict[tuple[Any, ...], dict[str, float]] = defaultdict(dict)
            for *row, documents in chain.from_iterable(for_each(partial(rows, searches), readers, shares)):
                if documents:
                    totals = found[tuple(row[: len(by)])]
                    for name, value in zip((*amounts, *at_end), row[len(by) :], strict=True):
                        if value is not None:
                            totals[name] = totals.get(name, 0) + value
            yield from (Sums(first, *each) for each in found.items())


def _values(tables: Tables, indexed: str, key: str, end: str) -> list[str]:
    """Hops from each value in the index to the next."""
    following = f'SELECT min("{key}") {indexed} WHERE "{end}" IS NOT NULL AND "{key}"'
    hops = f"SELECT ({following} IS NOT NULL) UNION ALL SELECT ({following} > at) FROM hops WHERE at IS NOT NULL"
    statement = f"WITH RECURSIVE hops(at) AS ({hops}) SELECT at FROM hops WHERE at IS NOT NULL"
    return [value for (value,) in tables.select(statement, ())]


def _summed(spread: Spread) -> tuple[str, ...]:
    return spread.keys[0], spread.end, spread.start, *spread.keys[1:], *spread.amounts, *spread.at_end


def _length(collection: Collection) -> str:
    assert collection.spread is not None
    return f'"{collection.spread.end}" - "{collection.spread.start}"'


def _path(collection: Collection, name: str) -> str:
    collection.searchable_type(name)
    return f"""'$."{name}"'"""
