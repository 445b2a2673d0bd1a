"""Lists of jobs over both schedulers, in pages."""

import base64
import heapq
from collections.abc import Iterator
from functools import partial
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct, structs

from batchscope.query import access
from batchscope.query.jobs import ids, ledger, selection
from batchscope.query.jobs.selection import Selection
from batchscope.query.viewer import Viewer
from batchscope.schemas.collections.ledger import LEDGER, sort_id
from batchscope.schemas.documents import Between, Store, Where
from batchscope.schemas.errors import WrongUsage
from batchscope.schemas.job import UNKNOWN, Job

MAX_LIMIT = 1000
EXPORT_PAGE = 2000
# No store searches inside a name, so a page of a search for text reads this many jobs at most.
TEXT_SEARCH_JOBS = 5000

_SORT_FIELDS = {"recent": "submitted_at", "waste": "wasted_core_hours"}


class JobFilter(Selection, kw_only=True, frozen=True):
    # An id, or a part of a name, command, user, group or account.
    text: str | None = None
    # Jobs that had not ended before `since`, and were submitted before `until`.
    since: float | None = None
    until: float | None = None
    sort: Literal["recent", "waste"] = "recent"
    limit: int = 50
    # The `next` of the page before.
    after: str | None = None


class JobPage(Struct):
    jobs: list[Job]
    # None on the last page. A page of a search for text can be short, or empty, and still have one.
    next: str | None = None


class _Position(NamedTuple):
    """Ascending in the order of the list."""

    lacks_value: bool
    negated_value: int | float
    sort_id: str


def find(store: Store, viewer: Viewer, wanted: JobFilter) -> JobPage:
    """The latest submitted or the most wasteful first. Each run of a requeued Slurm job is listed."""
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
        edges = [getattr(job, _SORT_FIELDS[wanted.sort]) or 0 for job in page.jobs[:1] + page.jobs[-1:]]
        reach = 2 * (edges[0] - edges[-1]) if edges else 0


def _page(store: Store, viewer: Viewer, wanted: JobFilter, reach: float = 0) -> JobPage:
    """`reach` is a guess at how far the sort's value falls within the page. A search server is quicker with one."""
    if wanted.since is not None and wanted.until is not None and wanted.since >= wanted.until:
        raise WrongUsage("since", "it is not before until", "Swap the two, or leave one out.")

    text = (wanted.text or "").strip()
    words = [] if ids.is_id(text) else text.casefold().split()
    budget = TEXT_SEARCH_JOBS if words else wanted.limit
    where, records = _where(viewer, wanted), ledger.of(store)
    after = _decode(wanted.after) if wanted.after else None
    # Each meaning of an id is a search of its own, so that each has an index.
    meanings = ids.with_members(text) if text and not words else ids.of_array(wanted.array) if wanted.array else [{}]
    field = _SORT_FIELDS[wanted.sort]
    searches = [_in_order(records, {**where, **id_}, field, after, budget + 1, reach) for id_ in meanings]
    found: list[Job] = []
    read, last = 0, None
    for job in heapq.merge(*searches, key=partial(_position, field)):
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
    given: Where = {
        "open_until": None if wanted.since is None else Between(wanted.since),
        "submitted_at": None if wanted.until is None else Between(end=wanted.until),
    }
    return {"listed": True, **selection.where(viewer, wanted), **{name: v for name, v in given.items() if v}}


def _in_order(
    records: Store, where: Where, field: str, after: _Position | None, limit: int, reach: float
) -> Iterator[Job]:
    """The highest value first, and those without one last."""
    whole = f"-{field}", "sort_id"
    searches: list[tuple[Where, tuple[str, ...]]] = [({}, whole)]
    if after:
        # Thousands of jobs can be submitted in one second, so the page's edge is found among equals by id.
        value = None if after.lacks_value else -after.negated_value
        searches = [({field: value, "sort_id": ids.text_range(after.sort_id + "\0")}, ("sort_id",))]
        if value is not None:
            searches += [({field: Between(value - reach, value)}, whole)] if reach else []
            searches += [({field: Between(end=value - reach)}, whole), ({field: None}, ("sort_id",))]
    for narrowed, sort in searches:
        # A filter on the field leaves out those that lack it.
        if field in where and narrowed.get(field, where[field]) is None:
            continue
        yield from records.first(LEDGER, {**where, **narrowed}, sort, limit, Job)


def _position(field: str, job: Job) -> _Position:
    value = getattr(job, field)
    return _Position(value is None, -(value or 0), sort_id(job))


def _decode(after: str) -> _Position:
    try:
        position = msgspec.json.decode(base64.urlsafe_b64decode(after), type=_Position)
        if abs(position.negated_value) >= 2**53:
            raise ValueError("out of range")
    except (ValueError, msgspec.DecodeError):
        raise WrongUsage("after", "it is not a position in a list of jobs", "Start from the first page.") from None
    return position


def _has_words(job: Job, words: list[str]) -> bool:
    texts = (job.job, job.name, job.command, job.user, job.group, job.account, job.partition)
    searched = " ".join(filter(None, texts)).casefold()
    return all(word in searched for word in words)
