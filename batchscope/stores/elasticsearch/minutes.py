"""Rows of statistics as documents.

A row is one document, with fields such as `metrics.task.rss_bytes.max`. An open family could have any number of
such fields, so there each metric of a row is a document, with `metric` and `value.max`.
"""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache

import msgspec

from batchscope.schemas import catalogue, statistics
from batchscope.schemas.documents import level_name
from batchscope.schemas.statistics import StatBatch, Statistic
from batchscope.stores.elasticsearch import bulk, search
from batchscope.stores.elasticsearch.indices import FIELD_MAPPINGS, WRITTEN_AT, Json
from batchscope.stores.elasticsearch.job_spans import TIME

DAY = 86400
_DOUBLES = ("min", "avg", "max", "sum", "total")


def properties(doubles: Sequence[str] = _DOUBLES, longs: Sequence[str] = ("count",)) -> Json:
    # Numbers are aggregated and seldom searched, and indexing them would halve the rate of writes.
    types = dict.fromkeys(doubles, "double") | dict.fromkeys(longs, "long")
    statistic = {"properties": {name: {"type": kind, "index": False} for name, kind in types.items()}}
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
            id_ = id_of(row.minute, name, batch.part, row.dimensions)
            yield bulk.write(index, id_, row.revision, msgspec.json.encode(body))


def id_of(time: int, name: str, part: str, dimensions: Mapping[str, str]) -> str:
    """`name` is the family's or, in an open family, the metric's."""
    identity = msgspec.json.encode([name, part, sorted(dimensions.items())])
    return f"{time}-{hashlib.blake2b(identity, digest_size=16).hexdigest()}"


def field_of(family: catalogue.Family, metric: str) -> str:
    return "value" if family.open_description else f"metrics.{metric}"


def matching(family: str, where: Mapping[str, Sequence[str]]) -> list[Json]:
    return [{"term": {"family": family}}, *(search.any_term(name, list(values)) for name, values in where.items())]


def _numbers(statistic: Statistic) -> Json:
    count, lowest, highest, summed, total = statistic
    numbers = {"min": lowest, "avg": summed / count, "max": highest, "sum": summed, "count": count}
    if total is not None:
        numbers["total"] = total
    return numbers
