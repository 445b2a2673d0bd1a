"""The arithmetic of the tier of hours, which both stores share.

A store merges each series' minutes by the hour. While it has all of an hour's minutes, the hour is made anew from them.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchscope.schemas import catalogue
from batchscope.schemas.arrays import Floats, Integers
from batchscope.schemas.statistics import HOUR, MINUTE

# Per metric a minute has count, min, max, sum and total (NaN for a delta).
NUMBER = np.dtype("<f8")
NUMBERS = ("count", "min", "max", "sum", "total")
MERGES = (np.add, np.minimum, np.maximum, np.add, np.add)
_NO_SAMPLE = (0, np.inf, -np.inf, 0, 0)
# Per metric an hour has those numbers merged, and a bit for each minute with a sample. The bits let several series be
# merged exactly, as `total` is a mean over the minutes that any of them has. The next bit says `partial`.
SUMMARY = np.dtype([("numbers", NUMBER, len(NUMBERS)), ("marks", "<i8")])
PARTIAL = 1 << (HOUR // MINUTE)

Summary = np.void


def marks(minute: Integers, partial: Integers) -> Integers:
    return (1 << (minute % HOUR // MINUTE)) | (partial * PARTIAL)


def edges(hour: int, marked: int) -> tuple[int, int]:
    """The first and the last of the marked minutes."""
    marked &= ~PARTIAL
    return hour + ((marked & -marked).bit_length() - 1) * MINUTE, hour + (marked.bit_length() - 1) * MINUTE


def summaries(
    metrics: Sequence[str], marked: Integers, numbers: Floats, earlier: Mapping[str, Summary]
) -> dict[str, Summary]:
    """Of one series' hour. `numbers` is by minute and metric. `earlier` is the hour, if it has lost minutes.

    A minute that was dropped cannot be taken out again. So late ones replace such an hour only if they hold all of it,
    and otherwise add the minutes that it lacks.
    """
    found = dict(earlier)
    for place, (name, new) in enumerate(zip(metrics, _merged(marked, numbers), strict=True)):
        old = earlier.get(name)
        if old is None or (
            not old["marks"] & ~new["marks"] & ~PARTIAL and may_include(name, new["numbers"], old["numbers"])
        ):
            found[name] = new
        else:
            lacks = marked & old["marks"] & ~PARTIAL == 0
            both = np.vstack([numbers[lacks, place], old["numbers"]])
            [found[name]] = _merged(np.append(marked[lacks], old["marks"]), both[:, None])
    return {name: summary for name, summary in found.items() if summary["marks"]}


def may_include(metric: str, new: Sequence[Any], old: Sequence[Any]) -> bool:
    """Whether the samples behind `new` can include all those behind `old`. Both have NUMBERS.

    A late roll-up may have only its late members, and these can have more samples than all the others had.
    """
    (count, low, high, summed), (old_count, old_low, old_high, old_sum) = new[:4], old[:4]
    if not ((found := catalogue.find(metric)) and found[0].sampled):
        # A later poll takes the place of an earlier one in its minute.
        return bool(count >= old_count)
    has_grown = low < 0 or summed >= old_sum * (1 - 1e-9)
    return bool(count >= old_count and low <= old_low and high >= old_high and has_grown)


def _merged(marked: Integers, numbers: Floats) -> NDArray[Summary]:
    sampled = numbers[:, :, 0] > 0
    if not sampled.all():
        numbers = np.where(sampled[:, :, None], numbers, _NO_SAMPLE)
    summary = np.empty(numbers.shape[1], SUMMARY)
    for index, merge in enumerate(MERGES):
        summary["numbers"][:, index] = merge.reduce(numbers[:, :, index])
    summary["marks"] = np.bitwise_or.reduce(marked[:, None] * sampled)
    return summary
