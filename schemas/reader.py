"""Reads a batch of statistics as `writer` lays it out, with its columns straight into numpy.

That is five times as quick as fastavro, which makes a Python object of each number.
"""

import numpy as np

from batchscope.schemas.arrays import Floats, Integers
from batchscope.schemas.statistics import MetricColumns, StatBatch
from batchscope.schemas.writer import SHORT_COLUMN

_LONGEST_VARINT = 9


def statistics(message: bytes, start: int) -> StatBatch | None:
    """None for anything else, such as an array in several blocks. fastavro then reads it, or says what is wrong."""
    try:
        return _Cursor(message, start).batch()
    except (ValueError, IndexError, OverflowError):
        return None


class _Cursor:
    def __init__(self, message: bytes, at: int) -> None:
        self._message, self._at = message, at

    def batch(self) -> StatBatch:
        family, dimensions = self._string(), self._strings()
        entities = [self._strings() for _ in range(self._size())]
        self._end(len(entities))
        entity, minute, revision = self._longs(), self._longs(), self._longs()
        metrics = {
            self._string(): MetricColumns(self._longs(), *(self._doubles() for _ in range(4)))
            for _ in range(self._size())
        }
        self._end(len(metrics))
        part, rest = self._string(), self._message[self._at :]
        if rest not in (b"\0", b"\1"):
            raise ValueError("it does not end in a flag")
        return StatBatch(family, dimensions, entities, entity, minute, revision, metrics, part, rest == b"\1")

    def _long(self) -> int:
        value = 0
        for shift in range(0, 7 * _LONGEST_VARINT, 7):
            byte = self._message[self._at]
            self._at += 1
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return (value >> 1) ^ -(value & 1)
        raise ValueError("the number is too long")

    def _size(self) -> int:
        if not 0 <= (size := self._long()) < len(self._message):
            raise ValueError("not a plain size")
        return size

    def _end(self, size: int) -> None:
        if size and self._long():
            raise ValueError("another block follows")

    def _string(self) -> str:
        size = self._size()
        self._at += size
        return self._message[self._at - size : self._at].decode()

    def _strings(self) -> list[str]:
        texts = [self._string() for _ in range(self._size())]
        self._end(len(texts))
        return texts

    def _doubles(self) -> Floats:
        size = self._size()
        values = np.frombuffer(self._message, "<f8", size, self._at).copy()
        self._at += 8 * size
        self._end(size)
        return values

    def _longs(self) -> Integers:
        size = self._size()
        values = np.array([self._long() for _ in range(size)], np.int64) if size < SHORT_COLUMN else self._many(size)
        self._end(size)
        return values

    def _many(self, size: int) -> Integers:
        ahead = np.frombuffer(self._message[self._at : self._at + _LONGEST_VARINT * size], np.uint8)
        ends = np.flatnonzero(ahead < 0x80)[:size] + 1
        used = int(ends[size - 1])
        self._at += used
        values = ahead[:used].astype(np.int64)
        if used > size:
            lengths = np.diff(ends, prepend=0)
            if lengths.max() > _LONGEST_VARINT:
                raise ValueError("a number is too long")
            shifts = 7 * (np.arange(used) - np.repeat(ends - lengths, lengths))
            values = np.add.reduceat((values & 0x7F) << shifts, ends - lengths)
        return (values >> 1) ^ -(values & 1)
