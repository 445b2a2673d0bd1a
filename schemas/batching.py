"""The one place that cuts a run of items into messages."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")

# Leaves room for a record's own fields and its framing below the broker's default limit of 1 MB.
MESSAGE_BYTES = 700_000


def batched(items: Iterable[Item], weigh: Callable[[Item], int], *, most: int | None = None) -> Iterator[list[Item]]:
    """Lists that each fit a message, by the bytes that `weigh` gives. An item that is too heavy goes alone."""
    batch: list[Item] = []
    size = 0
    for item in items:
        weight = weigh(item)
        if batch and (size + weight > MESSAGE_BYTES or len(batch) == most):
            yield batch
            batch, size = [], 0
        batch.append(item)
        size += weight
    if batch:
        yield batch
