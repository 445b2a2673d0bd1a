"""Metrics, the values of their dimensions, and their statistics."""

import math
import time
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Annotated, Literal, NamedTuple

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from batchscope.query import statistics, times
from batchscope.schemas.documents import Store
from batchscope.web.api import exports, paging, replies
from batchscope.web.context import CurrentSettings, CurrentStore, CurrentViewer

DAY = 86400
DEFAULT_DAYS = 7
MOST_DAYS = 366
LONGEST_PERIOD_DAYS = 31
MOST_FILTERS = 1000

router = APIRouter(tags=["Statistics"])

Where = Annotated[
    list[str] | None, Query(description="`K=V`, as in `job=103`. Several values of one key select any of them.")
]
_TIME = "ISO 8601 (UTC without a zone), Unix seconds, or `2h` for two hours ago."


class DescribedMetric(BaseModel):
    metric: str = Field(description="A name that ends in `.*` stands for any name after the dot.")
    kind: Literal["gauge", "delta"]
    unit: str
    dimensions: list[str]
    description: str


class Metrics(BaseModel):
    metrics: list[DescribedMetric]


class Values(BaseModel):
    values: list[str]
    next_token: str | None


class Row(BaseModel):
    time: str = Field(description="The period's start.")
    keys: dict[str, str] = Field(description="The values of the `by` dimensions.")
    min: float
    avg: float
    max: float
    sum: float
    count: int
    total: float | None = Field(description="For a gauge, the members added up, as a mean over the minutes.")
    partial: bool = Field(description="A daemon did not answer a poll of this period.")


class Statistics(BaseModel):
    metric: str
    unit: str
    period: int
    start: str
    end: str
    rows: list[Row]
    next_token: str | None = Field(description="Null on the last page.")
    tier: statistics.TierName = Field(description="`hours` also reaches back to where minutes have been dropped.")
    note: str | None = Field(description="Set if the range reaches back that far.")


class Tiers(BaseModel):
    minutes_since: str | None = Field(description="Before this time only hours are kept. Null if no minutes have gone.")


class _Position(NamedTuple):
    """The range is kept, so that "the last 7 days" does not move between pages."""

    start: paging.Seconds
    end: paging.Seconds
    after: tuple[paging.Seconds, tuple[str, ...]] | None


@router.get("/metrics")
def list_metrics() -> Metrics:
    """Every metric that batchscope knows, whether or not the store has data of it."""
    return Metrics(metrics=[DescribedMetric(**described._asdict()) for described in statistics.list_metrics()])


@router.get("/tiers")
def get_tiers(_: CurrentViewer, store: CurrentStore) -> Tiers:
    """How far back minutes reach."""
    return Tiers(minutes_since=times.iso(since) if (since := store.minutes_since()) else None)


@router.get("/metrics/{metric}/dimensions/{dimension}")
def list_dimension_values(
    viewer: CurrentViewer,
    store: CurrentStore,
    metric: str,
    dimension: str,
    where: Where = None,
    starting: Annotated[str, Query(description="Only values that start with this.")] = "",
    limit: paging.Limit = 1000,
    token: paging.Token = None,
) -> Values:
    """The values that a dimension has in the metric's family, at any time, in order."""
    paging.check_page(limit)
    filters = _filters(where or [])
    question = (metric, dimension, filters, starting)
    values = statistics.dimension_values(store, metric, dimension, filters, starting, viewer)
    if token:
        values = values[bisect_right(values, paging.read_token(token, question, str)) :]
    next_token = paging.write_token(question, values[limit - 1]) if len(values) > limit else None
    return Values(values=values[:limit], next_token=next_token)


@router.get("/statistics", response_model=Statistics, responses=exports.RESPONSES)
def get_statistics(
    viewer: CurrentViewer,
    store: CurrentStore,
    settings: CurrentSettings,
    metric: Annotated[str, Query(description="A name from `/metrics`, such as `task.rss_bytes`.")],
    where: Where = None,
    by: Annotated[list[str] | None, Query(description="Give a row per value of these dimensions.")] = None,
    period: Annotated[str, Query(description="A multiple of 60 seconds, or `5m`, `1h`, `1d`.")] = "60",
    start: Annotated[str | None, Query(description=f"{_TIME} By default {DEFAULT_DAYS} days before the end.")] = None,
    end: Annotated[str | None, Query(description="Up to this time, and without it. By default now.")] = None,
    limit: paging.Limit = 1000,
    token: paging.Token = None,
    form: replies.Format = "json",
    whole: replies.Whole = False,
) -> Response:
    """A metric over time, in order of time and keys. A period with no samples has no row.

    With `whole`, a range without a start or an end reaches as far as the data does.
    """
    _, described = statistics.describe(metric)
    filters = _filters(where or [])
    keys = statistics.parse_by(by or ())
    seconds = round(times.parse_duration("period", period))
    question = (metric, filters, keys, seconds)
    first, last, after = paging.read_token(token, question, _Position) if token else _first_position(start, end)
    if whole:
        replies.check_whole(form, token)
        if not (start and end):
            span = statistics.data_span(store, metric, filters, by=keys, period=seconds, viewer=viewer)
            oldest, newest = span or (0, 0)
            first = first if start else min(oldest, last - 1) if end else oldest
            last = last if end else max(newest + 60, first + 1)
    paging.check_page(limit)
    paging.check_limit("period", seconds / DAY, LONGEST_PERIOD_DAYS, "days in a period", "Use a shorter one.")
    paging.check_limit("start", (last - first) / DAY, MOST_DAYS, "days in a range", "Ask for it in parts.")

    def results(source: Store) -> Iterator[statistics.Result]:
        return statistics.query(
            source, metric, where=filters, by=keys, period=seconds, start=first, end=last, after=after, viewer=viewer
        )

    if whole:
        return exports.streamed(settings, viewer, form, lambda own: _encoded(results(own), keys, form))
    found = list(islice(results(store), limit + 1))
    shown, next_token = found[:limit], None
    if len(found) > limit:
        next_token = paging.write_token(question, (first, last, (shown[-1].time, tuple(shown[-1].keys.values()))))
    if form != "json":
        return replies.as_page(_encoded(shown, keys, form), form, next_token)
    rows = list(map(_row, shown))
    head = {"metric": metric, "unit": described.unit, "period": seconds}
    head |= {"start": times.iso(first), "end": times.iso(last)}
    tier = statistics.tier(metric, seconds, first, store.minutes_since())
    return replies.as_json({**head, "rows": rows, "next_token": next_token, "tier": tier.name, "note": tier.note})


def _row(result: statistics.Result) -> dict[str, object]:
    return result._asdict() | {"time": times.iso(result.time)}


def _encoded(results: Iterable[statistics.Result], keys: list[str], form: str) -> Iterator[bytes]:
    if form == "jsonl":
        return exports.as_lines(map(_row, results))
    columns = ["time", *keys, *statistics.Result._fields[2:]]
    return exports.as_csv(columns, ([times.iso(r.time), *r.keys.values(), *r[2:]] for r in results))


def _first_position(start: str | None, end: str | None) -> _Position:
    first, last = paging.read_time("start", start), paging.read_time("end", end)
    last = math.ceil(time.time()) if last is None else last
    return _Position(max(0, last - DEFAULT_DAYS * DAY) if first is None else first, last, None)


def _filters(pairs: list[str]) -> dict[str, list[str]]:
    paging.check_limit("where", len(pairs), MOST_FILTERS, "filters", "Ask for them in parts.")
    return statistics.parse_where("where", sorted(pairs), "where=job=103")
