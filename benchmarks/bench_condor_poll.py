"""CPU per job from a live queue to Graphite points, against the floor of query, printJson and parse."""

import os
import sqlite3
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from unittest.mock import patch

import htcondor2
import msgspec

from batchscope.consumers.graphite.sink import GraphiteSink
from batchscope.processors.condor.fold import PollFold
from batchscope.producers.condor import headers, pool
from batchscope.runtime.settings import Settings
from batchscope.schemas import codec
from batchscope.schemas.ads import JOBS, PollEvent
from batchscope.schemas.stream import Idle
from benchmarks.measure import Figure, cpu_seconds
from deploy.local import CondorPool

REPEATS = 10
USERS = 50
CLUSTERS_EACH = 10
CLUSTER_JOBS = 100
TOTAL = USERS * CLUSTERS_EACH * CLUSTER_JOBS
# Jobs that are alike share work, so the queue's shape matters. In the second, as when all jobs run, none are alike.
SHAPES = (
    (f"in clusters of {CLUSTER_JOBS}", "$(Cluster)", 1.5),
    ("that all differ", "$(Cluster) * 1000 + $(Process)", None),
)


def figures(scratch: Path) -> Iterator[Figure]:
    for shape, memory, goal in SHAPES:
        # No slot has this many CPUs, so the jobs stay idle. The disk request is HTCondor's default, an expression.
        cluster = f"executable = /bin/sleep\nrequest_cpus = 512\nmb = {memory}\nrequest_memory = $INT(mb)\n"
        with CondorPool(["NEGOTIATOR_INTERVAL = 3600"]) as server, patch.dict(os.environ, server.env()):
            for user in range(USERS):
                for _ in range(CLUSTERS_EACH):
                    server.run("condor_submit", user=f"user{user}", stdin=f"{cluster}queue {CLUSTER_JOBS}\n")
            yield _figure(server, shape, goal)


def _figure(server: CondorPool, shape: str, goal: float | None) -> Figure:
    htcondor2.reload_config()
    # In turns, so that a slow spell of the machine does not fall on one side alone.
    sides = (partial(_poll, server.address), partial(_floor, server.address))
    turns = [[cpu_seconds(side, repeats=1) for side in sides] for _ in range(REPEATS)]
    ours, floor = map(min, zip(*turns, strict=True))
    work = f"a live queue of {TOTAL:,} jobs {shape} to Graphite points"
    return Figure(work, ours / TOTAL * 1e6, "µs a job", "query, printJson and parse", floor / TOTAL * 1e6, goal)


def _poll(address: str) -> None:
    """The start of the query processes is included."""
    settings = Settings(pool=address, pool_sections=("jobs",), whole_ads=False, poll_timeout_seconds=300)
    points: dict[str, float] = {}
    fold = PollFold(sqlite3.connect(":memory:"), settings)
    sink = GraphiteSink(settings, lambda sent: points.update((path, value) for path, _, value in sent))
    for item in pool.poll(settings, lambda _: None, once=True):
        if isinstance(item, Idle):
            time.sleep(item.seconds)
        elif isinstance(item, PollEvent):
            codec.check(item, item.key)
            sink.write(fold.apply([item]).results)
    assert points["clusters.mypool.jobs.totals.idle.totals.count"] == TOTAL


def _floor(address: str) -> None:
    schedd = htcondor2.Schedd(htcondor2.Collector(address).locateAll(htcondor2.DaemonType.Schedd)[0])
    parsed = sum(bool(msgspec.json.decode(ad.printJson())) for ad in schedd.query("true", headers.NEEDED[JOBS].split()))
    assert parsed == TOTAL
