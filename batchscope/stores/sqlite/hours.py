"""The tier of hours in SQLite.

An hour's rows stand for all the minutes that it has had. An hour without rows has loose minutes, and is read from them.
"""

import time
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
import numpy as np

from batchscope.schemas.arrays import Integers
from batchscope.schemas.statistics import HOUR, MINUTE
from batchscope.stores.hours import PARTIAL, SUMMARY, Summary, edges, marks, summaries
from batchscope.stores.sqlite import packs
from batchscope.stores.sqlite.tables import IN_STRETCH, Columns, Stretch, Tables, as_json

# For an hour's last samples.
WAIT_SECONDS = 300
_AT_ONCE = 500


def merged_before(tables: Tables, series: Integers, minute: Integers) -> list[tuple[int, int]]:
    """The series and hours of these minutes that have rows. Every packed hour is among them."""
    touched = set(zip(series.tolist(), (minute // HOUR * HOUR).tolist(), strict=True))
    statement = (
        "SELECT DISTINCT series, hour FROM json_each(?) CROSS JOIN store_hours"
        " ON series = json_extract(value, '$[0]') AND hour = json_extract(value, '$[1]')"
    )
    return list(tables.select(statement, [as_json(list(touched))]))


def refresh(tables: Tables, series: Integers, minute: Integers, stale: list[tuple[int, int]]) -> None:
    """Follow a write of these minutes. An hour is first merged at its last minute, not sixty times as it fills."""
    is_last = minute % HOUR == HOUR - MINUTE
    due = zip(series[is_last].tolist(), (minute[is_last] // HOUR * HOUR).tolist(), strict=True)
    for place in {*due, *stale}:
        _merge(tables, *place)


def close_hours(tables: Tables) -> Iterator[None]:
    """Merges and packs the hours that are over. It pauses often, and holds nothing open meanwhile."""
    after, end = (0, 0), int(time.time() - WAIT_SECONDS) // HOUR * HOUR
    statement = (
        f"SELECT DISTINCT series, minute / {HOUR} * {HOUR} FROM store_minutes"
        f" WHERE (series, minute) > (?, ?) AND minute < ? ORDER BY series, minute LIMIT {_AT_ONCE}"
    )
    while found := list(tables.select(statement, (after[0], after[1] - 1, end))):
        for series, hour in found:
            packs.pack(tables, series, hour, _merge(tables, series, hour))
        after = found[-1]
        yield


def _merge(tables: Tables, series: int, hour: int) -> packs.Minutes:
    minutes, place = packs.loose(tables, series, hour), (series, hour)
    earlier: dict[str, Summary] = {}
    statement = (
        "SELECT metrics, numbers FROM store_dropped CROSS JOIN store_hours USING (series, hour)"
        " CROSS JOIN store_layouts ON id = layout WHERE series = ? AND hour = ?"
    )
    for metrics, blob in tables.select(statement, place):
        earlier |= zip(msgspec.json.decode(metrics), np.frombuffer(blob, SUMMARY), strict=True)
    if earlier:
        renew = "UPDATE store_dropped SET written_at = max(written_at, ?) WHERE series = ? AND hour = ?"
        tables.change(renew, [(minutes.written_at, *place)])
    merged = summaries(minutes.metrics, marks(minutes.minute, minutes.partial), minutes.numbers, earlier)
    names = sorted(merged)
    row = (*place, tables.layout_id(names), b"".join(merged[name].tobytes() for name in names))
    tables.change("DELETE FROM store_hours WHERE series = ? AND hour = ?", [place])
    tables.change("INSERT INTO store_hours VALUES (?, ?, ?, ?)", [row])
    return minutes


def read(tables: Tables, stretches: list[Stretch], places: Mapping[int, int]) -> tuple[Columns, list[Stretch]]:
    """The hours whose samples all lie within the stretches, and the stretches that they leave out.

    `places` has the metric's position in each layout that holds it.
    """
    rows = list(tables.select(f"{_select(places)} ON {IN_STRETCH} ORDER BY key, hour", [as_json(stretches)]))
    absent = bytes(SUMMARY.itemsize)
    found = np.frombuffer(b"".join([row[2] or absent for row in rows]), SUMMARY)
    index, hour = (np.array([row[column] for row in rows], np.int64) for column in range(2))
    series, start, end = np.array(stretches, np.int64).reshape(-1, 3)[index].T
    is_cut = found["marks"] & ~PARTIAL & ~_within(hour, start, end) != 0
    # Format 1 has a row for each layout of an hour.
    whole = ~np.isin(index << 33 | hour, (index << 33 | hour)[is_cut])

    reached, gaps = [stretch[1] for stretch in stretches], []
    for number, at in zip(index[whole].tolist(), hour[whole].tolist(), strict=True):
        if reached[number] < at:
            gaps.append((stretches[number][0], reached[number], at))
        reached[number] = at + HOUR
    gaps += [(id_, at, until) for (id_, _, until), at in zip(stretches, reached, strict=True) if at < until]
    return (series[whole], hour[whole], found["numbers"][whole], found["marks"][whole]), gaps


def outer_minutes(
    tables: Tables, stretches: list[Stretch], places: Mapping[int, int], *, packed: bool
) -> Iterator[int]:
    """Among them are the first and the last sampled minute of the stretches' hours, or of those that are packed."""
    hours = _sampled_hours(places, packed)
    # A stretch can begin after the samples of its first hour, so the next is looked at too.
    statement = " UNION ALL ".join(
        f"{_select(places)} ON series = json_extract(value, '$[0]') AND hour IN ({hours} ORDER BY hour {way} LIMIT 2)"
        for way in ("ASC", "DESC")
    )
    for index, hour, blob in tables.select(statement, [as_json(stretches)]):
        if marked := int.from_bytes((blob or b"")[-8:], "little") & int(_within(hour, *stretches[index][1:])):
            yield from edges(hour, marked)


def outer_hours(tables: Tables, stretches: list[Stretch], places: Mapping[int, int], *, packed: bool) -> Iterator[int]:
    """As `outer_minutes`, but rounded outward to whole hours, which is several times as quick."""
    hours = f"{_sampled_hours(places, packed)} ORDER BY hour"
    statement = f"SELECT min(({hours} LIMIT 1)), max(({hours} DESC LIMIT 1)) FROM json_each(?)"
    for first, last in tables.select(statement, [as_json(stretches)]):
        if first is not None:
            yield max(first, min(start for _, start, _ in stretches))
            yield last + HOUR - 1


def _sampled_hours(places: Mapping[int, int], packed: bool) -> str:
    sampled = f"substr(numbers, {_offset(places)}, 8) != zeroblob(8)"
    is_packed = "EXISTS (SELECT 1 FROM store_packs WHERE series = own.series AND hour = own.hour)"
    return f"SELECT hour FROM store_hours AS own WHERE {IN_STRETCH} AND {sampled} AND {is_packed if packed else 1}"


def with_samples(tables: Tables, stretches: list[Stretch]) -> Iterator[int]:
    """The series of the stretches in which an hour has a sample of any metric."""
    first_two = f"SELECT hour FROM store_hours WHERE {IN_STRETCH} ORDER BY hour LIMIT 2"
    statement = (
        "SELECT key, hour, numbers FROM json_each(?) CROSS JOIN store_hours"
        f" ON series = json_extract(value, '$[0]') AND hour IN ({first_two})"
    )
    for index, hour, blob in tables.select(statement, [as_json(stretches)]):
        if (np.frombuffer(blob, SUMMARY)["marks"] & _within(hour, *stretches[index][1:])).any():
            yield stretches[index][0]


def _within(hour: Any, start: Any, end: Any) -> Any:
    """The marks of the hour's minutes from `start` up to `end`. These are numbers, or arrays of them."""
    low, high = (np.minimum(np.maximum(-((hour - edge) // MINUTE), 0), packs.SLOTS) for edge in (start, end))
    return (1 << high) - (1 << low)


def _select(places: Mapping[int, int]) -> str:
    own = f"substr(numbers, {_offset(places)}, {SUMMARY.itemsize})"
    return f"SELECT key, hour, {own} FROM json_each(?1) CROSS JOIN store_hours"


def _offset(places: Mapping[int, int]) -> str:
    """The byte at which the metric starts in a row, counted from 1, or NULL."""
    cases = " ".join(f"WHEN {layout:d} THEN {1 + place * SUMMARY.itemsize}" for layout, place in places.items())
    return f"CASE layout {cases} END" if cases else "NULL"
