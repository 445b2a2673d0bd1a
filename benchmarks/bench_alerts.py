"""A round of the alert service over 50,000 running jobs, and a replay of 30 days of a site that runs 4,000.

Every job has samples and lasts 1 to 7 hours. One in twenty idles, and one in ten fails. The records are written by the
ledger's sink, without the fold. The search server's replay is of 3 days. TEST_ELASTICSEARCH names that server; without
it a local OpenSearch is started.
"""

import itertools
import os
import random
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

from msgspec import structs

from batchscope.consumers.ledger import LedgerSink
from batchscope.processors.jobs.figures import derived
from batchscope.runtime import database
from batchscope.runtime.settings import Settings
from batchscope.schemas.collections.ledger import HOURS
from batchscope.schemas.documents import Store
from batchscope.schemas.job import HOUR, Job, JobHour
from batchscope.stores import progress
from batchscope.stores.elasticsearch.store import ElasticsearchStore
from batchscope.stores.opening import open_store
from batchscope.stores.sqlite.store import SqliteStore
from benchmarks.bench_queries import delete_indices
from benchmarks.measure import Figure, cpu_seconds, usage_of
from benchmarks.services import batchscope
from deploy.local import OpenSearch

USERS, GIB = 500, 2.0**30
# A round takes the present from the clock, so its samples reach this far beyond the time at which filling begins.
FILLING_SECONDS = 900


def figures(scratch: Path) -> Iterator[Figure]:
    with ExitStack() as stack:
        yield from _round("SQLite", Settings(data=scratch / "round"))
        yield from _replay("SQLite", Settings(data=scratch / "replay"), 30)
        url = os.environ.get("TEST_ELASTICSEARCH") or stack.enter_context(OpenSearch()).url
        first, second = (Settings(data=scratch, elasticsearch=url, prefix=f"bench{uuid.uuid4().hex[:8]}") for _ in "12")
        for settings in (first, second):
            stack.callback(delete_indices, url, settings.prefix)
        yield from _round("search server", first)
        yield from _replay("search server", second, 3)


def _round(store: str, settings: Settings) -> Iterator[Figure]:
    _fill(settings, 50_000, 7 * HOUR)
    used = usage_of(batchscope("alerts", "--send", "--once", *_flags(settings), "--data", str(settings.data)))
    raised = usage_of(batchscope("alerts", "--format", "jsonl", *_flags(settings))).stdout.count("idle_cores")
    assert raised > 1000
    work = f"{store}, the command's round over 50,000 running jobs, of which {raised:,} idle"
    yield Figure(work, used.cpu_seconds, "CPU s", goal=10)
    yield Figure(work, used.peak_bytes / 1e6, "MB")


def _replay(store: str, settings: Settings, days: int) -> Iterator[Figure]:
    _fill(settings, 4000, days * 24 * HOUR)
    began = time.monotonic()
    used = usage_of(batchscope("alerts", "--start", f"{days}d", "--format", "jsonl", *_flags(settings)))
    work = f"{store}, a replay of {days} days with 4,000 running jobs, {used.stdout.count(chr(10)):,} alerts"
    yield Figure(work, time.monotonic() - began, "s", goal=10 * days)
    with closing(open_store(settings)) as opened:
        floor = cpu_seconds(lambda: sum(1 for _ in opened.find(HOURS, {})), repeats=1)
    yield Figure("floor: reading those jobs' hours", floor, "CPU s")


def _flags(settings: Settings) -> list[str]:
    if settings.elasticsearch:
        return ["--elasticsearch", settings.elasticsearch, "--prefix", settings.prefix]
    return ["--data", str(settings.data)]


def _fill(settings: Settings, running: int, seconds: int) -> None:
    with ExitStack() as stack:
        if settings.elasticsearch:
            store: Store = stack.enter_context(closing(ElasticsearchStore(settings)))
        else:
            connection = stack.enter_context(closing(database.connect(settings.data / database.STORE_FILE)))
            store = SqliteStore(stack.enter_context(connection))
        progress.save(store, progress.Progress(done=True))
        sink, now = LedgerSink(store, slurm_index=False), int(time.time())
        records = _records(running, now - seconds, now)
        while some := list(itertools.islice(records, 10_000)):
            assert not sink.write(some)


def _records(running: int, start: int, now: int) -> Iterator[Job | JobHour]:
    chance, count = random.Random(1), running * (now - start) // (4 * HOUR)
    for number in range(count):
        began, user = start + number * (now - start) // count, int(USERS * chance.random() ** 3)
        end, busy = began + chance.randrange(HOUR, 7 * HOUR), 0.1 if chance.random() < 0.05 else 3.5
        status = "running" if end > now else "failed" if chance.random() < 0.1 else "completed"
        job = Job("alpha", str(number), "slurm", status, 0, name=f"job-{user}", user=f"user{user}", account="lab")
        job.id, job.revision, job.in_totals = f"alpha/{number}#{began}", 1, True
        job.nodes, job.node_count, job.partition = f"node{number % (running // 16):04}", 1, "cpu"
        job.submitted_at, job.started_at, job.seen_at = began, began, min(end, now)
        job.ended_at, job.source = (end, "accounting") if end <= now else (None, "queue")
        job.cores, job.request_cpus, job.memory_bytes, job.peak_memory_bytes = 4.0, 4.0, 8 * GIB, 4 * GIB
        job.wall_seconds, job.cpu_seconds = float(job.seen_at - began), busy * (job.seen_at - began)
        yield structs.replace(job, **derived(job))
        yield from _hours(job, began, end if end <= now else now + FILLING_SECONDS, busy)


def _hours(job: Job, start: int, end: int, busy: float) -> Iterator[JobHour]:
    for hour in range(start // HOUR * HOUR, end, HOUR):
        first, last = max(hour, start) // 60, (min(hour + HOUR, end) - 1) // 60
        yield JobHour(
            id=f"{job.id}@{hour}",
            revision=1,
            record=job.id,
            cluster=job.cluster,
            job=job.job,
            hour=hour,
            minutes=last - first + 1,
            node_minutes=last - first + 1,
            last_minute=60 * last,
            cores=busy,
            peak_memory_bytes=4 * GIB,
            node_peak_memory_bytes=4 * GIB,
            last_node_memory_bytes=4 * GIB,
        )
