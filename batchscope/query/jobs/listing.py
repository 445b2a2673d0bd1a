"""Lists of jobs over both schedulers, in pages."""

import base64
import heapq
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cmp_to_key, partial
from itertools import groupby, pairwise
from operator import itemgetter
from typing import Any, Literal, NamedTuple, cast

import msgspec
from msgspec import Struct, structs

from batchscope.query import access
from batchscope.query.jobs import ids, ledger, selection
from batchscope.query.jobs.selection import Selection
from batchscope.query.viewer import Viewer
from batchscope.schemas.collections.ledger import LEDGER, sort_id
from batchscope.schemas.documents import Between, Either, Store, Where
from batchscope.schemas.errors import WrongUsage, suggestion
from batchscope.schemas.job import FAILURES, UNKNOWN, Job

MAX_LIMIT = 1000
EXPORT_PAGE = 2000
# No store searches inside a name, so a page of a search for text reads this many jobs at most.
TEXT_SEARCH_JOBS = 5000

# What a list can be ordered by. A leading minus puts the highest first.
COLUMNS = (
    *("job", "cluster", "name", "user", "status", "submitted_at", "wall_seconds", "cores"),
    *("cpu_efficiency", "memory_efficiency", "wasted_core_hours"),
)
NAMED_SORTS = {"recent": "-submitted_at", "waste": "-wasted_core_hours"}
TOTALS = ("members", "core_hours", "gpu_hours", "wasted_core_hours")

ON_A_NODE = ("running", "configuring", "completing", "suspended", "stopped", "transferring")

Activity = Literal["running", "waiting", "ended"]


class JobFilter(Selection, kw_only=True, frozen=True):
    # An id, or a part of a name, command, user, group or account.
    text: str | None = None
    # Jobs that had not ended before `since`, and were submitted before `until`.
    since: float | None = None
    until: float | None = None
    # What they did at some time between those two.
    was: Activity | None = None
    hold_code: int | None = None
    has: Literal["gpus", "failed"] | None = None
    # Pairs of a field and a value that it must not have. A value of None asks for the jobs that lack the field.
    other_than: tuple[tuple[str, str | None], ...] = ()
    # One of NAMED_SORTS or of COLUMNS.
    sort: str = "recent"
    limit: int = 50
    # The `next` of the page before.
    after: str | None = None


class JobPage(Struct):
    jobs: list[Job]
    # None on the last page. A page of a search for text can be short, or empty, and still have one.
    next: str | None = None


class _Position(NamedTuple):
    value: int | float | str | None
    sort_id: str


def find(store: Store, viewer: Viewer, wanted: JobFilter) -> JobPage:
    """Each run of a requeued Slurm job is listed."""
    if not 1 <= wanted.limit <= MAX_LIMIT:
        raise WrongUsage("limit", f"a page holds 1 to {MAX_LIMIT} jobs", "Ask for a number in that range.")
    return _page(store, viewer, wanted)


def every(store: Store, viewer: Viewer, wanted: JobFilter, most: int | None = None) -> Iterator[Job]:
    """The first so many of the list, or all of it. Between pages it holds nothing open."""
    reach = 0.0
    while most != 0:
        page = _page(store, viewer, structs.replace(wanted, limit=min(most or EXPORT_PAGE, EXPORT_PAGE)), reach)
        yield from page.jobs
        if page.next is None:
            return
        wanted, most = structs.replace(wanted, after=page.next), most and most - len(page.jobs)
        if page.jobs and wanted.sort in NAMED_SORTS:
            first, last = (getattr(job, sort_field(wanted)[1:]) or 0 for job in (page.jobs[0], page.jobs[-1]))
            reach = 2 * (first - last)


def totals(store: Store, viewer: Viewer, wanted: JobFilter) -> dict[str, float] | None:
    """The TOTALS of the whole list. None for a search by text, which is made a page at a time."""
    if (wanted.text or "").strip():
        return None
    sums: Counter[str] = Counter(members=0)
    for meaning in ids.of_array(wanted.array) if wanted.array else [{}]:
        sums.update(ledger.of(store).totals(LEDGER, {**_where(viewer, wanted), **meaning}, TOTALS))
    return dict(sums)


def _page(store: Store, viewer: Viewer, wanted: JobFilter, reach: float = 0) -> JobPage:
    """`reach` is a guess at how far the sort's value falls within the page. A search server is quicker with one."""
    if wanted.since is not None and wanted.until is not None and wanted.since >= wanted.until:
        raise WrongUsage("since", "it is not before until", "Swap the two, or leave one out.")

    text = (wanted.text or "").strip()
    words = [] if ids.is_id(text) else text.casefold().split()
    budget = TEXT_SEARCH_JOBS if words else wanted.limit
    where, records = _where(viewer, wanted), ledger.of(store)
    order = sort_field(wanted)
    field = order.removeprefix("-")
    after = _decode(wanted.after, field) if wanted.after else None
    # Each meaning of an id is a search of its own, so that each has an index.
    meanings = ids.with_members(text) if text and not words else ids.of_array(wanted.array) if wanted.array else [{}]
    searches = [_in_order(records, {**where, **id_}, order, after, budget + 1, reach) for id_ in meanings]
    found: list[Job] = []
    read, last = 0, None
    for job in heapq.merge(*searches, key=cmp_to_key(partial(_compare, order))):
        if last and job.id == last.id:
            continue
        if last and (read == budget or len(found) == wanted.limit):
            return JobPage(found, base64.urlsafe_b64encode(msgspec.json.encode(_position(field, last))).decode())
        read, last = read + 1, job
        if not words or _has_words(job, words):
            found.append(access.shown(viewer, job))
    return JobPage(found)


def sampled_ids(store: Store, viewer: Viewer) -> list[str]:
    """Jobs with samples, for a store that has no scheduler's records."""
    if not access.sees_jobs_without_record(viewer):
        return []
    found = {job.job for job in ledger.records(ledger.of(store), {"status": UNKNOWN, "source": "samples"}, ())}
    return sorted(found, key=ids.as_numbers)


def _where(viewer: Viewer, wanted: JobFilter) -> Where:
    since, until = wanted.since, wanted.until
    given: dict[str, Any] = {
        "open_until": None if since is None else Between(since),
        "submitted_at": None if until is None else Between(end=until),
    }
    if wanted.was == "running":
        given["held_from"] = Between(0, until)
        # An HTCondor job can stay in the queue long after its last run.
        given["ran"] = since and Either({"status": [*ON_A_NODE]}, {"held_until": Between(since)})
    elif wanted.was == "waiting":
        given["waited"] = Either({"started_at": None}, {"started_at": Between(since or 0)})
    elif wanted.was == "ended":
        given = {"held_until": Between(since or 0, until), "jobs": Between(1)}
    where = {"listed": True, **selection.where(viewer, wanted), **{name: v for name, v in given.items() if v}}
    if wanted.has == "gpus":
        where["gpu_hours"] = Between(1e-9)
    elif wanted.has == "failed":
        where["status"] = [status for status in FAILURES if where.get("status", status) == status]
    if wanted.hold_code is not None:
        # A hold without a code counts as 0.
        where["held"] = Either({"hold_code": wanted.hold_code}, {"hold_code": wanted.hold_code or None})
    for field, pairs in groupby(sorted(wanted.other_than, key=itemgetter(0)), itemgetter(0)):
        where[f"other {field}"] = _other_than(field, [value for _, value in pairs])
    return where


def _other_than(field: str, values: list[str | None]) -> Either:
    """The stores cannot negate, so this takes the ranges between the values."""
    edges = [] if None in values else [None, *sorted(filter(None, values)), None]
    rest = Either({field: None}, {field: None})
    for low, high in pairwise(edges):
        rest = Either({field: ids.text_range(f"{low}\0" if low else "", high)}, {"rest": rest})
    return rest


def sort_field(wanted: JobFilter) -> str:
    order = NAMED_SORTS.get(wanted.sort, wanted.sort)
    if order.removeprefix("-") not in COLUMNS:
        raise WrongUsage("sort", f"{order[:100]!r} is not a column", suggestion(order, [*NAMED_SORTS, *COLUMNS]))
    return order.replace("job", "sort_id")


def _in_order(
    records: Store, where: Where, order: str, after: _Position | None, limit: int, reach: float
) -> Iterator[Job]:
    """Those without a value come last."""
    field = order.removeprefix("-")
    whole = (order,) if field == "sort_id" else (order, "sort_id")

    def search(narrowed: Where, sort: Sequence[str]) -> Iterable[Job]:
        # The list's own filter on the field stays in force.
        own = {"filter": Either(*[{field: where[field]}] * 2)} if field in where and narrowed else {}
        return records.first(LEDGER, {**where, **narrowed, **own}, sort, limit, Job)

    if not after:
        yield from search({}, whole)
        return
    value: Any = after.value
    if field != "sort_id":
        # Thousands of jobs can be submitted in one second, so the page's edge is found among equals by id.
        # A search server is slow over a range of ids, so that is asked for only where the equals are many.
        if value is not None and len(equals := list(search({field: value}, ["sort_id"]))) < limit:
            yield from (job for job in equals if sort_id(job) > after.sort_id)
        else:
            yield from search({field: value, "sort_id": ids.text_range(after.sort_id + "\0")}, ["sort_id"])
    if value is not None:
        if order == field:
            beyond = [Between(_successor(field, value))]
        else:
            beyond = [Between(value - reach, value), Between(end=value - reach)] if reach else [Between(end=value)]
        for each in beyond:
            yield from search({field: each}, whole)
        yield from search({field: None}, ["sort_id"])


def _successor(field: str, value: Any) -> Any:
    kind = LEDGER.searchable_type(field)
    return f"{value}\0" if kind == "keyword" else value + 1 if kind == "date" else math.nextafter(value, math.inf)


def _position(field: str, job: Job) -> _Position:
    return _Position(sort_id(job) if field == "sort_id" else getattr(job, field), sort_id(job))


def _compare(order: str, one: Job, other: Job) -> int:
    first, second = (cast("Any", _position(order.removeprefix("-"), job)) for job in (one, other))
    if first.value == second.value:
        return int(first.sort_id > second.sort_id) - int(first.sort_id < second.sort_id)
    if None in (first.value, second.value):
        return 1 if first.value is None else -1
    return 1 if (first.value > second.value) != order.startswith("-") else -1


def _decode(after: str, field: str) -> _Position:
    try:
        position = msgspec.json.decode(base64.urlsafe_b64decode(after), type=_Position)
        value, is_text = position.value, LEDGER.searchable_type(field) == "keyword"
        if not (value is None or (is_text if isinstance(value, str) else not is_text and abs(value) < 2**53)):
            raise ValueError("not a value of the field")
    except (ValueError, msgspec.DecodeError):
        raise WrongUsage("after", "it is not a position in a list of jobs", "Start from the first page.") from None
    return position


def _has_words(job: Job, words: list[str]) -> bool:
    texts = (job.job, job.name, job.command, job.user, job.group, job.account, job.partition)
    searched = " ".join(filter(None, texts)).casefold()
    return all(word in searched for word in words)
