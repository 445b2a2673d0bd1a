"""A workload's event as compact bytes, for the fold's state and the stores. Avro is slow to read column by column."""

from collections.abc import Container, Iterator, Mapping
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import Struct, structs
from numpy.typing import NDArray

from batchscope.schemas.workloads import WorkloadEvent

_NARROW_TYPES = ("<u1", "<u2", "<u4")


class _Block(Struct):
    """Counters of one type, one after the other."""

    dtype: str
    names: list[str]
    size: int
    zstd: bytes


class _Packed(Struct):
    # Without its counters.
    event: WorkloadEvent
    blocks: list[_Block]


def pack(event: WorkloadEvent) -> bytes:
    blocks = [*_whole_blocks(event.counters)]
    if fractional := event.fractional_counters:
        blocks.append(_block("<f8", list(fractional), np.array(list(fractional.values()))))
    bare = structs.replace(event, counters={}, fractional_counters={})
    return msgspec.msgpack.encode(_Packed(bare, blocks), enc_hook=lambda array: (array.dtype.str, array.tobytes()))


def unpack(data: bytes, wanted: Container[str] | None = None) -> WorkloadEvent:
    """With the wanted counters, or all."""
    packed = msgspec.msgpack.decode(data, type=_Packed, dec_hook=lambda _, pair: np.frombuffer(pair[1], pair[0]))
    event = packed.event
    for block in packed.blocks:
        rows = [row for row, name in enumerate(block.names) if wanted is None or name in wanted]
        names = [block.names[row] for row in rows]
        matrix = np.frombuffer(pa.decompress(block.zstd, block.size, "zstd"), block.dtype)
        chosen = matrix.reshape(len(block.names), -1)[rows]
        if chosen.dtype.kind == "f":
            event.fractional_counters.update(zip(names, chosen, strict=True))
        else:
            event.counters.update(zip(names, chosen.astype(np.int64, copy=False), strict=True))
    return event


def _whole_blocks(counters: Mapping[str, NDArray[np.int64]]) -> Iterator[_Block]:
    """Each counter in the narrowest type that holds it."""
    if not counters:
        return
    names, matrix = list(counters), np.array(list(counters.values()), dtype=np.int64)
    # Read as unsigned, a negative number is beyond every narrow type.
    limits = np.array([np.iinfo(dtype).max for dtype in _NARROW_TYPES], dtype=np.uint64)
    widths = np.searchsorted(limits, matrix.view(np.uint64).max(axis=1))
    for width, dtype in enumerate((*_NARROW_TYPES, "<i8")):
        if rows := np.flatnonzero(widths == width).tolist():
            yield _block(dtype, [names[row] for row in rows], matrix[rows])


def _block(dtype: str, names: list[str], matrix: NDArray[Any]) -> _Block:
    plain = matrix.astype(dtype, copy=False).tobytes()
    return _Block(dtype, names, len(plain), pa.compress(plain, "zstd", asbytes=True))
