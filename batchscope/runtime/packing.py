"""Tables of eight-byte numbers, compressed without loss."""

from collections.abc import Sequence

import numpy as np
from cramjam import zstd
from numpy.typing import NDArray

from batchscope.schemas.arrays import Floats

WORD = np.dtype("<u8")
ALL = slice(None)
Words = NDArray[np.uint64]


def pack(words: Words) -> bytes:
    """By row and column. Like bytes are put side by side: the first of each number of a column, then the second."""
    by_byte = np.ascontiguousarray(words).view(np.uint8).reshape(*words.shape, WORD.itemsize).T
    return bytes(zstd.compress(by_byte.tobytes(), 3))


def unpack(tables: Sequence[bytes], columns: int, rows: slice = ALL) -> Words:
    """By table, row and column. The tables have the same number of rows."""
    # Zstandard reads frames that follow one another as one stream, which saves setting up a decoder for each.
    joined = bytes(zstd.decompress(b"".join(tables)))
    by_byte = np.frombuffer(joined, np.uint8).reshape(len(tables), WORD.itemsize, columns, -1)[..., rows]
    return np.ascontiguousarray(by_byte.transpose(0, 3, 2, 1)).view(WORD)[..., 0]


def toggle_mean(total: Words, summed: Floats, count: Floats) -> None:
    """A lone member's total is its mean, and so becomes zeros. A second call gives it back."""
    with np.errstate(all="ignore"):
        mean = summed / count
    total ^= np.where(np.isfinite(mean), mean, 0.0).view(WORD)
