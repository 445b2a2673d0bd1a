"""Minutes and hours together: which of the two answers for what time, and when minutes may go."""

import heapq
import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, groupby
from operator import attrgetter
from typing import NamedTuple

from batchscope.schemas import catalogue
from batchscope.schemas.catalogue.gpu import GPU
from batchscope.schemas.collections.tiers import TIERS
from batchscope.schemas.documents import Between, Document, Expiry, JobSpan, MergedMinute, MinuteSelection, Store
from batchscope.schemas.statistics import HOUR
from batchscope.stores.elasticsearch import hours, job_spans, merging, minutes, retention, search
from batchscope.stores.elasticsearch.hours import Hours
from batchscope.stores.elasticsearch.indices import Json
from batchscope.stores.elasticsearch.job_spans import TIME, Tier
from batchscope.stores.hours import may_include

log = logging.getLogger(__name__)

_END_OF_TIME = 2**40


class Progress(NamedTuple):
    # The hours have every minute that was written before this time, except those of its own hour and later ones.
    merged_until: int = 0
    minutes_since: int = 0


class Tiers:
    def __init__(self, store: Store, of_minutes: Tier, of_hours: Hours, settle_seconds: float) -> None:
        self._store, self._minutes, self._hours, self._settle = store, of_minutes, of_hours, settle_seconds

    def progress(self) -> Progress:
        return Progress(**{each.id: each.body["time"] for each in self._store.get(TIERS, Progress._fields)})

    def merge(self) -> Iterator[None]:
        latest = int(time.time() - self._settle)
        while stop := self._hours.next_stop(reached := self.progress().merged_until, latest):
            yield from self._hours.merge(reached, stop, self._store.minutes_since)
            self._note_merged(stop)
            yield

    def expire(self, expiry: Expiry) -> bool:
        done = True
        if expiry.minutes_before is not None:
            outlive = expiry.hours_before != expiry.minutes_before
            spared = [{"term": {"family": expiry.kept_family}}]
            spared += [hours.unmerged(self.progress().merged_until)] if outlive else []
            may_go = self._hand_over if outlive else lambda *_: True
            done = retention.expire_rows(self._minutes, expiry.minutes_before, spared, may_go)
        if expiry.hours_before is not None:
            done &= retention.expire_rows(self._hours.tier, expiry.hours_before, [], lambda *_: True)
        return done

    def _hand_over(self, index: str, old: Json) -> bool:
        """From now on the hours answer for these minutes, if they can."""
        if not self._hours.cover(index, old):
            log.warning("%s keeps its old minutes, since some of their hours are missing. Making them again.", index)
            self._note_merged(0)
            return False
        last = search.aggregate(self._minutes.client, index, old, {"last": {"max": {"field": TIME}}})["last"]["value"]
        since = int(last or 0) // 1000 // HOUR * HOUR + HOUR
        self._store.put(TIERS, [Document("minutes_since", since, {"time": since})])
        return True

    def _note_merged(self, until: int) -> None:
        self._store.put(TIERS, [Document("merged_until", int(time.time() * 1000), {"time": until})])

    def merged(self, selection: MinuteSelection) -> Iterator[MergedMinute]:
        if not _takes_hours(selection) or (progress := self.progress()) == Progress():
            return merging.merged(self._minutes, selection)
        start, end = selection.time.start or 0, _END_OF_TIME if selection.time.end is None else selection.time.end
        old_end = min(max(progress.minutes_since, start), end)
        first, last = -(-old_end // HOUR) * HOUR, min(progress.merged_until, end) // HOUR * HOUR
        if any(job.time != Between() for job in selection.jobs or ()):
            last = 0
        elif first < last:
            members = _as_stored(selection)._replace(time=Between(first, last))
            if late := merging.span(self._minutes, members, hours.unmerged(progress.merged_until)):
                last = late[0] // HOUR * HOUR
        first, last = (first, last) if first < last else (end, end)
        stretches = (
            (self._either, start, old_end),
            (self._of_minutes, old_end, first),
            (self._of_hours, first, last),
            (self._of_minutes, last, end),
        )
        parts = (read(selection._replace(time=Between(a, b))) for read, a, b in stretches if a < b)
        return merging.into_periods(chain.from_iterable(parts), selection.period)

    def _of_minutes(self, selection: MinuteSelection) -> Iterator[MergedMinute]:
        return merging.merged(self._minutes, selection)

    def _of_hours(self, selection: MinuteSelection) -> Iterator[MergedMinute]:
        return merging.merged(self._hours.tier, _as_stored(selection))

    def _either(self, selection: MinuteSelection) -> Iterator[MergedMinute]:
        """Where minutes were dropped, others may have been loaded since. They hold if they can be the whole hour."""
        place = attrgetter("minute", "keys")
        both = heapq.merge(self._of_minutes(selection), self._of_hours(selection), key=place)
        for _, (first, *hour) in groupby(both, place):
            yield hour[0] if hour and not may_include(selection.metric, first.statistic, hour[0].statistic) else first

    def span(self, selection: MinuteSelection) -> tuple[int, int] | None:
        of_hours = merging.span(self._hours.tier, _as_stored(selection)) if _takes_hours(selection) else None
        return merging.widest([merging.span(self._minutes, selection), of_hours])

    def dimension_values(
        self,
        family: str,
        dimension: str,
        where: Mapping[str, Sequence[str]],
        starting: str,
        jobs: Sequence[JobSpan] | None,
    ) -> list[str]:
        rows = search.all_of([*minutes.matching(family, where), {"prefix": {dimension: starting}}])
        tiers = [self._minutes, self._hours.tier] if self.progress().minutes_since else [self._minutes]
        values = {
            bucket["key"][dimension]
            for tier in tiers
            for query in job_spans.queries(tier, rows, jobs)
            for bucket in search.buckets(tier.client, tier.pattern, query, search.values_of([dimension]), {})
        }
        return sorted(values)


def _takes_hours(selection: MinuteSelection) -> bool:
    return selection.period % HOUR == 0 and not selection.metric.startswith(f"{GPU.name}.")


def _as_stored(selection: MinuteSelection) -> MinuteSelection:
    found = catalogue.find(selection.metric)
    return (
        selection._replace(level=found[0].dimensions)
        if found and tuple(selection.level) == hours.OF_A_JOB
        else selection
    )
