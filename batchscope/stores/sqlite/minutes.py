"""Rows of statistics in SQLite. A row's numbers are one blob, so a write costs the same for one metric or twenty."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, repeat

import msgspec
import numpy as np

from batchscope.schemas import catalogue
from batchscope.schemas.arrays import Floats, Integers
from batchscope.schemas.documents import Between, JobSpan, MergedMinute, MinuteSelection, level_name
from batchscope.schemas.statistics import HOUR, StatBatch, Statistic
from batchscope.stores.hours import MERGES, NUMBER, NUMBERS, PARTIAL, marks
from batchscope.stores.sqlite import hours, packs
from batchscope.stores.sqlite.tables import IN_LIST, Columns, Stretch, Tables, as_json

_METRIC_BYTES = len(NUMBERS) * NUMBER.itemsize
_PAGE_ROWS = 5000
_PAGE_STRETCHES = 100
_END_OF_TIME = 2**40
# For a `value` of json_each that is a Stretch.
_MINUTE_IN_STRETCH = (
    "series = json_extract(value, '$[0]')"
    " AND minute >= json_extract(value, '$[1]') AND minute < json_extract(value, '$[2]')"
)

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
    numbers = np.column_stack(columns).astype(NUMBER, copy=False)
    series = _series_ids(tables, batch)[batch.entity]
    rows = zip(
        series.tolist(),
        batch.minute.tolist(),
        batch.revision.tolist(),
        repeat(int(batch.partial)),
        repeat(int(time.time())),
        repeat(tables.layout_id(names)),
        (row.tobytes() for row in numbers),
    )
    stale = hours.merged_before(tables, series, batch.minute)
    packs.unpack(tables, stale)
    tables.change(_UPSERT, rows)
    hours.refresh(tables, series, batch.minute, stale)


def delete(tables: Tables, family: str, where: Mapping[str, Sequence[str]]) -> None:
    condition, parameters = _matching(family, where)
    series = f"FROM store_series WHERE {condition}"
    dropped = f"(series, hour) IN (SELECT series, hour FROM store_hours WHERE series IN (SELECT id {series}))"
    tables.change(f"DELETE FROM store_dropped WHERE {dropped}", [parameters])
    for table in ("store_minutes", "store_packs", "store_hours"):
        tables.change(f"DELETE FROM {table} WHERE series IN (SELECT id {series})", [parameters])
    tables.change(f"DELETE {series}", [parameters])


def dimension_values(
    tables: Tables,
    family: str,
    dimension: str,
    where: Mapping[str, Sequence[str]],
    starting: str,
    jobs: Sequence[JobSpan] | None,
) -> list[str]:
    if jobs is None and "job" not in where and not (dimension == "job" and starting):
        condition, parameters = _matching(family, where)
        statement = f"SELECT DISTINCT {_value_of(dimension)} FROM store_series WHERE {condition} ORDER BY 1"
        return [
            value
            for (value,) in tables.select(statement, parameters)
            if value is not None and value.startswith(starting)
        ]
    # The index of jobs is by level, so each is named.
    of_job = catalogue.FAMILIES[family]
    values: set[str] = set()
    for level in (*of_job.rollups, of_job.dimensions):
        if "job" in level and dimension in level:
            selection = MinuteSelection(f"{family}.", level, where, (dimension,), Between(), jobs=jobs)
            keys, stretches = _selected(tables, selection, starting if dimension == "job" else "")
            values.update(keys[series][0] for series in _with_rows(tables, stretches))
    return sorted(value for value in values if value.startswith(starting))


def clusters(tables: Tables, family: str) -> list[str]:
    statement = f"SELECT DISTINCT {_value_of('cluster')} FROM store_series WHERE family = ? AND level = ? ORDER BY 1"
    return [name for (name,) in tables.select(statement, (family, level_name(catalogue.FAMILIES[family].coarsest)))]


def _with_rows(tables: Tables, stretches: list[Stretch]) -> Iterator[int]:
    statement = f"SELECT key FROM json_each(?) WHERE EXISTS (SELECT 1 FROM store_minutes WHERE {_MINUTE_IN_STRETCH})"
    found = {index for (index,) in tables.select(statement, [as_json(stretches)])}
    yield from (stretches[index][0] for index in found)
    yield from hours.with_samples(tables, [each for index, each in enumerate(stretches) if index not in found])


def merged(tables: Tables, selection: MinuteSelection) -> Iterator[MergedMinute]:
    keys_by_series, stretches = _selected(tables, selection)
    if not stretches:
        return
    ids = np.array(list(keys_by_series))
    keys = sorted(set(keys_by_series.values()))
    rank = {key: index for index, key in enumerate(keys)}
    rank_by_series = np.array([rank[key] for key in keys_by_series.values()])
    for window in _windows(tables, selection, stretches):
        if not (pages := list(_read(tables, window, stretches))):
            continue
        series, start, numbers, marked = (np.concatenate(column) for column in zip(*pages, strict=True))
        group = start // selection.period * len(keys) + rank_by_series[np.searchsorted(ids, series)]
        for merged_group, statistic, any_partial, sampled in _merge(group, start // HOUR, numbers, marked):
            period, key = divmod(merged_group, len(keys))
            yield MergedMinute(period * selection.period, keys[key], statistic, any_partial, sampled)


def _windows(tables: Tables, selection: MinuteSelection, stretches: list[Stretch]) -> Iterator[MinuteSelection]:
    """A page of many series ends within the first, so only the rest is worth a search for where the rows lie."""
    if selection.time.start is not None:
        start, end = _bounds(selection.time)
        yield (opening := next(selection.windows(start, end - 1)))
        stretches = _within(stretches, Between(opening.time.end))
    if stretches and (edges := _span(tables, selection, stretches, exact=False)):
        yield from selection.windows(*edges)


def _merge(
    group: Integers, hour: Integers, numbers: Floats, marks: Integers
) -> Iterator[tuple[int, Statistic, bool, int]]:
    order = np.lexsort((hour, group))
    order = order[numbers[order, 0] > 0]
    if not len(order):
        return
    opens_group = np.diff(group[order], prepend=-1) != 0
    starts = np.flatnonzero(opens_group)
    hour_starts = np.flatnonzero(opens_group | (np.diff(hour[order], prepend=-1) != 0))
    minutes_by_hour = np.bitwise_count(np.bitwise_or.reduceat(marks[order], hour_starts) & ~PARTIAL)
    columns = [merge.reduceat(numbers[order, index], starts) for index, merge in enumerate(MERGES)]
    minutes = np.add.reduceat(minutes_by_hour, np.searchsorted(hour_starts, starts), dtype=np.int64)
    columns[-1] /= minutes
    columns += [group[order[starts]], np.bitwise_or.reduceat(marks[order], starts) & PARTIAL, minutes]
    for first in range(0, len(starts), _PAGE_ROWS):
        page = zip(*(column[first : first + _PAGE_ROWS].tolist() for column in columns), strict=True)
        for count, lowest, highest, summed, total, merged_group, any_partial, sampled in page:
            statistic = Statistic(int(count), lowest, highest, summed, None if math.isnan(total) else total)
            yield merged_group, statistic, bool(any_partial), sampled


def span(tables: Tables, selection: MinuteSelection) -> tuple[int, int] | None:
    return _span(tables, selection, _selected(tables, selection)[1], exact=True)


def _span(
    tables: Tables, selection: MinuteSelection, stretches: list[Stretch], *, exact: bool
) -> tuple[int, int] | None:
    places = _places(tables, selection.metric)
    # Each series is entered from both ends of its key, and left at the first row with a sample.
    edge = (
        f"SELECT minute FROM store_minutes WHERE {_MINUTE_IN_STRETCH} AND layout IN (SELECT value FROM json_each(?1))"
        " AND substr(numbers, ?2, 8) != zeroblob(8) ORDER BY minute"
    )
    statement = f"SELECT min(({edge} LIMIT 1)), max(({edge} DESC LIMIT 1)) FROM json_each(?3)"
    edges = [
        minute
        for offset, layouts in _layouts_by_offset(places).items()
        for row in tables.select(statement, (as_json(layouts), offset, as_json(stretches)))
        for minute in row
        if minute is not None
    ]
    outer = hours.outer_minutes if exact else hours.outer_hours
    edges += outer(tables, stretches, places, packed=selection.period % HOUR != 0)
    return (min(edges), max(edges)) if edges else None


def _places(tables: Tables, metric: str) -> dict[int, int]:
    """The metric's position in each layout that has it."""
    layouts = tables.select("SELECT id, metrics FROM store_layouts", ())
    return {id_: names.index(metric) for id_, text in layouts if metric in (names := msgspec.json.decode(text))}


def _layouts_by_offset(places: Mapping[int, int]) -> dict[int, list[int]]:
    """The layouts by the byte at which the metric starts, counted from 1 as in SQL."""
    found: dict[int, list[int]] = {}
    for layout, place in places.items():
        found.setdefault(1 + place * _METRIC_BYTES, []).append(layout)
    return found


def _bounds(time: Between) -> tuple[int, int]:
    start, end = (None if edge is None else math.ceil(max(min(edge, _END_OF_TIME), 0)) for edge in time)
    return start or 0, _END_OF_TIME if end is None else end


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


def _selected(
    tables: Tables, selection: MinuteSelection, job_starting: str = ""
) -> tuple[dict[int, tuple[str, ...]], list[Stretch]]:
    """The `by` values of each selected series, in the order of the series' ids, and the times that are wanted of it."""
    condition, parameters = _matching(selection.metric.partition(".")[0], selection.where)
    if job_starting:
        condition += f" AND {_value_of('job')} >= ? AND {_value_of('job')} < ? || x'ff'"
        parameters += [job_starting, job_starting]
    spans: defaultdict[tuple[str, ...], list[tuple[int, int]]] = defaultdict(list)
    owner: tuple[str, ...] = ()
    if selection.jobs is None:
        spans[()].append(_bounds(Between()))
    else:
        owner = ("cluster", "job")
        for cluster, job, time_of_job in selection.jobs:
            spans[cluster, job].append(_bounds(time_of_job))
        condition += f" AND {_value_of('job')} {IN_LIST}"
        parameters.append(as_json([job for _, job in spans]))
    columns = ", ".join(["id", *map(_value_of, (*owner, *selection.by))])
    statement = f"SELECT {columns} FROM store_series WHERE {condition} AND level = ?"
    rows = sorted(tables.select(statement, [*parameters, level_name(selection.level)]))
    stretches = [(row[0], *times) for row in rows for times in spans.get(row[1 : 1 + len(owner)], ())]
    return {row[0]: row[1 + len(owner) :] for row in rows}, _within(stretches, selection.time)


def _within(stretches: list[Stretch], time: Between) -> list[Stretch]:
    first, last = _bounds(time)
    cut = ((series, max(start, first), min(end, last)) for series, start, end in stretches)
    return [stretch for stretch in cut if stretch[1] < stretch[2]]


def _read(tables: Tables, window: MinuteSelection, stretches: list[Stretch]) -> Iterator[Columns]:
    """Whole hours where the period allows it, and minutes for the rest."""
    places = _places(tables, window.metric)
    stretches = _within(stretches, window.time)
    if window.period % HOUR == 0:
        whole_hours, stretches = hours.read(tables, stretches, places)
        yield whole_hours
    yield from packs.read(tables, stretches, places)
    for offset, layouts in _layouts_by_offset(places).items():
        yield from _read_minutes(tables, stretches, offset, layouts)


def _read_minutes(tables: Tables, stretches: list[Stretch], offset: int, layouts: list[int]) -> Iterator[Columns]:
    # SQLite joins each stretch's rows into one, since making a Python object of each costs more than reading it.
    joined = tables.select(
        "SELECT series, count(*), group_concat(minute * 2 + partial),"
        f" CAST(group_concat(substr(numbers, ?, {_METRIC_BYTES}), '') AS BLOB)"
        " FROM json_each(?) AS stretch CROSS JOIN store_minutes ON series = json_extract(stretch.value, '$[0]')"
        " AND minute >= json_extract(stretch.value, '$[1]') AND minute < json_extract(stretch.value, '$[2]')"
        f" WHERE layout {IN_LIST} GROUP BY stretch.rowid",
        (offset, as_json(stretches), as_json(layouts)),
    )
    while page := list(islice(joined, _PAGE_STRETCHES)):
        ids, lengths, stamps, blobs = zip(*page, strict=True)
        numbers = np.frombuffer(b"".join(blobs), NUMBER).reshape(-1, len(NUMBERS))
        stamp = np.fromstring(",".join(stamps), np.int64, sep=",")
        yield np.repeat(ids, lengths), stamp >> 1, numbers, marks(stamp >> 1, stamp & 1)


def _matching(family: str, where: Mapping[str, Sequence[str]]) -> tuple[str, list[object]]:
    conditions = ["family = ?", *(f"{_value_of(dimension)} {IN_LIST}" for dimension in where)]
    return " AND ".join(conditions), [family, *(as_json(list(values)) for values in where.values())]


def _value_of(dimension: str) -> str:
    # Written into the statement, since SQLite uses an index on an expression only for the very same text.
    if not dimension.isidentifier():
        raise ValueError(f"{dimension!r} is not the name of a dimension")
    return f"json_extract(dimensions, '$.{dimension}')"
