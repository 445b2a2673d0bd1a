"""A year of a million jobs on both stores: its usage by user and month, and an export of them all.

The ledger's records are written by its sink, without the fold. TEST_ELASTICSEARCH names the search server; without it a
local OpenSearch is started.
"""

import random
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from msgspec import structs

from batchscope.consumers.ledger import LedgerSink
from batchscope.processors.jobs.figures import derived
from batchscope.runtime import database
from batchscope.runtime.settings import Settings
from batchscope.schemas.documents import Store
from batchscope.schemas.job import Job
from batchscope.stores import progress
from batchscope.stores.elasticsearch.store import ElasticsearchStore
from batchscope.stores.sqlite.store import SqliteStore
from benchmarks.bench_queries import delete_indices, serving
from benchmarks.measure import Figure, usage_of
from benchmarks.services import batchscope, search_url

JOBS, USERS, AT_ONCE = 1_000_000, 500, 5000
START, YEAR = 1_735_689_600, 365 * 86400
QUESTION = ["usage", "--by", "user", "--period", "month", "--start", "2025-01", "--end", "2026-01", "--format", "csv"]


def figures(scratch: Path) -> Iterator[Figure]:
    with closing(database.connect(scratch / database.STORE_FILE)) as connection, connection:
        fill(SqliteStore(connection))
    yield from measure("SQLite", ["--data", str(scratch)])
    with ExitStack() as stack:
        url = search_url(stack)
        prefix = f"bench{uuid.uuid4().hex[:8]}"
        stack.callback(delete_indices, url, prefix)
        with closing(ElasticsearchStore(Settings(elasticsearch=url, prefix=prefix))) as store:
            fill(store)
        yield from measure("search server", ["--elasticsearch", url, "--prefix", prefix])


def fill(store: Store) -> None:
    chance, sink = random.Random(1), LedgerSink(store, slurm_index=False)
    progress.save(store, progress.Progress(done=True))
    for first in range(0, JOBS, AT_ONCE):
        assert not sink.write([_job(number, chance) for number in range(first, first + AT_ONCE)])


def _job(number: int, chance: random.Random) -> Job:
    """Half run for under 20 minutes, and the longest for a week. A few users have most of the jobs."""
    submitted, user = START + number * YEAR // JOBS, int(USERS * chance.random() ** 3)
    start, wall = submitted + chance.randrange(600), min(round(chance.lognormvariate(7, 2)) + 1, 7 * 86400)
    job = Job(
        "alpha", str(number), "slurm", "failed" if chance.random() < 0.1 else "completed", 0, name=f"job-{number}"
    )
    job.id, job.revision, job.in_totals, job.source = f"alpha/{number}#{submitted}", 1, True, "accounting"
    job.user, job.group, job.account, job.qos = f"user{user}", "lab", f"lab{user % 40}", "normal"
    job.partition, job.nodes, job.node_count = chance.choice(["short", "long", "gpu"]), f"node{number % 1000:03}", 1
    job.submitted_at = job.eligible_at = submitted
    job.started_at, job.ended_at, job.seen_at = start, start + wall, start + wall
    job.cores = job.request_cpus = cores = float(chance.choice([1, 4, 16]))
    job.memory_bytes = job.request_memory_bytes = 2.0**33
    job.wall_seconds, job.cpu_seconds, job.badput_seconds = float(wall), cores * wall * chance.random(), 0.0
    job.peak_memory_bytes, job.time_limit_seconds = float(chance.randrange(2**33)), 7 * 86400.0
    job.gpus = 1.0 if job.partition == "gpu" else None
    return structs.replace(job, **derived(job))


def measure(store: str, flags: Sequence[str]) -> Iterator[Figure]:
    times = sorted(_timed(batchscope(*QUESTION, *flags)) for _ in range(5))
    yield Figure(f"{store}, a year's usage by user and month, the whole command, median", times[2], "s", goal=2)
    yield Figure("floor: the same command for a day", _timed(batchscope(*QUESTION, "--end", "2025-01-02", *flags)), "s")

    export = ["jobs", "--all", "--whole", *flags]
    for form in ("csv", "jsonl"):
        few = usage_of(_discarding(batchscope(*export, "--format", form, "--since", "2025-12-01")))
        began = time.monotonic()
        whole = usage_of(_discarding(batchscope(*export, "--format", form)))
        work = f"{store}, the command's export as {form}"
        yield Figure(work, (time.monotonic() - began) / JOBS * 1e6, "µs a job", goal=50)
        yield Figure(work, whole.peak_bytes / 1e6, "MB", "a twelfth of the jobs", few.peak_bytes / 1e6, 1.2)

    with serving(flags) as client:
        began, lines, waits = time.monotonic(), 0, list[float]()
        with client.stream("GET", "/api/v1/jobs", params={"whole": True, "format": "csv"}) as reply:
            for block in reply.iter_bytes():
                lines += block.count(b"\n")
                if lines > len(waits) * JOBS / 20:
                    waits.append(client.get("/api/v1/jobs/7").raise_for_status().elapsed.total_seconds())
        assert lines == JOBS + 1
        yield Figure(f"{store}, the API's export as csv", (time.monotonic() - began) / JOBS * 1e6, "µs a job", goal=50)
        yield Figure(f"{store}, the slowest of {len(waits)} reports during that export", max(waits) * 1e3, "ms")


def _timed(command: Sequence[str | Path]) -> float:
    began = time.monotonic()
    assert "user7," in usage_of(command).stdout
    return time.monotonic() - began


def _discarding(command: Sequence[str | Path]) -> list[str | Path]:
    return ["sh", "-c", 'exec "$@" > /dev/null', "sh", *command]
