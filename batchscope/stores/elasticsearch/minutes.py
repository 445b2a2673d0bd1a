"""Rows of statistics as documents.

A row is one document, with fields such as `metrics.task.rss_bytes.max`. An open family could have any number of
such fields, so there each metric of a row is a document, with `metric` and `value.max`.
"""

import hashlib
import heapq
from collections.abc import Generator, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import groupby, pairwise
from operator import attrgetter

import msgspec

from batchscope.schemas import catalogue, statistics
from batchscope.schemas.documents import Between, MergedMinute, MinuteSelection, level_name
from batchscope.schemas.statistics import MINUTE, StatBatch, Statistic
from batchscope.stores.elasticsearch import bulk, job_spans, search
from batchscope.stores.elasticsearch.client import Client
from batchscope.stores.elasticsearch.indices import FIELD_MAPPINGS, WRITTEN_AT, Json
from batchscope.stores.elasticsearch.job_spans import TIME

DAY = 86400
_MERGES = {"count": "sum", "min": "min", "max": "max", "sum": "sum", "total": "sum"}


def properties() -> Json:
    # Numbers are aggregated and seldom searched, and indexing them would halve the rate of writes.
    numbers = {name: {"type": "double", "index": False} for name in ("min", "avg", "max", "sum", "total")}
    statistic = {"properties": {**numbers, "count": {"type": "long", "index": False}}}
    families = catalogue.FAMILIES.values()
    dimensions = sorted({name for family in families for name in family.dimensions})
    metrics = [name for family in families if not family.open_description for name in family.metrics]
    return {
        TIME: FIELD_MAPPINGS["date"],
        **{name: {"type": "keyword"} for name in ("family", "level", "part", "metric", *dimensions)},
        "partial": FIELD_MAPPINGS["boolean"],
        "metrics": {"properties": dict.fromkeys(metrics, statistic)},
        "value": statistic,
    }


@lru_cache(maxsize=1024)
def dated_index(stem: str, day: int) -> str:
    """The index for a day since 1970, named after its week's Monday. Daily ones would soon use up the shards."""
    date = datetime.fromtimestamp(day * DAY, UTC)
    return f"{stem}-{date - timedelta(days=date.weekday()):%Y.%m.%d}"


def actions(stem: str, batch: StatBatch, now: int) -> Iterator[bulk.Action]:
    is_open = catalogue.FAMILIES[batch.family].open_description is not None
    shared: Json = {"family": batch.family, "level": level_name(batch.dimensions), "partial": batch.partial}
    if batch.part:
        shared["part"] = batch.part
    for row in statistics.rows(batch):
        index = dated_index(stem, row.minute // DAY)
        head = {TIME: row.minute, **shared, **row.dimensions, WRITTEN_AT: now}
        numbers = {name: _numbers(statistic) for name, statistic in row.metrics.items()}
        if is_open:
            bodies = {name: {**head, "metric": name, "value": value} for name, value in numbers.items()}
        else:
            bodies = {batch.family: {**head, "metrics": numbers}}
        for name, body in bodies.items():
            identity = msgspec.json.encode([name, batch.part, sorted(row.dimensions.items())])
            id_ = f"{row.minute}-{hashlib.blake2b(identity, digest_size=16).hexdigest()}"
            yield bulk.write(index, id_, row.revision, msgspec.json.encode(body))


def matching(family: str, where: Mapping[str, Sequence[str]]) -> list[Json]:
    return [{"term": {"family": family}}, *(search.any_term(name, list(values)) for name, values in where.items())]


def span(client: Client, pattern: str, selection: MinuteSelection) -> tuple[int, int] | None:
    spans = [edges for rows in _queries(client, pattern, selection) if (edges := _span(client, pattern, rows))]
    return (min(first for first, _ in spans), max(last for _, last in spans)) if spans else None


def _span(client: Client, pattern: str, rows: Json) -> tuple[int, int] | None:
    reply = search.aggregate(client, pattern, rows, {edge: {edge: {"field": TIME}} for edge in ("min", "max")})
    if not reply or reply["min"]["value"] is None:
        return None
    return int(reply["min"]["value"]) // 1000, int(reply["max"]["value"]) // 1000


def _field(family: catalogue.Family, metric: str) -> str:
    return "value" if family.open_description else f"metrics.{metric}"


def _queries(client: Client, pattern: str, selection: MinuteSelection) -> list[Json]:
    if (found := catalogue.find(selection.metric)) is None:
        return []
    family = found[0]
    sampled = {"exists": {"field": f"{_field(family, selection.metric)}.count"}}
    rows = [
        *matching(family.name, selection.where),
        {"term": {"level": level_name(selection.level)}},
        {"term": {"metric": selection.metric}} if family.open_description else sampled,
    ]
    return job_spans.queries(client, pattern, _during(search.all_of(rows), selection.time), selection.jobs)


def _during(rows: Json, time: Between) -> Json:
    return search.all_of([rows, search.between(TIME, time, is_date=True)])


def merged(client: Client, pattern: str, selection: MinuteSelection) -> Iterator[MergedMinute]:
    queries = _queries(client, pattern, selection)
    if len(queries) == 1:
        yield from _merged(client, pattern, queries[0], selection)
        return
    parts = [_merged(client, pattern, rows, selection._replace(period=MINUTE)) for rows in queries]
    place = attrgetter("minute", "keys")
    minutes = (_together(*at, list(same), 1) for at, same in groupby(heapq.merge(*parts, key=place), place))
    yield from _into_periods(minutes, selection.period)


def _merged(client: Client, pattern: str, rows: Json, selection: MinuteSelection) -> Iterator[MergedMinute]:
    found = catalogue.find(selection.metric)
    if found is None or (edges := _span(client, pattern, rows)) is None:
        return
    first, last = edges
    if selection.period == MINUTE:
        first = yield from _lone_rows(client, pattern, rows, selection, edges, *found)
    for window in selection.windows(first, last):
        yield from _merged_window(client, pattern, rows, window, *found)


def _lone_rows(
    client: Client,
    pattern: str,
    rows: Json,
    selection: MinuteSelection,
    edges: tuple[int, int],
    family: catalogue.Family,
    metric: catalogue.Metric,
) -> Generator[MergedMinute, None, int]:
    """Minutes for as long as each result is one document, which needs no aggregation. Returns where that ends."""
    field = _field(family, metric.name)
    types = {TIME: "date", **dict.fromkeys(selection.by, "keyword"), "partial": "boolean"}
    types |= {f"{field}.{name}": "long" if name == "count" else "double" for name in _MERGES}
    width, is_gauge = 1 + len(selection.by), metric.kind == "gauge"
    start, last = edges
    for window in selection.windows(start, last):
        while (end := window.time.end) is not None and start < end:
            page = search.first_values(client, pattern, _during(rows, Between(start, end)), types)
            # A full page may hold only some of its last minute.
            reached = page[-1][0] // 1000 if len(page) == search.PAGE_VALUES else int(end)
            if reached == start or any(one[:width] == other[:width] for one, other in pairwise(page)):
                return start
            for time, *keys, partial, count, lowest, highest, summed, total in page:
                if time // 1000 < reached:
                    statistic = Statistic(count, lowest, highest, summed, total if is_gauge else None)
                    yield MergedMinute(time // 1000, tuple(keys), statistic, bool(partial))
            start = reached
    return start


def _merged_window(
    client: Client,
    pattern: str,
    rows: Json,
    selection: MinuteSelection,
    family: catalogue.Family,
    metric: catalogue.Metric,
) -> Iterator[MergedMinute]:
    """A period's `total` needs the number of its minutes that have data, which the server can only estimate.

    Where a key has one member that is the number of its documents. Otherwise the minutes are fetched one by one.
    """
    is_gauge, is_long = metric.kind == "gauge", selection.period > MINUTE
    field = _field(family, metric.name)
    values: Json = {name: {merge: {"field": f"{field}.{name}"}} for name, merge in _MERGES.items()}
    values["partial"] = {"max": {"field": "partial"}}
    others = [name for name in (*selection.level, "part") if name not in selection.by] if is_gauge and is_long else []
    variety = {f"of_{n}": {"cardinality": {"field": n, "missing": "", "precision_threshold": 10}} for n in others}
    periods = {"date_histogram": {"field": TIME, "fixed_interval": f"{selection.period}s"}}
    keys = {TIME: periods, **search.values_of(selection.by)}
    buckets = search.buckets(client, pattern, _during(rows, selection.time), keys, values | variety)
    for start, grouped in groupby(buckets, key=lambda bucket: bucket["key"][TIME] // 1000):
        of_period = list(grouped)
        if any(bucket[name]["value"] > 1 for bucket in of_period for name in variety):
            rest = Between(max(start, selection.time.start or 0), selection.time.end)
            of_minutes = selection._replace(time=rest, period=MINUTE)
            by_minute = _merged_window(client, pattern, rows, of_minutes, family, metric)
            yield from _into_periods(by_minute, selection.period)
            return
        for bucket in of_period:
            count, lowest, highest, summed, totals, partial = (bucket[name]["value"] for name in values)
            total = totals / (bucket["doc_count"] if is_long else 1) if is_gauge else None
            statistic = Statistic(int(count), lowest, highest, summed, total)
            yield MergedMinute(start, tuple(bucket["key"][name] for name in selection.by), statistic, bool(partial))


def _into_periods(minutes: Iterator[MergedMinute], period: int) -> Iterator[MergedMinute]:
    for start, of_period in groupby(minutes, key=lambda each: each.minute // period * period):
        for keys, grouped in groupby(sorted(of_period, key=attrgetter("keys")), key=attrgetter("keys")):
            members = list(grouped)
            yield _together(start, keys, members, len(members))


def _together(start: int, keys: tuple[str, ...], members: list[MergedMinute], minutes: int) -> MergedMinute:
    counts, lows, highs, sums, totals = zip(*(each.statistic for each in members), strict=True)
    total = None if totals[0] is None else sum(totals) / minutes
    statistic = Statistic(sum(counts), min(lows), max(highs), sum(sums), total)
    return MergedMinute(start, keys, statistic, any(each.partial for each in members))


def _numbers(statistic: Statistic) -> Json:
    count, lowest, highest, summed, total = statistic
    numbers = {"min": lowest, "avg": summed / count, "max": highest, "sum": summed, "count": count}
    if total is not None:
        numbers["total"] = total
    return numbers
