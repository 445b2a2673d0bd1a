"""The one place that sizes messages, and cuts items or rows to fit them."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")

# Leaves room for a record's own fields and its framing below the broker's default limit of 1 MB.
MESSAGE_BYTES = 700_000
# These two must never change, nor must the weights that are set against them. Stored data is identified by where its
# chunks were cut, so input that an earlier release imported would be new when it is imported again.
# A chunk's index is in the id of its document, and in the `part` of its statistics.
WORKLOAD_CHUNK_BYTES = 680_000
# The id of a poll from files is a hash of its chunks.
POLL_CHUNK_BYTES = 600_000


def batched(
    items: Iterable[Item], weigh: Callable[[Item], int], *, most: int | None = None, room: int = MESSAGE_BYTES
) -> Iterator[list[Item]]:
    """Lists that each fit a message, by the bytes that `weigh` gives. An item that is too heavy goes alone."""
    batch: list[Item] = []
    size = 0
    for item in items:
        weight = weigh(item)
        if batch and (size + weight > room or len(batch) == most):
            yield batch
            batch, size = [], 0
        batch.append(item)
        size += weight
    if batch:
        yield batch


def slices(rows: int, row_bytes: int) -> list[slice]:
    """As `batched`, for rows of one weight."""
    step = max(1, MESSAGE_BYTES // row_bytes)
    return [slice(start, min(start + step, rows)) for start in range(0, rows, step)]


def fitted(rows: slice, make: Callable[[slice], Item], weigh: Callable[[Item], int]) -> Iterator[Item]:
    """For rows that share names, and so can only be weighed together. What `make` gives is cut until it fits."""
    made, count = make(rows), rows.stop - rows.start
    if (weight := weigh(made)) <= MESSAGE_BYTES or count <= 1:
        yield made
        return
    parts = min(count, weight // MESSAGE_BYTES + 1)
    for part in range(parts):
        start, stop = (rows.start + count * edge // parts for edge in (part, part + 1))
        yield from fitted(slice(start, stop), make, weigh)
