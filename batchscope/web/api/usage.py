"""Totals of jobs."""

import time
from collections.abc import Iterator
from typing import Annotated

import msgspec
from fastapi import APIRouter, Query, Response

from batchscope.query import statistics, usage
from batchscope.query.jobs.selection import Selection
from batchscope.query.periods import Period
from batchscope.schemas.documents import Store
from batchscope.web.api import exports, replies
from batchscope.web.context import CurrentSettings, CurrentViewer

router = APIRouter(tags=["Jobs"])


@router.get("/usage", responses=exports.RESPONSES)
def get_usage(
    viewer: CurrentViewer,
    settings: CurrentSettings,
    by: Annotated[list[str] | None, Query(description=f"Any of {', '.join(usage.KEYS)}.")] = None,
    period: Period | None = None,
    start: Annotated[str | None, Query(description="Without a zone it is in `timezone`.")] = None,
    end: Annotated[str | None, Query(description="Up to this time, and without it. By default now.")] = None,
    timezone: Annotated[str | None, Query(description="Such as `Europe/Berlin`.")] = None,
    user: str | None = None,
    account: str | None = None,
    group: str | None = None,
    partition: str | None = None,
    qos: str | None = None,
    status: str | None = None,
    scheduler: str | None = None,
    cluster: str | None = None,
    form: replies.Format = "json",
) -> Response:
    """The hours that the jobs which you may see held and wasted, as `rows`. The answer is whole, and has no pages."""
    jobs = Selection(
        user=user,
        account=account,
        group=group,
        partition=partition,
        qos=qos,
        status=status,
        scheduler=scheduler,
        cluster=cluster,
    )
    keys = tuple(statistics.parse_by(by or ()))
    question = usage.UsageQuestion(by=keys, period=period, start=start, end=end, timezone=timezone, jobs=jobs)

    def blocks(store: Store) -> Iterator[bytes]:
        found = usage.usage(store, viewer, question, time.time(), settings)
        if form == "csv":
            return exports.as_csv(["time", *found.by, *usage.FIGURES], ([*row.values()] for row in found.rows))
        return exports.as_lines(found.rows) if form == "jsonl" else _as_json(found)

    return exports.streamed(settings, viewer, form, blocks)


def _as_json(found: usage.Usage) -> Iterator[bytes]:
    head = msgspec.json.encode(found._replace(rows=[])._asdict()).removesuffix(b"]}")
    for lines in exports.as_lines(found.rows):
        yield head + lines.rstrip(b"\n").replace(b"\n", b",")
        head = b","
    yield head.removeprefix(b",") + b"]}"
