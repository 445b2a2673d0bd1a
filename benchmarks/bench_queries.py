"""The API's answers, through a real `serve`, from the data folder and from a search server.

The time is the clock's, since most of it may be spent in a server. TEST_ELASTICSEARCH names the search server;
without it a local OpenSearch is started.
"""

import os
import re
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import httpx
import numpy as np

from batchscope.runtime import database
from batchscope.runtime.settings import Settings
from batchscope.schemas.catalogue import FAMILIES
from batchscope.schemas.statistics import MetricColumns, StatBatch
from batchscope.stores.elasticsearch.store import ElasticsearchStore
from batchscope.stores.sqlite.store import SqliteStore
from benchmarks.measure import Figure
from deploy.local import OpenSearch

START = 1_709_510_400
HOUR, DAY, WEEK = 60, 1440, 10_080  # in minutes
NODES, TASKS = 1000, 4
RSS, CPU = "task.rss_bytes", "host.cpu_used_percent"
# All of a day's 1.44 million documents would take many minutes to index on a small machine.
NODE_MINUTES_IN_SEARCH = 3 * HOUR


def figures(scratch: Path) -> Iterator[Figure]:
    with closing(database.connect(scratch / database.STORE_FILE)) as connection:
        for batch in _batches(DAY):
            SqliteStore(connection).put_statistics([batch])
            connection.commit()
        while not SqliteStore(connection).merge_hours():
            connection.commit()
        connection.commit()
    yield from _ask("SQLite", DAY, "--data", str(scratch))

    prefix = f"bench{uuid.uuid4().hex[:8]}"
    with ExitStack() as stack:
        url = os.environ.get("TEST_ELASTICSEARCH") or stack.enter_context(OpenSearch()).url
        stack.callback(delete_indices, url, prefix)
        with closing(ElasticsearchStore(Settings(elasticsearch=url, prefix=prefix))) as store:
            for batch in _batches(NODE_MINUTES_IN_SEARCH):
                assert not store.put_statistics([batch])
        yield from _ask("search server", NODE_MINUTES_IN_SEARCH, "--elasticsearch", url, "--prefix", prefix)


def _ask(store: str, node_minutes: int, *flags: str) -> Iterator[Figure]:
    job = {"metric": RSS, "where": "job=1", "end": START + WEEK * 60, "limit": 10_000}
    day = {"metric": CPU, "start": START, "end": START + DAY * 60}
    nodes, held = day | {"by": "instance"}, f"({node_minutes // HOUR} h of the nodes' rows stored)"
    questions = [
        ("a week of one job, 10,080 minutes in two pages", job, 2, WEEK),
        ("a week of one job, by task and hour", job | {"by": "task", "period": "1h"}, 1, TASKS * WEEK // HOUR),
        ("a day of 1,000 nodes, the cluster's minutes", day | {"limit": DAY}, 1, DAY),
        (f"a day by node and minute, one page {held}", nodes, 1, NODES),
        (f"a day by node and hour, one page {held}", nodes | {"period": "1h"}, 1, NODES),
        (f"a day by node, the whole day in one row each {held}", nodes | {"period": "1d"}, 1, NODES),
    ]
    with serving(flags) as client:
        for work, parameters, pages, rows in questions:
            runs = []
            for run in range(3):
                # A filter of its own that removes nothing keeps each run out of the search server's cache.
                fresh = f"where=cluster=c&where=cluster=other{run}"
                url = f"/api/v1/statistics?{fresh}&" + "&".join(f"{k}={v}" for k, v in parameters.items())
                began, count, token = time.perf_counter(), 0, ""
                for _ in range(pages):
                    page = client.get(f"{url}&token={token}").raise_for_status().json()
                    count, token = count + len(page["rows"]), page["next_token"]
                runs.append(time.perf_counter() - began)
                assert count == rows, (work, count)
            yield Figure(f"{store}: {work}", min(runs), "s", goal=1)


def _batches(node_minutes: int) -> Iterator[StatBatch]:
    """Each level as the minute fold stores it, with all the family's metrics."""
    tasks = [["c", "1", "0", "node0000", str(task)] for task in range(TASKS)]
    yield batch_of("task", tasks, range(WEEK))
    yield batch_of("task", [["c", "1"]], range(WEEK))
    yield batch_of("host", [["c"]], range(DAY))
    for first in range(0, NODES, 20):
        yield batch_of("host", [["c", "all", f"node{n:04}"] for n in range(first, first + 20)], range(node_minutes))


def batch_of(family: str, entities: list[list[str]], minutes: range) -> StatBatch:
    size = len(entities) * len(minutes)
    value, ones = np.random.default_rng(size).uniform(1, 99, size).round(2), np.ones(size, np.int64)
    metrics = {
        name: MetricColumns(ones, value, value, value, value if metric.kind == "gauge" else np.array([]))
        for name, metric in FAMILIES[family].metrics.items()
    }
    entity, minute = np.divmod(np.arange(size), len(minutes))
    dimensions = list(FAMILIES[family].dimensions[: len(entities[0])])
    return StatBatch(family, dimensions, entities, entity, START + (minutes.start + minute) * 60, ones, metrics)


@contextmanager
def serving(flags: Sequence[str]) -> Iterator[httpx.Client]:
    command = [sys.executable, "-m", "batchscope", "serve", "--port", "0", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr is not None
            address = re.search(r"http://\S+", said := server.stderr.readline())
            assert address, said
            with httpx.Client(base_url=address[0], timeout=120, trust_env=False) as client:
                yield client
        finally:
            server.terminate()


def delete_indices(url: str, prefix: str) -> None:
    for index in httpx.get(f"{url}/{prefix}-*/_alias").json():
        httpx.delete(f"{url}/{index}", timeout=60)
    httpx.delete(f"{url}/_index_template/{prefix}-*", timeout=60)
