"""Reads the rows of one tier, minutes or hours, merged by period and keys."""

import heapq
import math
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator
from functools import reduce
from itertools import groupby, islice, pairwise
from operator import attrgetter, or_

from batchscope.schemas import catalogue
from batchscope.schemas.documents import Between, MergedMinute, MinuteSelection, level_name
from batchscope.schemas.statistics import HOUR, MINUTE, Statistic
from batchscope.stores.elasticsearch import job_spans, search
from batchscope.stores.elasticsearch.indices import Json
from batchscope.stores.elasticsearch.job_spans import TIME, Tier
from batchscope.stores.elasticsearch.minutes import field_of, matching

_MERGES = {"count": "sum", "min": "min", "max": "max", "sum": "sum", "total": "sum"}
_PLACE = attrgetter("minute", "keys")


def span(tier: Tier, selection: MinuteSelection, also: Json | None = None) -> tuple[int, int] | None:
    narrowed = (search.all_of([rows, also]) if also else rows for rows in _queries(tier, selection))
    return widest(_span(tier, rows) for rows in narrowed)


def widest(spans: Iterable[tuple[int, int] | None]) -> tuple[int, int] | None:
    edges = [edge for each in spans for edge in each or ()]
    return (min(edges), max(edges)) if edges else None


def merged(tier: Tier, selection: MinuteSelection) -> Iterator[MergedMinute]:
    queries = _queries(tier, selection)
    if len(queries) == 1:
        yield from _Rows(tier, queries[0], selection).merged()
        return
    parts = [_Rows(tier, rows, selection).one_by_one() for rows in queries]
    united = (_united(list(same)) for _, same in groupby(heapq.merge(*parts, key=_first_place), _first_place))
    yield from into_periods(united, selection.period)


def into_periods(rows: Iterable[MergedMinute], period: int) -> Iterator[MergedMinute]:
    """Rows of the same keys must not share a minute."""
    for start, of_period in groupby(rows, key=lambda each: each.minute // period * period):
        for _, grouped in groupby(sorted(of_period, key=attrgetter("keys")), key=attrgetter("keys")):
            members = list(grouped)
            yield _together(start, members, sum(each.minutes for each in members))


def _span(tier: Tier, rows: Json) -> tuple[int, int] | None:
    reply = search.aggregate(tier.client, tier.pattern, rows, tier.edges())
    if not reply or reply["min"]["value"] is None:
        return None
    return int(reply["min"]["value"]) // 1000, int(reply["max"]["value"]) // 1000


def _queries(tier: Tier, selection: MinuteSelection) -> list[Json]:
    if (found := catalogue.find(selection.metric)) is None:
        return []
    family = found[0]
    sampled = {"exists": {"field": f"{field_of(family, selection.metric)}.count"}}
    rows = [
        *matching(family.name, selection.where),
        {"term": {"level": level_name(selection.level)}},
        {"term": {"metric": selection.metric}} if family.open_description else sampled,
        *tier.within(selection.time),
    ]
    return job_spans.queries(tier, search.all_of(rows), selection.jobs)


# A row of one minute or hour, with a bit for each of its minutes.
_Marked = tuple[MergedMinute, int]


class _Rows:
    """Those that one query selects."""

    def __init__(self, tier: Tier, query: Json, selection: MinuteSelection) -> None:
        found = catalogue.find(selection.metric)
        assert found
        self._tier, self._query, self._selection = tier, query, selection
        self._field, self._is_gauge = field_of(found[0], selection.metric), found[1].kind == "gauge"
        # What a document covers.
        self._length = MINUTE if tier.first == tier.last else HOUR
        start, end = selection.time
        self._is_brief = start is not None and end is not None and end - start <= 2 * self._length
        # Whether the filters and `by` leave only one series for each key. If not, several may have to be merged.
        self._is_single = all(n in selection.by or len(selection.where.get(n, ())) == 1 for n in selection.level)

    def merged(self) -> Iterator[MergedMinute]:
        if (edges := self._edges()) is None:
            return
        first, last = edges
        if self._selection.period == self._length and (self._is_single or not self._is_brief):
            first = yield from self._lone(first, last)
        for window in self._selection.windows(first, last):
            yield from self._periods(window.time)

    def one_by_one(self) -> Iterator[_Marked]:
        """Each minute or hour. An hour comes once for each pattern of minutes that its members have."""
        edges = self._edges()
        for window in self._selection._replace(period=self._length).windows(*edges) if edges else ():
            yield from self._marked(self._during(window.time))

    def _edges(self) -> tuple[int, int] | None:
        start, end = self._selection.time
        # For so short a time, asking where the rows begin would take as long as reading them.
        edges = (int(start or 0), math.ceil(end or 0) - 1) if self._is_brief else _span(self._tier, self._query)
        return edges and (edges[0] // self._length * self._length, edges[1])

    def _during(self, time: Between) -> Json:
        return search.all_of([self._query, search.between(TIME, time, is_date=True)])

    def _lone(self, start: int, last: int) -> Generator[MergedMinute, None, int]:
        """For as long as each result is one document, which needs no aggregation. Returns where that ends."""
        types = {TIME: "date", **dict.fromkeys(self._selection.by, "keyword"), "partial": "boolean"}
        names = [*_MERGES, "minutes"] if self._length == HOUR else _MERGES
        types |= {f"{self._field}.{name}": "long" if name in ("count", "minutes") else "double" for name in names}
        width = 1 + len(self._selection.by)
        # One series has too few rows to be worth reading in parts.
        is_one = self._is_single and not self._selection.by
        for end in [last + 1] if is_one else (window.time.end for window in self._selection.windows(start, last)):
            while end is not None and start < end:
                rows = self._during(Between(start, end))
                page = search.first_values(self._tier.client, self._tier.pattern, rows, types)
                # A full page may hold only some of its last minute.
                reached = page[-1][0] // 1000 if len(page) == search.PAGE_VALUES else int(end)
                if reached == start or any(one[:width] == other[:width] for one, other in pairwise(page)):
                    return start
                for row in page:
                    if (time := row[0] // 1000) < reached:
                        partial, count, lowest, highest, summed, total, *own = row[width:]
                        minutes = own[0] if own else 1
                        mean = total / minutes if self._is_gauge else None
                        statistic = Statistic(count, lowest, highest, summed, mean)
                        yield MergedMinute(time, tuple(row[1:width]), statistic, bool(partial), minutes)
                start = reached
        return start

    def _periods(self, time: Between) -> Iterator[MergedMinute]:
        """A period's `total` needs the number of its minutes that have data, which the server can only estimate.

        Where a key has one member, its documents say. Otherwise the minutes or the hours are fetched one by one.
        """
        period, level, by = self._selection.period, self._selection.level, self._selection.by
        if period == self._length:
            yield from self._each(time)
            return
        must_count = self._is_gauge and self._selection.counts_minutes
        others = [name for name in (*level, "part") if name not in by and must_count]
        variety = {f"of_{n}": {"cardinality": {"field": n, "missing": "", "precision_threshold": 10}} for n in others}
        minutes = {"minutes": {"sum": {"field": f"{self._field}.minutes"}}} if self._length == HOUR else {}
        buckets = self._buckets(self._during(time), period, variety | minutes)
        for start, grouped in groupby(buckets, key=lambda bucket: bucket["key"][TIME] // 1000):
            of_period = list(grouped)
            if any(bucket[name]["value"] > 1 for bucket in of_period for name in variety):
                yield from into_periods(self._each(Between(max(start, time.start or 0), time.end)), period)
                return
            yield from (self._row(b, int(b["minutes"]["value"]) if minutes else b["doc_count"]) for b in of_period)

    def _each(self, time: Between) -> Iterator[MergedMinute]:
        """Each minute or hour, once."""
        if self._length == MINUTE:
            return (row for row, _ in self._marked(self._during(time)))
        return self._hours(time)

    def _hours(self, time: Between) -> Iterator[MergedMinute]:
        most = {"minutes": {"max": {"field": f"{self._field}.minutes"}}}
        buckets = self._buckets(self._during(time), HOUR, most)
        while page := list(islice(buckets, search.PAGE_BUCKETS)):
            # Mostly one member has every minute. Where none has, their minutes must be compared.
            gauges = page if self._is_gauge else ()
            unsure = {b["key"][TIME] for b in gauges if b["doc_count"] > 1 and b["minutes"]["value"] < HOUR // MINUTE}
            marks: defaultdict[tuple[int, tuple[str, ...]], int] = defaultdict(int)
            hours = search.any_term(TIME, [str(at // 1000) for at in unsure])
            for row, marked in self._marked(search.all_of([self._query, hours])) if unsure else ():
                marks[_PLACE(row)] |= marked
            for bucket in page:
                place = bucket["key"][TIME] // 1000, tuple(bucket["key"][name] for name in self._selection.by)
                yield self._row(bucket, marks[place].bit_count() or int(bucket["minutes"]["value"]))

    def _marked(self, query: Json) -> Iterator[_Marked]:
        keys = {"marks": {"terms": {"field": f"{self._field}.marks"}}} if self._length == HOUR else {}
        for bucket in self._buckets(query, self._length, {}, keys):
            marked = bucket["key"].get("marks", 1)
            yield self._row(bucket, marked.bit_count()), marked

    def _buckets(self, query: Json, period: int, more: Json, more_keys: Json | None = None) -> Iterator[Json]:
        values: Json = {name: {merge: {"field": f"{self._field}.{name}"}} for name, merge in _MERGES.items()}
        values["partial"] = {"max": {"field": "partial"}}
        periods = {"date_histogram": {"field": TIME, "fixed_interval": f"{period}s"}}
        keys = {TIME: periods, **search.values_of(self._selection.by), **(more_keys or {})}
        return search.buckets(self._tier.client, self._tier.pattern, query, keys, values | more)

    def _row(self, bucket: Json, minutes: int) -> MergedMinute:
        count, lowest, highest, summed, totals = (bucket[name]["value"] for name in _MERGES)
        statistic = Statistic(int(count), lowest, highest, summed, totals / minutes if self._is_gauge else None)
        keys = tuple(bucket["key"][name] for name in self._selection.by)
        return MergedMinute(bucket["key"][TIME] // 1000, keys, statistic, bool(bucket["partial"]["value"]), minutes)


def _first_place(marked: _Marked) -> tuple[int, tuple[str, ...]]:
    return marked[0].minute, marked[0].keys


def _united(same: list[_Marked]) -> MergedMinute:
    marks = reduce(or_, (marked for _, marked in same))
    return _together(same[0][0].minute, [row for row, _ in same], marks.bit_count())


def _together(start: int, members: list[MergedMinute], minutes: int) -> MergedMinute:
    counts, lows, highs, sums, totals = zip(*(each.statistic for each in members), strict=True)
    total = None if totals[0] is None else sum(t * m.minutes for t, m in zip(totals, members, strict=True)) / minutes
    statistic = Statistic(sum(counts), min(lows), max(highs), sum(sums), total)
    return MergedMinute(start, members[0].keys, statistic, any(each.partial for each in members), minutes)
