"""A store's documents and statistics as facts for the ledger: the source behind migration and `repair`."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import msgspec

from batchscope.processors.jobs import condor as condor_facts
from batchscope.processors.jobs import facts
from batchscope.schemas import ad_json
from batchscope.schemas.ads import STATUS_NAMES, UNIVERSES, JobAd
from batchscope.schemas.batching import batched
from batchscope.schemas.catalogue import FAMILIES, Family
from batchscope.schemas.catalogue.slurm import TASK
from batchscope.schemas.collections import condor, slurm
from batchscope.schemas.collections.ledger import LEDGER
from batchscope.schemas.dead_letters import DeadLetter, refusal
from batchscope.schemas.documents import Between, Collection, MinuteSelection, Store
from batchscope.schemas.errors import BadInput
from batchscope.schemas.history import HistoryAd
from batchscope.schemas.job import UNKNOWN, Job
from batchscope.schemas.job_facts import DEVICE_MEASURED, MEASURED, Fact, JobFacts, NodeMinute, device_minute
from batchscope.schemas.slurm_jobs import UNFINISHED, SlurmJob
from batchscope.schemas.stream import Position

JOBS_AT_ONCE = 50
_DERIVED = (
    *("core_hours", "gpu_hours", "cpu_efficiency", "memory_efficiency", "badput_core_hours", "wasted_core_hours"),
    *("gpu_efficiency", "wasted_gpu_hours", "eligible_wait_seconds", "time_limit_used", "energy_joules"),
)
_FIELDS = [*Fact.__struct_fields__, "changed_at", "status_since", "merged", "ad"]
_STATUSES = {name: number for number, name in STATUS_NAMES.items()}
_UNIVERSES = {name: number for number, name in UNIVERSES.items()}

Body = dict[str, Any]
# A Position's value is where to go on, once all that came before it is safe.
Items = Iterator[JobFacts | DeadLetter | Position]
# Each fact with whether its run has left the queue since.
_Reader = Callable[[Body], Iterator[tuple[Fact, bool]]]


class Step(NamedTuple):
    name: str
    # Given the store, and "" or a position's value.
    read: Callable[[Store, str], Items]


class _Merged(msgspec.Struct):
    """What release 0.1.0 kept in each document of a Slurm run."""

    document_id: str
    job: SlurmJob
    seen_at: int
    missed_at: int = 0


def is_empty(store: Store) -> bool:
    """Whether it holds nothing of any job."""
    store.refresh()
    collections = (slurm.JOBS, condor.HISTORY, condor.RUNS, condor.JOBS)
    has_documents = any(list(store.find(collection, {}, fields=(), limit=1)) for collection in collections)
    return not has_documents and not store.dimension_values(TASK.name, "cluster", {})


def _documents(collection: Collection, reader: _Reader, store: Store, after: str) -> Items:
    while True:
        page, after = store.page(collection, after, _FIELDS)
        if not page:
            return
        found: defaultdict[tuple[str, bool], list[Fact]] = defaultdict(list)
        for document in page:
            try:
                for fact, has_left in reader(document.body):
                    found[fact.cluster, has_left].append(fact)
            except (msgspec.ValidationError, KeyError, TypeError) as error:
                place = f"{collection.name} document {document.id}"
                yield refusal(
                    BadInput(place, f"it is not a job's ({error})", "Load that job again from its scheduler.")
                )
        for (cluster, has_left), some in found.items():
            yield from facts.batches(cluster, some, have_left=has_left)
        yield Position(collection.name, after)


def _fact(body: Body, **changes: object) -> Fact:
    """Without the figures, which the ledger derives anew."""
    fields = {name: value for name, value in body.items() if name not in _DERIVED} | changes
    return Fact(*msgspec.structs.astuple(msgspec.convert(fields, Job)))


def _of_slurm(body: Body) -> Iterator[tuple[Fact, bool]]:
    # A document without it was made from the ledger.
    if "merged" in body:
        run = msgspec.convert(body["merged"], _Merged)
        fact = facts.of_slurm(body["cluster"], run.job, run.seen_at)
        has_left = run.missed_at > run.seen_at
        yield fact, has_left
        if fact.submitted_at and not run.document_id.endswith(f"#{fact.submitted_at}"):
            # It was first seen without its submit time, and so is also known under another id.
            start = fact.started_at if run.document_id.endswith(f"#{fact.started_at}") else None
            yield msgspec.structs.replace(fact, submitted_at=None, started_at=start), has_left


def history_ad(body: Body) -> HistoryAd:
    """The record that a document of an ended job or run was made from."""
    return msgspec.convert(_header(body), HistoryAd)


def _header(body: Body) -> Body:
    """A document has the header's evaluated fields, mostly under the same names, and the whole ad."""
    return body | {
        "id": body["job"],
        "universe": _UNIVERSES.get(body.get("universe", "")),
        "memory_bytes": body.get("peak_memory_bytes"),
        "classad": ad_json.encode(body["ad"]).decode(),
    }


def _of_history(body: Body) -> Iterator[tuple[Fact, bool]]:
    yield condor_facts.of_history(body["cluster"], history_ad(body)), False


def _of_queue(body: Body) -> Iterator[tuple[Fact, bool]]:
    own = {"reported_at": body["changed_at"], "status": _STATUSES.get(body["status"])}
    ad = msgspec.convert(_header(body) | own | {"cpu_user_seconds": body.get("cpu_seconds")}, JobAd)
    fact = condor_facts.of_queue(body["cluster"], ad)
    fact.seen_at = ad.reported_at
    yield fact, False


def _of_record(body: Body) -> Iterator[tuple[Fact, bool]]:
    """The ledger alone holds what Slurm said. What HTCondor said is in the documents of its ads."""
    if body["scheduler"] != "slurm" or not body["in_totals"]:
        return
    own = dict.fromkeys(["queue_wait_seconds", "badput_seconds", "samples_from", "samples_until"])
    own |= dict.fromkeys(body.get("from_samples", ()))
    fact = _fact(body, **own, id="", revision=0, in_totals=False, from_samples=(), shared_minutes=())
    fact.has_later_run = False
    # A first run may only be the first that a worker knew.
    fact.run = fact.run or None
    if has_left := fact.status == UNKNOWN:
        fact.status = "running" if fact.started_at else "pending"
    if fact.status in UNFINISHED:
        fact.wall_seconds = None
    yield fact, has_left


def _revisions(store: Store, after: str) -> Items:
    names = ["cluster", "job", "scheduler", "source", "run", "submitted_at", "started_at", "revision", "samples_from"]
    minutes_since = store.minutes_since()
    while True:
        page, after = store.page(LEDGER, after, names)
        if not page:
            return
        records = sorted((_fact(document.body) for document in page), key=lambda record: record.cluster)
        # A record cannot be made again without its minutes, so it stays as it is.
        records = [record for record in records if record.samples_from is None or record.samples_from >= minutes_since]
        for cluster, own in groupby(records, key=lambda record: record.cluster):
            for some in batched([record for record in own if record.source != "samples"], lambda r: 200 + len(r.job)):
                yield JobFacts(cluster, stored=some)
        yield Position(LEDGER.name, after)


def _statistics(family: Family, store: Store, after: str) -> Items:
    reached = msgspec.json.decode(after or '["", ""]', type=tuple[str, str])
    for cluster in store.dimension_values(family.name, "cluster", {}):
        jobs = store.dimension_values(family.name, "job", {"cluster": [cluster]}) if cluster >= reached[0] else []
        jobs = [job for job in jobs if (cluster, job) > reached]
        for first in range(0, len(jobs), JOBS_AT_ONCE):
            some = jobs[first : first + JOBS_AT_ONCE]
            yield from facts.minute_batches(cluster, _node_minutes(store, family, cluster, some))
            yield Position(family.name, msgspec.json.encode([cluster, some[-1]]).decode())


def _node_minutes(store: Store, family: Family, cluster: str, jobs: Sequence[str]) -> Iterator[NodeMinute]:
    measured, by = DEVICE_MEASURED.get(family.name, MEASURED), family.dimensions[1:]

    def of_metric(index: int) -> Iterator[tuple[int, tuple[str, ...], int, int, float]]:
        metric, statistic = measured[index]
        where = {"cluster": [cluster], "job": jobs}
        for row in store.minutes(MinuteSelection(metric, family.dimensions, where, by, Between())):
            # A step's tasks are added up.
            keys = row.keys[:-1] if family is TASK else row.keys
            yield row.minute, keys, index, row.statistic.count, getattr(row.statistic, statistic)

    rows = heapq.merge(*map(of_metric, range(len(measured))), key=lambda row: row[:2])
    for (minute, keys), own in groupby(rows, key=lambda row: row[:2]):
        sums: dict[int, float] = {}
        samples = 0
        for _, _, index, count, value in own:
            sums[index], samples = sums.get(index, 0) + value, samples + count
        values = list(map(sums.get, range(len(measured))))
        if family is TASK:
            job, step, instance = keys
            yield NodeMinute(job, minute, instance, step, samples, values[0], values[1], values[2], values[3])
        else:
            yield device_minute(keys, minute, samples, values)


def _step(collection: Collection, reader: _Reader) -> Step:
    return Step(collection.name, partial(_documents, collection, reader))


# All that a store from before the ledger knows of jobs. Only the first of these is ever written over.
BEFORE_THE_LEDGER = (
    _step(slurm.JOBS, _of_slurm),
    _step(condor.HISTORY, _of_history),
    _step(condor.RUNS, _of_history),
    _step(condor.JOBS, _of_queue),
    Step("statistics", partial(_statistics, TASK)),
)
EVERYTHING = (
    _step(LEDGER, _of_record),
    *BEFORE_THE_LEDGER,
    *(Step(name, partial(_statistics, FAMILIES[name])) for name in DEVICE_MEASURED),
)
# After the facts: it has each record replace the stored one, which must not happen while it is still poorer.
REVISIONS = Step("revisions", _revisions)
