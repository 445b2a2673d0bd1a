"""The list of jobs, which every number on the other pages leads to."""

from collections.abc import Iterator
from typing import Annotated, Literal

from fastapi import Query, Request, Response

from batchscope.query.jobs import ledger, rows
from batchscope.query.jobs import listing as jobs
from batchscope.schemas.documents import Store
from batchscope.schemas.errors import WrongUsage, suggestion
from batchscope.schemas.job import SCHEDULERS, STATUSES
from batchscope.web.api import exports
from batchscope.web.context import CurrentSettings, CurrentViewer
from batchscope.web.pages.optional_store import StoreIfAny
from batchscope.web.pages.render import ZONE, page, pages, time_of

router = pages()

_SPANS = {"": "Any time", "1h": "Last hour", "1d": "Last day", "7d": "Last week", "30d": "Last 30 days"}
# The filters in words. Those that the form has no field for are kept in it, hidden.
_TITLES = {
    **{name: name.capitalize() for name in ("user", "cluster", "status", "scheduler", "account", "group", "partition")},
    "text": "Search",
    "qos": "QOS",
    "node": "Node",
    "reason": "Reason",
    "array": "Array",
    "dag": "DAG",
    "hold_code": "Hold code",
    "was": "Was",
    "since": "From",
    "until": "Until",
    "has": "Has",
    "lacks": "Without",
    **{f"not_{name}": f"{name.capitalize()} is not" for name in ("user", "account", "group")},
}
Names = Annotated[list[str] | None, Query(max_length=20)]


@router.get("/jobs")
def search(
    request: Request,
    viewer: CurrentViewer,
    store: StoreIfAny,
    settings: CurrentSettings,
    text: str = "",
    user: str = "",
    status: str = "",
    cluster: str = "",
    scheduler: str = "",
    account: str = "",
    group: str = "",
    partition: str = "",
    qos: str = "",
    node: str = "",
    reason: str = "",
    hold_code: Annotated[int | None, Query(ge=0, le=2**31)] = None,
    array: str = "",
    dag: str = "",
    since: str = "",
    until: str = "",
    was: jobs.Activity | None = None,
    not_user: Names = None,
    not_account: Names = None,
    not_group: Names = None,
    has: Literal["gpus", "failed"] | None = None,
    lacks: Literal["user", "account", "group", "partition"] | None = None,
    sort: str = "recent",
    after: str = "",
    format: Literal["csv"] | None = None,
) -> Response:
    excluded = {"user": not_user, "account": not_account, "group": not_group}
    other_than: list[tuple[str, str | None]] = [(name, each) for name, own in excluded.items() for each in own or ()]
    wanted = jobs.JobFilter(
        text=text,
        user=user.strip(),
        status=status,
        cluster=cluster.strip(),
        scheduler=scheduler,
        account=account.strip(),
        group=group.strip(),
        partition=partition.strip(),
        qos=qos.strip(),
        node=node.strip(),
        reason=reason,
        hold_code=hold_code,
        array=array.strip(),
        dag=dag.strip(),
        since=time_of(request, "since", since) if since else None,
        until=time_of(request, "until", until) if until else None,
        was=was,
        has=has,
        other_than=(*other_than, *([(lacks, None)] if lacks else ())),
        sort=sort,
        after=after,
    )
    jobs.sort_field(wanted)  # A wrong column is refused also where there is no store yet.
    # A scheduler can have a state that is not known here.
    is_unknown = status and status.lower() not in STATUSES
    if is_unknown and not (store and jobs.find(store, viewer, jobs.JobFilter(status=status, limit=1)).jobs):
        raise WrongUsage("status", f"no job is {status[:100]!r}", suggestion(status, STATUSES))
    if format:

        def blocks(own: Store) -> Iterator[bytes]:
            return exports.as_csv(rows.CSV_COLUMNS, map(rows.cells, jobs.every(own, viewer, wanted)))

        return exports.as_file(exports.streamed(settings, viewer, "csv", blocks), "jobs.csv")
    found = jobs.find(store, viewer, wanted) if store else jobs.JobPage([])
    has_records = bool(found.jobs or (store and jobs.find(store, viewer, jobs.JobFilter(limit=1)).jobs))
    given = request.query_params
    return page(
        request,
        "jobs.html",
        viewer=viewer,
        wanted=wanted,
        order=jobs.NAMED_SORTS.get(sort, sort),
        filters=[
            (name, title, own) for name, title in _TITLES.items() if (own := list(filter(None, given.getlist(name))))
        ],
        kept=[(name, value) for name, value in given.multi_items() if value and name not in ("after", ZONE)],
        since=since,
        found=found,
        totals=jobs.totals(store, viewer, wanted) if store and has_records else None,
        has_records=has_records,
        sampled=jobs.sampled_ids(store, viewer)[-50:] if store and not has_records else [],
        gaps=ledger.gaps(store, wanted.cluster) if store else [],
        searched=jobs.TEXT_SEARCH_JOBS,
        statuses=[
            ("", "Any"),
            *((name, name.replace("_", " ")) for name in dict.fromkeys((*STATUSES, status)) if name),
        ],
        schedulers=[("", "Any"), *SCHEDULERS.items()],
        spans=(_SPANS | {since: _SPANS.get(since, "As below")}).items(),
    )
