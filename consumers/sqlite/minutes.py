"""Rows of statistics in SQLite. A row's numbers are one blob, so a write costs the same for one metric or twenty."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, repeat

import msgspec
import numpy as np

from batchscope.consumers.sqlite.tables import IN_LIST, Tables, as_json
from batchscope.schemas.arrays import Floats, Integers
from batchscope.schemas.documents import Between, MergedMinute, MinuteSelection, level_name
from batchscope.schemas.statistics import StatBatch, Statistic

# Per metric a blob has count, min, max, sum and total (NaN for a delta).
_NUMBER = np.dtype("<f8")
_NUMBERS_PER_METRIC = 5
_METRIC_BYTES = _NUMBERS_PER_METRIC * _NUMBER.itemsize
_PAGE_ROWS = 5000
_PAGE_SERIES = 100

_UPSERT = """
    INSERT INTO store_minutes VALUES (?, ?, ?, ?, ?, ?, ?)
    ON CONFLICT (series, minute) DO UPDATE SET
        revision = excluded.revision, partial = excluded.partial, written_at = excluded.written_at,
        layout = excluded.layout, numbers = excluded.numbers
    WHERE excluded.revision >= revision"""


def put(tables: Tables, batch: StatBatch) -> None:
    names = sorted(batch.metrics)
    absent = np.full(len(batch.minute), np.nan)
    columns: list[Floats | Integers] = []
    for name in names:
        c = batch.metrics[name]
        columns += [c.count, c.min, c.max, c.sum, c.total if len(c.total) else absent]
    numbers = np.column_stack(columns).astype(_NUMBER, copy=False)
    rows = zip(
        _series_ids(tables, batch)[batch.entity].tolist(),
        batch.minute.tolist(),
        batch.revision.tolist(),
        repeat(int(batch.partial)),
        repeat(int(time.time())),
        repeat(_layout_id(tables, names)),
        (row.tobytes() for row in numbers),
    )
    tables.change(_UPSERT, rows)


def delete(tables: Tables, family: str, where: Mapping[str, Sequence[str]]) -> None:
    condition, parameters = _matching(family, where)
    series = f"FROM store_series WHERE {condition}"
    tables.change(f"DELETE FROM store_minutes WHERE series IN (SELECT id {series})", [parameters])
    tables.change(f"DELETE {series}", [parameters])


def dimension_values(tables: Tables, family: str, dimension: str, where: Mapping[str, Sequence[str]]) -> list[str]:
    condition, parameters = _matching(family, where)
    statement = f"SELECT DISTINCT {_value_of(dimension)} FROM store_series WHERE {condition} ORDER BY 1"
    return [value for (value,) in tables.select(statement, parameters) if value is not None]


def merged(tables: Tables, selection: MinuteSelection) -> Iterator[MergedMinute]:
    keys_by_series = _keys_by_series(tables, selection)
    edges = _span(tables, selection, list(keys_by_series))
    if edges is None:
        return
    ids = np.array(list(keys_by_series))
    keys = sorted(set(keys_by_series.values()))
    rank = {key: index for index, key in enumerate(keys)}
    rank_by_series = np.array([rank[key] for key in keys_by_series.values()])
    for window in selection.windows(*edges):
        if pages := list(_read(tables, window, list(keys_by_series))):
            series, minute, partial, numbers = (np.concatenate(column) for column in zip(*pages, strict=True))
            group = minute // selection.period * len(keys) + rank_by_series[np.searchsorted(ids, series)]
            for merged_group, statistic, any_partial in _merge(group, minute, partial, numbers):
                period, key = divmod(merged_group, len(keys))
                yield MergedMinute(period * selection.period, keys[key], statistic, any_partial)


def _merge(
    group: Integers, minute: Integers, partial: Integers, numbers: Floats
) -> Iterator[tuple[int, Statistic, bool]]:
    order = np.lexsort((minute, group))
    opens_group = np.diff(group[order], prepend=-1) != 0
    opens_minute = opens_group | (np.diff(minute[order], prepend=-1) != 0)
    starts = np.flatnonzero(opens_group)
    merges = (np.add, np.minimum, np.maximum, np.add, np.add)
    columns = [merge.reduceat(numbers[order, index], starts) for index, merge in enumerate(merges)]
    columns[-1] /= np.add.reduceat(opens_minute, starts, dtype=np.int64)
    columns += [group[order[starts]], np.maximum.reduceat(partial[order], starts)]
    for first in range(0, len(starts), _PAGE_ROWS):
        page = zip(*(column[first : first + _PAGE_ROWS].tolist() for column in columns), strict=True)
        for count, lowest, highest, summed, total, merged_group, any_partial in page:
            statistic = Statistic(int(count), lowest, highest, summed, None if math.isnan(total) else total)
            yield merged_group, statistic, bool(any_partial)


def span(tables: Tables, selection: MinuteSelection) -> tuple[int, int] | None:
    return _span(tables, selection, list(_keys_by_series(tables, selection)))


def _span(tables: Tables, selection: MinuteSelection, series: list[int]) -> tuple[int, int] | None:
    # Each series is entered from both ends of its key, and left at the first row with a sample.
    edge = (
        "SELECT minute FROM store_minutes WHERE series = wanted.value AND minute >= ?1 AND minute < ?2"
        " AND layout IN (SELECT value FROM json_each(?3)) AND substr(numbers, ?4, 8) != zeroblob(8) ORDER BY minute"
    )
    statement = f"SELECT min(({edge} LIMIT 1)), max(({edge} DESC LIMIT 1)) FROM json_each(?5) AS wanted"
    edges = [
        minute
        for offset, layouts in _layouts_by_offset(tables, selection.metric).items()
        for row in tables.select(statement, (*_bounds(selection.time), as_json(layouts), offset, as_json(series)))
        for minute in row
        if minute is not None
    ]
    return (min(edges), max(edges)) if edges else None


def _layouts_by_offset(tables: Tables, metric: str) -> dict[int, list[int]]:
    """The layouts that have the metric, by the byte at which it starts, counted from 1 as in SQL."""
    found: dict[int, list[int]] = {}
    for layout, metrics in tables.select("SELECT id, metrics FROM store_layouts", ()):
        if metric in (names := msgspec.json.decode(metrics)):
            found.setdefault(1 + names.index(metric) * _METRIC_BYTES, []).append(layout)
    return found


def _bounds(time: Between) -> tuple[float, float]:
    return -math.inf if time.start is None else time.start, math.inf if time.end is None else time.end


def _series_ids(tables: Tables, batch: StatBatch) -> Integers:
    # Ids are never cached: the caller may roll back the transaction that made them.
    level = level_name(batch.dimensions)
    entities = [as_json(dict(sorted(zip(batch.dimensions, values, strict=True)))) for values in batch.entities]
    tables.change(
        "INSERT OR IGNORE INTO store_series VALUES (NULL, ?, ?, ?, ?)",
        ((batch.family, level, entity, batch.part) for entity in entities),
    )
    ids = dict(
        tables.select(
            f"SELECT dimensions, id FROM store_series WHERE family = ? AND level = ? AND dimensions {IN_LIST}"
            " AND part = ?",
            (batch.family, level, as_json(entities), batch.part),
        )
    )
    return np.array([ids[entity] for entity in entities], dtype=np.int64)


def _layout_id(tables: Tables, names: list[str]) -> int:
    metrics = (as_json(names),)
    tables.change("INSERT OR IGNORE INTO store_layouts VALUES (NULL, ?)", [metrics])
    [(layout,)] = tables.select("SELECT id FROM store_layouts WHERE metrics = ?", metrics)
    return int(layout)


def _keys_by_series(tables: Tables, selection: MinuteSelection) -> dict[int, tuple[str, ...]]:
    """The `by` values of each selected series, in the order of the series' ids."""
    condition, parameters = _matching(selection.metric.partition(".")[0], selection.where)
    columns = ", ".join(["id", *map(_value_of, selection.by)])
    statement = f"SELECT {columns} FROM store_series WHERE {condition} AND level = ?"
    return {row[0]: row[1:] for row in sorted(tables.select(statement, [*parameters, level_name(selection.level)]))}


def _read(
    tables: Tables, selection: MinuteSelection, series: list[int]
) -> Iterator[tuple[Integers, Integers, Integers, Floats]]:
    """Series, minute, partial and the metric's numbers, of the rows that have a sample of the metric."""
    for offset, layouts in _layouts_by_offset(tables, selection.metric).items():
        # SQLite joins each series' rows into one, since making a Python object of each costs more than reading it.
        joined = tables.select(
            "SELECT series, count(*), group_concat(minute * 2 + partial),"
            f" CAST(group_concat(substr(numbers, ?, {_METRIC_BYTES}), '') AS BLOB) FROM store_minutes"
            f" WHERE series {IN_LIST} AND minute >= ? AND minute < ? AND layout {IN_LIST} GROUP BY series",
            (offset, as_json(series), *_bounds(selection.time), as_json(layouts)),
        )
        while page := list(islice(joined, _PAGE_SERIES)):
            ids, lengths, stamps, blobs = zip(*page, strict=True)
            numbers = np.frombuffer(b"".join(blobs), _NUMBER).reshape(-1, _NUMBERS_PER_METRIC)
            sampled = numbers[:, 0] > 0
            if sampled.any():
                stamp = np.fromstring(",".join(stamps), np.int64, sep=",")[sampled]
                yield np.repeat(ids, lengths)[sampled], stamp >> 1, stamp & 1, numbers[sampled]


def _matching(family: str, where: Mapping[str, Sequence[str]]) -> tuple[str, list[object]]:
    conditions = ["family = ?", *(f"{_value_of(dimension)} {IN_LIST}" for dimension in where)]
    return " AND ".join(conditions), [family, *(as_json(list(values)) for values in where.values())]


def _value_of(dimension: str) -> str:
    # Written into the statement, since SQLite uses an index on an expression only for the very same text.
    if not dimension.isidentifier():
        raise ValueError(f"{dimension!r} is not the name of a dimension")
    return f"json_extract(dimensions, '$.{dimension}')"
