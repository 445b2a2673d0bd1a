"""Lists of jobs over both schedulers, in pages."""

import base64
import heapq
import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any, Literal, NamedTuple, cast

import msgspec
from msgspec import Struct

from batchscope.query.viewer import Viewer
from batchscope.schemas.collections import condor, slurm
from batchscope.schemas.documents import Between, Collection, Store, Where
from batchscope.schemas.errors import WrongUsage
from batchscope.schemas.slurm_jobs import UNFINISHED

MAX_LIMIT = 1000
# No store searches inside a name, so a page of a search for text reads this many jobs at most.
TEXT_SEARCH_JOBS = 5000
SCHEDULERS = {"htcondor": "HTCondor", "slurm": "Slurm"}
_SORT_FIELDS = {"recent": "submitted_at", "waste": "wasted_core_hours"}
# Room for the runs and namesakes of the job at a page's edge, which the next page reads again.
_OVERLAP = 100
_ID = re.compile(r"\d+(_\d+|_\[.+\]|\.\d+(@.+)?)?")


class JobSummary(Struct, kw_only=True):
    """A job, or one run of it. Times are Unix seconds, and what is not known is None."""

    cluster: str
    job: str
    scheduler: str
    status: str = "unknown"
    run: int | None = None
    array_id: str | None = None
    name: str | None = None
    command: str | None = None
    user: str | None = None
    group: str | None = None
    account: str | None = None
    partition: str | None = None
    nodes: str | None = None
    slot: str | None = None
    starts: int | None = None
    exit_code: int | None = None
    exit_signal: int | None = None
    hold_code: int | None = None
    hold_reason: str | None = None
    remove_reason: str | None = None
    submitted_at: int | None = None
    started_at: int | None = None
    ended_at: int | None = None
    # When the record of an unfinished job was taken.
    seen_at: int | None = None
    request_cpus: float | None = None
    request_gpus: float | None = None
    request_memory_bytes: float | None = None
    wall_seconds: float | None = None
    cpu_seconds: float | None = None
    peak_memory_bytes: float | None = None
    queue_wait_seconds: float | None = None
    core_hours: float | None = None
    gpu_hours: float | None = None
    cpu_efficiency: float | None = None
    memory_efficiency: float | None = None
    badput_core_hours: float | None = None
    wasted_core_hours: float | None = None

    @property
    def label(self) -> str:
        """The id that its owner knows it by."""
        return self.array_id or self.job

    @property
    def title(self) -> str:
        return self.name or (self.command or "").rpartition("/")[2]


class JobFilter(Struct, kw_only=True, frozen=True):
    user: str | None = None
    status: str | None = None
    cluster: str | None = None
    scheduler: str | None = None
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
    jobs: list[JobSummary]
    # None on the last page. A page of a search for text can be short, or empty, and still have one.
    next: str | None = None


class _Position(NamedTuple):
    """Ascending in the order of the list."""

    lacks_value: bool
    negated_value: int | float
    job: str
    cluster: str
    run: int


class _Search(NamedTuple):
    collection: Collection
    where: Where


def find(store: Store, viewer: Viewer, wanted: JobFilter) -> JobPage:
    """The latest submitted or the most wasteful first. Each run of a requeued Slurm job is listed."""
    if not 1 <= wanted.limit <= MAX_LIMIT:
        raise WrongUsage("limit", f"a page holds 1 to {MAX_LIMIT} jobs", "Ask for a number in that range.")
    if wanted.scheduler and wanted.scheduler not in SCHEDULERS:
        raise WrongUsage("scheduler", f"{wanted.scheduler!r} is not known", "Use htcondor or slurm.")
    if wanted.since is not None and wanted.until is not None and wanted.since >= wanted.until:
        raise WrongUsage("since", "it is not before until", "Swap the two, or leave one out.")
    if not viewer.is_admin and (not viewer.user or wanted.user not in (None, "", viewer.user)):
        return JobPage([])
    text = (wanted.text or "").strip()
    words = [] if _ID.fullmatch(text) else text.casefold().split()
    budget = TEXT_SEARCH_JOBS if words else wanted.limit
    field = _SORT_FIELDS[wanted.sort]
    searches = list(_searches(wanted, wanted.user if viewer.is_admin else viewer.user, "" if words else text))
    found: list[JobSummary] = []
    last = _decode(wanted.after) if wanted.after else None
    for read, job in enumerate(_in_order(store, searches, field, last, budget + _OVERLAP)):
        if last and (read == budget or len(found) == wanted.limit):
            return JobPage(_without_ended(store, found), base64.urlsafe_b64encode(msgspec.json.encode(last)).decode())
        last = _position(job, field)
        if _has_words(job, words):
            found.append(job)
    return JobPage(_without_ended(store, found))


def sampled_ids(store: Store, viewer: Viewer) -> list[str]:
    """Jobs with samples, for a store that has no scheduler's records. Their owners are not known."""
    return store.dimension_values("task", "job", {}) if viewer.is_admin else []


def summaries(
    store: Store, collection: Collection, where: Where, sort: Iterable[str] = (), limit: int | None = None
) -> Iterator[JobSummary]:
    fields = [*JobSummary.__struct_fields__, "changed_at"]
    for _, _, body in store.find(collection, where, fields=fields, sort=tuple(sort), limit=limit):
        job = msgspec.convert({"seen_at": body.get("changed_at"), **body}, JobSummary, strict=False)
        if collection is condor.JOBS and job.status == "running" and job.started_at and job.seen_at:
            job.wall_seconds = max(job.seen_at - job.started_at, 0)
        yield job


def id_filter(typed: str) -> Where:
    """Selects the documents of `102`, `103_0`, `2.0` or `2.0@schedd`."""
    if re.fullmatch(r"\d+\.\d+", typed):
        return {"job": _starting(f"{typed}@")}
    return {"array_id" if re.match(r"\d+_", typed) else "job": typed}


def _starting(prefix: str) -> Between:
    return _text_range(prefix, prefix[:-1] + chr(ord(prefix[-1]) + 1))


def _text_range(start: str, end: object = None) -> Between:
    """Both stores compare keywords as they do numbers."""
    return Between(cast(Any, start), cast(Any, end))


def _searches(wanted: JobFilter, user: str | None, typed_id: str) -> Iterator[_Search]:
    """A store cannot say "or", so each alternative is a search of its own."""
    equal = {"user": user, "cluster": wanted.cluster, "status": (wanted.status or "").lower()}
    common: Where = {name: value for name, value in equal.items() if value}
    if wanted.until is not None:
        common = {**common, "submitted_at": Between(end=wanted.until)}
    ended: Where = {} if wanted.since is None else {"ended_at": Between(wanted.since)}
    searches = []
    if wanted.scheduler != "htcondor":
        searches.append(_Search(slurm.JOBS, {**common, **ended}))
        if ended and (unfinished := [status for status in UNFINISHED if equal["status"] in ("", status)]):
            searches.append(_Search(slurm.JOBS, {**common, "status": unfinished}))
    if wanted.scheduler != "slurm":
        searches += [_Search(condor.HISTORY, {**common, **ended}), _Search(condor.JOBS, common)]
    ids = [id_filter(typed_id) if typed_id else {}]
    if typed_id.isdecimal():
        ids += [{"array_job": typed_id}, {"job": _starting(f"{typed_id}.")}]
    for collection, where in searches:
        yield from (_Search(collection, {**where, **id_}) for id_ in ids if id_.keys() <= collection.fields.keys())


def _in_order(
    store: Store, searches: list[_Search], field: str, after: _Position | None, limit: int
) -> Iterator[JobSummary]:
    def position(job: JobSummary) -> _Position:
        return _position(job, field)

    def merged(streams: Iterable[Iterator[JobSummary]]) -> Iterator[JobSummary]:
        for place, same in groupby(heapq.merge(*streams, key=position), position):
            if after is None or place > after:
                yield next(same)

    if after is None or not after.lacks_value:
        yield from merged(_with_value(store, search, field, after, limit) for search in searches)
    yield from merged(_without_value(store, search, field, after, limit) for search in searches)


def _with_value(store: Store, search: _Search, field: str, after: _Position | None, limit: int) -> Iterator[JobSummary]:
    collection, where = search
    rest = where.get(field, Between())
    if after:
        # Thousands of jobs can be submitted in one second, so the page's edge is found among equals by id.
        equals = {**_from_job(where, after.job), field: cast(Any, -after.negated_value)}
        yield from summaries(store, collection, equals, ("job", "cluster", "run"), limit)
        rest = Between(end=-after.negated_value)
    yield from summaries(store, collection, {**where, field: rest}, (f"-{field}", "job", "cluster", "run"), limit)


def _without_value(
    store: Store, search: _Search, field: str, after: _Position | None, limit: int
) -> Iterator[JobSummary]:
    """Passes over those that have the field, of which the pages before have listed every one."""
    where = _from_job(search.where, after.job) if after and after.lacks_value else search.where
    while True:
        page = list(summaries(store, search.collection, where, ("job", "cluster", "run"), limit))
        if len(page) < limit or page[0].job == page[-1].job:
            yield from (job for job in page if getattr(job, field) is None)
            return
        yield from (job for job in page if getattr(job, field) is None and job.job != page[-1].job)
        where = _from_job(where, page[-1].job)


def _from_job(where: Where, job: str) -> Where:
    ids = where.get("job", Between())
    return {**where, "job": _text_range(max(job, str(ids.start or "")), ids.end)} if isinstance(ids, Between) else where


def _position(job: JobSummary, field: str) -> _Position:
    value = getattr(job, field)
    return _Position(value is None, -(value or 0), job.job, job.cluster, job.run or 0)


def _decode(after: str) -> _Position:
    try:
        position = msgspec.json.decode(base64.urlsafe_b64decode(after), type=_Position)
        if abs(position.negated_value) >= 2**53:
            raise ValueError("out of range")
    except (ValueError, msgspec.DecodeError):
        raise WrongUsage("after", "it is not a position in a list of jobs", "Start from the first page.") from None
    return position


def _has_words(job: JobSummary, words: list[str]) -> bool:
    texts = (job.job, job.name, job.command, job.user, job.group, job.account, job.partition)
    searched = " ".join(filter(None, texts)).casefold()
    return all(word in searched for word in words)


def _without_ended(store: Store, jobs: list[JobSummary]) -> list[JobSummary]:
    """A job stays in the last poll of its queue for a while after it has reached the history."""
    queued = [job for job in jobs if job.scheduler == "htcondor" and job.ended_at is None]
    history = summaries(store, condor.HISTORY, {"job": [job.job for job in queued]}) if queued else ()
    ended = {(job.cluster, job.job, job.submitted_at) for job in history}
    return [job for job in jobs if job.ended_at or (job.cluster, job.job, job.submitted_at) not in ended]
