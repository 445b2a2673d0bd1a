"""A series' minutes merged by the hour, so that a long period reads a sixtieth of the rows.

An hour's rows, one per layout, stand for all of its stored minutes. An hour without rows is read from its minutes,
so any hour may be dropped: a trigger does that when one of its minutes is deleted.
"""

from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from batchscope.schemas.arrays import Floats, Integers
from batchscope.schemas.statistics import MINUTE
from batchscope.stores.sqlite.tables import Tables, as_json

HOUR = 3600
# Per metric a minute's blob has count, min, max, sum and total (NaN for a delta).
NUMBER = np.dtype("<f8")
NUMBERS_PER_METRIC = 5
MERGES = (np.add, np.minimum, np.maximum, np.add, np.add)
_NO_SAMPLE = (0, np.inf, -np.inf, 0, 0)
# Per metric an hour's blob has those numbers merged, and a bit for each minute with a sample. The bits let several
# series be merged exactly, as `total` is a mean over the minutes that any of them has. The next bit says `partial`.
SUMMARY = np.dtype([("numbers", NUMBER, NUMBERS_PER_METRIC), ("marks", "<i8")])
PARTIAL = 1 << (HOUR // MINUTE)

Summaries = NDArray[np.void]
# A series, and the start and the end of some of its time.
Stretch = tuple[int, int, int]


def marks(minute: Integers, partial: Integers) -> Integers:
    return (1 << (minute % HOUR // MINUTE)) | (partial * PARTIAL)


def refresh(tables: Tables, series: Integers, minute: Integers) -> None:
    """Follow a write of these minutes. An hour is first merged at its last minute, not sixty times as it fills."""
    hour = minute // HOUR * HOUR
    touched = set(zip(series.tolist(), hour.tolist(), strict=True))
    is_last = minute - hour == HOUR - MINUTE
    due = set(zip(series[is_last].tolist(), hour[is_last].tolist(), strict=True))
    merged_before = (
        "SELECT series, hour FROM json_each(?) CROSS JOIN store_hours"
        " ON series = json_extract(value, '$[0]') AND hour = json_extract(value, '$[1]')"
    )
    stale = set(tables.select(merged_before, [as_json(list(touched))]))
    tables.change("DELETE FROM store_hours WHERE series = ? AND hour = ?", stale)
    tables.change("INSERT INTO store_hours VALUES (?, ?, ?, ?)", _summarised(tables, sorted(due | stale)))


def _summarised(tables: Tables, hours: list[tuple[int, int]]) -> Iterator[tuple[int, int, int, bytes]]:
    statement = (
        "SELECT layout, group_concat(minute * 2 + partial), CAST(group_concat(numbers, '') AS BLOB)"
        " FROM store_minutes WHERE series = ? AND minute >= ? AND minute < ? GROUP BY layout"
    )
    for series, hour in hours:
        for layout, stamps, blob in tables.select(statement, (series, hour, hour + HOUR)):
            stamp = np.fromstring(stamps, np.int64, sep=",")
            numbers = np.frombuffer(blob, NUMBER).reshape(len(stamp), -1, NUMBERS_PER_METRIC)
            yield series, hour, layout, _summary(marks(stamp >> 1, stamp & 1), numbers).tobytes()


def _summary(marked: Integers, numbers: Floats) -> Summaries:
    """`numbers` is by minute and metric."""
    sampled = numbers[:, :, 0] > 0
    if not sampled.all():
        numbers = np.where(sampled[:, :, None], numbers, _NO_SAMPLE)
    summary = np.empty(numbers.shape[1], SUMMARY)
    for index, merge in enumerate(MERGES):
        summary["numbers"][:, index] = merge.reduce(numbers[:, :, index])
    summary["marks"] = np.bitwise_or.reduce(marked[:, None] * sampled)
    return summary


def read(
    tables: Tables, stretches: list[Stretch], places: Mapping[int, int]
) -> tuple[tuple[Integers, Integers, Floats, Integers], list[Stretch]]:
    """Series, hour, numbers and marks of the merged hours within the stretches, and the stretches that they leave out.

    `places` has the metric's position in each layout that holds it.
    """
    offsets = {str(layout): 1 + place * SUMMARY.itemsize for layout, place in places.items()}
    rows = tables.select(
        f"""SELECT key, hour, substr(numbers, json_extract(?, '$."' || layout || '"'), {SUMMARY.itemsize})"""
        " FROM json_each(?) CROSS JOIN store_hours ON series = json_extract(value, '$[0]')"
        f" AND hour >= json_extract(value, '$[1]') AND hour < json_extract(value, '$[2]') - {HOUR - MINUTE}"
        " ORDER BY key, hour",
        (as_json(offsets), as_json(stretches)),
    )
    reached = [start for _, start, _ in stretches]
    gaps, ids, hours, blobs = [], [], [], []
    for index, hour, blob in rows:
        id_ = stretches[index][0]
        if reached[index] < hour:
            gaps.append((id_, reached[index], hour))
        reached[index] = hour + HOUR
        if blob is not None:
            ids.append(id_)
            hours.append(hour)
            blobs.append(blob)
    gaps += [(id_, time, end) for (id_, _, end), time in zip(stretches, reached, strict=True) if time < end]
    summaries = np.frombuffer(b"".join(blobs), SUMMARY)
    return (np.array(ids, np.int64), np.array(hours, np.int64), summaries["numbers"], summaries["marks"]), gaps
