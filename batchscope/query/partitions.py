"""A Slurm job may wait for several partitions. Its rows are stored once, under a name such as "short,long"."""

import heapq
from collections import defaultdict
from collections.abc import Iterator

from batchscope.schemas.catalogue.queue import QUEUE
from batchscope.schemas.documents import MergedMinute, MinuteSelection, Store


def widened(store: Store, selection: MinuteSelection) -> MinuteSelection:
    """A filter on a partition also takes the lists that name it."""
    if selection.metric not in QUEUE.metrics or "partition" not in selection.where:
        return selection
    wanted = set(selection.where["partition"])
    stored = store.dimension_values(QUEUE.name, "partition", {})
    names = wanted | {name for name in stored if wanted.intersection(name.split(","))}
    return selection._replace(where={**selection.where, "partition": sorted(names)})


def minutes(store: Store, selection: MinuteSelection) -> Iterator[MergedMinute]:
    """As the store's, but by partition such a job counts in each of its own."""
    if selection.metric not in QUEUE.metrics or "partition" not in selection.by:
        return store.minutes(widened(store, selection))
    wanted, lists = selection.where.get("partition"), defaultdict[str, list[str]](list)
    for stored in store.dimension_values(QUEUE.name, "partition", {}):
        for name in [stored] if wanted and stored in wanted and "," in stored else set(stored.split(",")):
            if wanted is None or name in wanted:
                lists[name].append(stored)
    if all(stored == [name] for name, stored in lists.items()):
        return store.minutes(selection)
    parts = [_of_one(store, selection, name, stored) for name, stored in lists.items()]
    return heapq.merge(*parts, key=lambda merged: (merged.minute, merged.keys))


def _of_one(store: Store, selection: MinuteSelection, name: str, stored: list[str]) -> Iterator[MergedMinute]:
    at = selection.by.index("partition")
    others = selection.by[:at] + selection.by[at + 1 :]
    for merged in store.minutes(selection._replace(where={**selection.where, "partition": stored}, by=others)):
        yield merged._replace(keys=(*merged.keys[:at], name, *merged.keys[at:]))
