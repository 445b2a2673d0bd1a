"""Each page through a real `serve`, with a year of a million jobs and a day of 1,000 nodes that run jobs.

The store has every row that the pages read: the day of the cluster, of its 100 users' queues and of one node, and the
last minutes of all nodes.
"""

import tempfile
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from batchscope import embedded
from batchscope.consumers.store import StoreSink
from batchscope.demo import rocm, story
from batchscope.runtime import database
from batchscope.runtime.settings import Settings
from batchscope.schemas.documents import Store
from batchscope.schemas.slurm_jobs import SlurmJob, SlurmJobBatch
from batchscope.schemas.statistics import HOUR
from batchscope.schemas.stream import RawRecord
from batchscope.stores.elasticsearch.store import ElasticsearchStore
from batchscope.stores.sqlite.store import SqliteStore
from benchmarks import bench_usage
from benchmarks.bench_queries import DAY, START, batch_of, delete_indices, serving
from benchmarks.measure import Figure
from benchmarks.services import search_url
from benchmarks.site_input import CLUSTER, Site, node_name

NODES, USERS, ARRAY = 1000, 100, 9_000_000
YEAR = "start=2025-01&end=2026-01"
PAGES = {
    "the cluster": f"/?cluster={CLUSTER}",
    "the cluster, a week that has this one day": f"/?cluster={CLUSTER}&range=7d",
    "all jobs": "/jobs",
    "running jobs": "/jobs?status=running",
    "all jobs by CPU use": "/jobs?sort=cpu_efficiency",
    "the jobs of the busiest user": "/jobs?user=user0",
    "the jobs that ran at a moment": "/jobs?was=running&since=2025-06-01T12:00&until=2025-06-01T12:05",
    "a report": "/jobs/report?job=500000",
    "an array of 1,000": f"/jobs/array?id={ARRAY}",
    "the busiest user": "/user?name=user0",
    "a node": f"/node?cluster={CLUSTER}&name={node_name(0)}",
    "a month's usage by user": "/usage?start=2025-11&end=2025-12",
    "a year's usage by month": f"/usage?by=&period=month&{YEAR}",
    "a year's usage by user and month": f"/usage?period=month&{YEAR}",
    "a year's usage by account and month": f"/usage?by=account&period=month&{YEAR}",
    "a year's usage by partition": f"/usage?by=partition&{YEAR}",
    "alerts": "/alerts",
    "a GPU workload beside its baseline": "/gpu?baseline=ml/synthetic-training@1",
}


def figures(scratch: Path) -> Iterator[Figure]:
    with closing(database.connect(scratch / database.STORE_FILE)) as connection, connection:
        bench_usage.fill(SqliteStore(connection))
        add_the_present(SqliteStore(connection))
    yield from measure("SQLite", ["--data", str(scratch)])
    with ExitStack() as stack:
        url, prefix = search_url(stack), f"bench{uuid.uuid4().hex[:8]}"
        stack.callback(delete_indices, url, prefix)
        with closing(ElasticsearchStore(Settings(elasticsearch=url, prefix=prefix))) as store:
            bench_usage.fill(store)
            add_the_present(store)
        yield from measure("search server", ["--elasticsearch", url, "--prefix", prefix])


def add_the_present(store: Store) -> None:
    now, site = int(time.time()) // 60 * 60, Site(NODES)
    day = range((now - START) // 60 - DAY, (now - START) // 60 - 2)
    with patch("time.time", return_value=now - HOUR):
        for family, entity in (("host", []), ("queue", []), ("sinfo", ["mixed"]), ("host", ["rack0", node_name(0)])):
            store.put_statistics([batch_of(family, [[CLUSTER, *entity]], day)])
        for user in range(USERS):
            queues = [[CLUSTER, "long", f"lab{user % 20}", f"user{user}", state] for state in ("running", "pending")]
            store.put_statistics([batch_of("queue", queues, day)])
    records: list[RawRecord] = [*site.poll(now // HOUR * HOUR), _array(now)]
    records += [record for at in (now - 120, now - 60) for some in site.records(at, at + 10) for record in some]
    with tempfile.TemporaryDirectory() as folder:
        settings = Settings(data=Path(folder) / "data")
        profiles = rocm.records(story.day(now), Path(folder), replace(settings, cluster=CLUSTER))
        with patch.object(store, "close"):
            assert not embedded.run(settings, lambda _: [iter(records), profiles], [StoreSink(store, settings)])
    while not store.merge_hours():
        pass


def _array(now: int) -> SlurmJobBatch:
    members = [SlurmJob(id=str(ARRAY + n), state="completed", accounted=True, array_tasks=str(n)) for n in range(1000)]
    for number, job in enumerate(members):
        job.array_job, job.submitted_at, job.started_at, job.ended_at = str(ARRAY), now - HOUR, now - HOUR, now - 60
        job.user, job.cpus, job.memory_bytes = "user0", 4, 2**34
        job.cpu_seconds, job.peak_memory_bytes = 3000 + number, 2**30 + number * 2**20
    return SlurmJobBatch(CLUSTER, now, members)


def measure(store: str, flags: Sequence[str]) -> Iterator[Figure]:
    with serving(flags) as client:
        for name, path in PAGES.items():
            took = []
            for _ in range(5):
                # A search server would otherwise answer from its cache.
                if "--elasticsearch" in flags:
                    client.post(f"{flags[1]}/{flags[3]}-*/_cache/clear?request=true").raise_for_status()
                took.append(client.get(path).raise_for_status().elapsed.total_seconds())
            yield Figure(f"{store}, {name}, median", sorted(took)[2], "s", goal=1)
