"""An entity's strips of one hour, compressed to a tenth."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from operator import itemgetter

import msgspec
import numpy as np

from batchscope.processors.minutes.frame import CELL_PLANES, ROW_PLANES
from batchscope.runtime import packing
from batchscope.runtime.packing import WORD, Words
from batchscope.schemas.catalogue import FAMILIES

# Its start, its layout and its entries.
Strip = tuple[int, int, bytes]


class _Run(msgspec.Struct, array_like=True):
    """Strips of one layout."""

    layout: int
    metrics: int
    is_rollup: bool | None
    starts: list[int]
    lengths: list[int]
    words: bytes = b""

    @property
    def width(self) -> int:
        """An entry has its minute and its origin, and then each plane's metrics."""
        return 1 if self.is_rollup is None else 2 + self.metrics * len(ROW_PLANES if self.is_rollup else CELL_PLANES)


_RUNS = msgspec.msgpack.Decoder(list[_Run])


def pack(name: bytes, strips: Sequence[Strip], metrics_by_layout: Mapping[int, int]) -> bytes:
    family, level, *_ = msgspec.json.decode(name)
    # After a downgrade the state can hold a family that this release does not know.
    is_rollup = tuple(level.split(",")) in FAMILIES[family].rollups if family in FAMILIES else None
    runs = []
    for layout, same in groupby(strips, itemgetter(1)):
        starts, _, entries = zip(*same, strict=True)
        run = _Run(layout, metrics_by_layout[layout], is_rollup, list(starts), list(map(len, entries)))
        run.words = packing.pack(_toggled(np.frombuffer(b"".join(entries), WORD).reshape(-1, run.width).copy(), run))
        runs.append(run)
    return msgspec.msgpack.encode(runs)


def unpack(block: bytes) -> Iterator[Strip]:
    for run in _RUNS.decode(block):
        entries, first = _toggled(packing.unpack([run.words], run.width)[0], run).tobytes(), 0
        for start, length in zip(run.starts, run.lengths, strict=True):
            yield start, run.layout, entries[first : (first := first + length)]


def _toggled(words: Words, run: _Run) -> Words:
    if run.is_rollup:
        planes = dict(zip(ROW_PLANES, np.split(words[:, 2:], len(ROW_PLANES), axis=1), strict=True))
        packing.toggle_mean(planes["total"], planes["sum"].view("<f8"), planes["count"].astype(float))
    return words
