"""Rows of statistics as documents.

A row is one document, with fields such as `metrics.task.rss_bytes.max`. An open family could have any number of
such fields, so there each metric of a row is a document, with `metric` and `value.max`.
"""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache

import msgspec

from batchscope.consumers.elasticsearch import bulk, search
from batchscope.consumers.elasticsearch.client import Client
from batchscope.consumers.elasticsearch.indices import FIELD_MAPPINGS, WRITTEN_AT, Json
from batchscope.schemas import catalogue
from batchscope.schemas.documents import MergedMinute, MinuteSelection, level_name
from batchscope.schemas.statistics import StatBatch, Statistic, rows

TIME = "@timestamp"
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
    for row in rows(batch):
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
    return [{"term": {"family": family}}, *({"terms": {name: list(values)}} for name, values in where.items())]


def span(client: Client, pattern: str, selection: MinuteSelection) -> tuple[int, int] | None:
    if (found := catalogue.find(selection.metric)) is None:
        return None
    edges = {edge: {edge: {"field": TIME}} for edge in ("min", "max")}
    reply = search.aggregate(client, pattern, _selected(found[0], selection), edges)
    if not reply or reply["min"]["value"] is None:
        return None
    return int(reply["min"]["value"]) // 1000, int(reply["max"]["value"]) // 1000


def _field(family: catalogue.Family, metric: str) -> str:
    return "value" if family.open_description else f"metrics.{metric}"


def _selected(family: catalogue.Family, selection: MinuteSelection) -> Json:
    sampled = {"exists": {"field": f"{_field(family, selection.metric)}.count"}}
    return search.all_of(
        [
            *matching(family.name, selection.where),
            {"term": {"level": level_name(selection.level)}},
            {"term": {"metric": selection.metric}} if family.open_description else sampled,
            search.between(TIME, selection.time, is_date=True),
        ]
    )


def merged(client: Client, pattern: str, selection: MinuteSelection) -> Iterator[MergedMinute]:
    found = catalogue.find(selection.metric)
    if found is None:
        return
    family, metric = found
    field = _field(family, metric.name)
    values = {name: {merge: {"field": f"{field}.{name}"}} for name, merge in _MERGES.items()}
    values["partial"] = {"max": {"field": "partial"}}
    for bucket in search.buckets(client, pattern, _selected(family, selection), (TIME, *selection.by), values):
        count, lowest, highest, summed, total, partial = (bucket[name]["value"] for name in values)
        statistic = Statistic(int(count), lowest, highest, summed, total if metric.kind == "gauge" else None)
        keys = bucket["key"]
        yield MergedMinute(keys[TIME] // 1000, tuple(keys[name] for name in selection.by), statistic, bool(partial))


def _numbers(statistic: Statistic) -> Json:
    count, lowest, highest, summed, total = statistic
    numbers = {"min": lowest, "avg": summed / count, "max": highest, "sum": summed, "count": count}
    if total is not None:
        numbers["total"] = total
    return numbers
