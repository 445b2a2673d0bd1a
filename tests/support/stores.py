"""Both stores, and rows of statistics to put in them."""

import json
import sqlite3
import urllib.request
from contextlib import closing, contextmanager

import numpy as np

from batchscope.runtime.settings import Settings
from batchscope.schemas.statistics import MetricColumns, StatBatch
from batchscope.stores.elasticsearch.store import ElasticsearchStore
from batchscope.stores.sqlite.store import SqliteStore

TASK_LEVEL = ["cluster", "job", "step", "instance", "task"]
# 2024-03-03T23:00:00Z, an hour before a new week.
T0 = 1_709_506_800


def batch(dimensions, rows, *, gauge=True, **fields):
    """From rows of (dimension values, minute, revision, {metric: samples}). Each row is one member."""
    entities = list(dict.fromkeys(tuple(row[0]) for row in rows))
    metrics = {}
    for name in dict.fromkeys(name for row in rows for name in row[3]):
        samples = [row[3].get(name, []) for row in rows]
        count = np.array([len(each) for each in samples])
        lowest, highest, summed = (np.array([float(f(each or [0])) for each in samples]) for f in (min, max, sum))
        total = summed / np.maximum(count, 1) if gauge else np.array([])
        metrics[name] = MetricColumns(count, lowest, highest, summed, total)
    return StatBatch(
        next(iter(metrics)).partition(".")[0],
        list(dimensions),
        [list(entity) for entity in entities],
        np.array([entities.index(tuple(row[0])) for row in rows]),
        np.array([row[1] for row in rows]),
        np.array([row[2] for row in rows]),
        metrics,
        **fields,
    )


def rest(url, method="GET", body=None):
    """Asks the search server without any of the product's code."""
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"content-type": "application/json"}, method=method)
    with urllib.request.urlopen(request, timeout=60) as reply:
        return json.load(reply)


@contextmanager
def sqlite_store():
    with closing(sqlite3.connect(":memory:")) as database:
        yield SqliteStore(database)


@contextmanager
def search_store(url, prefix):
    """Deletes its indices and templates afterwards."""
    try:
        with closing(ElasticsearchStore(Settings(elasticsearch=url, prefix=prefix))) as store:
            yield store
    finally:
        if indices := rest(f"{url}/{prefix}-*"):
            rest(f"{url}/{','.join(indices)}", "DELETE")
        for template in rest(f"{url}/_index_template")["index_templates"]:
            if template["name"].startswith(f"{prefix}-"):
                rest(f"{url}/_index_template/{template['name']}", "DELETE")
