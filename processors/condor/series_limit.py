"""Refuses an answer whose series would fill the worker's memory. Any user can put a new name into each job."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator

from batchscope.processors.condor.tally import Tally

# Of one section of a poll, over all daemons. Each kind becomes a handful of series.
MAX_KINDS = 500_000


class TooManySeries(Exception):
    """Its text names what has the most."""


def kinds_in(tallies: Iterable[Tally], room: int) -> int:
    """Holds only the keys' hashes, so that counting is safe where merging is not."""
    seen: set[int] = set()
    by_source: Counter[str] = Counter()
    for tally in tallies:
        for source, key, kinds in _keys(tally):
            if hash(key) not in seen:
                seen.add(hash(key))
                by_source[source] += kinds
        if by_source.total() > room:
            raise TooManySeries(by_source.most_common(1)[0][0])
    return by_source.total()


def _keys(tally: Tally) -> Iterator[tuple[str, Hashable, int]]:
    for job, _ in tally.jobs:
        yield f"the jobs of {job.user or 'unknown'}", job, len(job.sites) or 1
    for slot, _ in tally.slots:
        yield "slots", slot, 1
    for glidein, _ in tally.glideins:
        yield "glideins", glidein, 1
    for counter, _ in tally.counters:
        yield f"the counter {counter.name}", counter, 1
