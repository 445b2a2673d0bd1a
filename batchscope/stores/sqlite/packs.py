"""The minutes of an hour that is over, packed into one row for each series. That takes a tenth of the space.

A series' hour is either packed or in loose rows, and never both: a write to a packed one unpacks it first.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

import msgspec
import numpy as np

from batchscope.runtime import packing
from batchscope.runtime.packing import WORD
from batchscope.schemas.arrays import Floats, Integers
from batchscope.schemas.statistics import HOUR, MINUTE
from batchscope.stores.hours import NUMBER, NUMBERS, marks
from batchscope.stores.sqlite.tables import IN_STRETCH, Columns, Stretch, Tables, as_json

SLOTS = HOUR // MINUTE
_PAGE_PACKS = 500
# The revisions, and then each metric's numbers. Each has a slot for every minute, and is compressed by itself.
_PARTS = msgspec.msgpack.Decoder(list[bytes])
# In place of a delta's total. No gauge's differs from its mean in every bit.
_DELTA = np.uint64(2**64 - 1)
_OF_HOUR = "series = ? AND minute >= ? AND minute < ?"


class Minutes(NamedTuple):
    """Of one series' hour."""

    metrics: list[str]
    minute: Integers
    revision: Integers
    partial: Integers
    # By minute and metric.
    numbers: Floats
    written_at: int


def loose(tables: Tables, series: int, hour: int) -> Minutes:
    """With all the metrics that any of the rows has."""
    statement = (
        "SELECT metrics, max(written_at), group_concat(minute || ',' || revision || ',' || partial),"
        " CAST(group_concat(numbers, '') AS BLOB) FROM store_minutes CROSS JOIN store_layouts ON id = layout"
        f" WHERE {_OF_HOUR} GROUP BY layout"
    )
    groups = list(tables.select(statement, (series, hour, hour + HOUR)))
    layouts = [msgspec.json.decode(group[0]) for group in groups]
    place = {name: index for index, name in enumerate(sorted(set().union(*layouts)))}
    heads = np.fromstring(",".join(group[2] for group in groups), np.int64, sep=",").reshape(-1, 3)
    numbers, first = np.zeros((len(heads), len(place), len(NUMBERS)), NUMBER), 0
    for layout, group in zip(layouts, groups, strict=True):
        own = np.frombuffer(group[3], NUMBER).reshape(-1, len(layout), len(NUMBERS))
        numbers[first : (first := first + len(own)), [place[name] for name in layout]] = own
    return Minutes(list(place), heads[:, 0], heads[:, 1], heads[:, 2], numbers, max(group[1] for group in groups))


def pack(tables: Tables, series: int, hour: int, minutes: Minutes) -> None:
    slot = (minutes.minute - hour) // MINUTE
    numbers, revisions = np.zeros((SLOTS, *minutes.numbers.shape[1:]), NUMBER), np.zeros((SLOTS, 1), WORD)
    # Zero stands for a minute that has no row.
    numbers[slot], revisions[slot, 0] = minutes.numbers, minutes.revision + 1
    words, is_delta = numbers.view(WORD), np.isnan(numbers[..., 4])
    packing.toggle_mean(words[..., 4], numbers[..., 3], numbers[..., 0])
    words[is_delta, 4] = _DELTA
    parts = [packing.pack(table) for table in (revisions, *words.swapaxes(0, 1))]
    head = series, hour, minutes.written_at, tables.layout_id(minutes.metrics), int((minutes.partial << slot).sum())
    tables.change("INSERT INTO store_packs VALUES (?, ?, ?, ?, ?, ?)", [(*head, msgspec.msgpack.encode(parts))])
    tables.change(f"DELETE FROM store_minutes WHERE {_OF_HOUR}", [(series, hour, hour + HOUR)])


def unpack(tables: Tables, hours: Iterable[tuple[int, int]]) -> None:
    """Those of these series' hours that are packed."""
    for series, hour in hours:
        statement = "SELECT written_at, layout, partials, parts FROM store_packs WHERE series = ? AND hour = ?"
        for written_at, layout, partials, packed in list(tables.select(statement, (series, hour))):
            revisions, *parts = _PARTS.decode(packed)
            numbers = _numbers(parts)
            rows = (
                (series, hour + n * MINUTE, after - 1, partials >> n & 1, written_at, layout, numbers[:, n].tobytes())
                for n, after in enumerate(packing.unpack([revisions], 1).ravel().tolist())
                if after
            )
            tables.change("INSERT INTO store_minutes VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
            tables.change("DELETE FROM store_packs WHERE series = ? AND hour = ?", [(series, hour)])


def read(tables: Tables, stretches: list[Stretch], places: Mapping[int, int]) -> Iterator[Columns]:
    """The minutes that have a sample. `places` has the metric's position in each layout that holds it."""
    statement = f"SELECT key, hour, layout, partials, parts FROM json_each(?) CROSS JOIN store_packs ON {IN_STRETCH}"
    rows = (row for row in tables.select(statement, [as_json(stretches)]) if row[2] in places)
    while page := list(islice(rows, _PAGE_PACKS)):
        heads = np.array([(*stretches[index], hour, partials) for index, hour, _, partials, _ in page])
        series, start, end, hour, partials = heads.T[:, :, None]
        needed = slice(max((start - hour).min() // MINUTE, 0), -((hour - end).min() // MINUTE))
        numbers = _numbers([_PARTS.decode(packed)[1 + places[layout]] for _, _, layout, _, packed in page], needed)
        slots = np.arange(SLOTS)[needed]
        minute = hour + slots * MINUTE
        wanted = (numbers[:, :, 0] > 0) & (start <= minute) & (minute < end)
        marked = marks(minute, partials >> slots & 1)
        yield np.broadcast_to(series, minute.shape)[wanted], minute[wanted], numbers[wanted], marked[wanted]


def _numbers(parts: list[bytes], slots: slice = packing.ALL) -> Floats:
    words = packing.unpack(parts, len(NUMBERS), slots)
    numbers = words.view(NUMBER)
    is_delta = words[..., 4] == _DELTA
    packing.toggle_mean(words[..., 4], numbers[..., 3], numbers[..., 0])
    numbers[is_delta, 4] = np.nan
    return numbers
