"""A year's chart of the cluster through a real `serve`, from hours that each store has made of a year's minutes."""

import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from unittest.mock import patch

from batchscope.runtime import database
from batchscope.runtime.settings import Settings
from batchscope.schemas.documents import Store
from batchscope.stores.elasticsearch.store import ElasticsearchStore
from batchscope.stores.sqlite.store import SqliteStore
from benchmarks.bench_queries import CPU, DAY, START, batch_of, delete_indices, serving
from benchmarks.measure import Figure
from benchmarks.services import search_url

DAYS = 365


def figures(scratch: Path) -> Iterator[Figure]:
    with closing(database.connect(scratch / database.STORE_FILE)) as connection, connection:
        yield _fill("SQLite", SqliteStore(connection))
    yield from _ask("SQLite", ["--data", str(scratch)])
    with ExitStack() as stack:
        url, prefix = search_url(stack), f"bench{uuid.uuid4().hex[:8]}"
        stack.callback(delete_indices, url, prefix)
        with closing(ElasticsearchStore(Settings(elasticsearch=url, prefix=prefix))) as store:
            yield _fill("search server", store)
        yield from _ask("search server", ["--elasticsearch", url, "--prefix", prefix])


def _fill(name: str, store: Store) -> Figure:
    """Only the cluster's own rows, which are all that its chart reads however many nodes it has."""
    with patch("time.time", return_value=time.time() - 3600):
        for day in range(DAYS):
            assert not store.put_statistics([batch_of("host", [["c"]], range(day * DAY, (day + 1) * DAY))])
    began = time.monotonic()
    while not store.merge_hours():
        pass
    return Figure(f"{name}, making hours", (time.monotonic() - began) / (DAYS * DAY) * 1e6, "µs a minute's row")


def _ask(name: str, flags: Sequence[str]) -> Iterator[Figure]:
    with serving(flags) as client:
        for period, rows in (("1d", DAYS), ("1h", DAYS * 24)):
            took = []
            for run in range(5):
                # A filter of its own that removes nothing keeps each run out of the search server's cache.
                where = ["cluster=c", f"cluster=other{run}"]
                span = {"start": str(START), "end": str(START + DAYS * DAY * 60), "limit": "10000"}
                asked: dict[str, str | list[str]] = {"metric": CPU, "where": where, "period": period, **span}
                reply = client.get("/api/v1/statistics", params=asked).raise_for_status()
                assert [row["count"] for row in reply.json()["rows"]] == [DAYS * DAY // rows] * rows
                took.append(reply.elapsed.total_seconds())
            yield Figure(f"{name}, a year of the cluster by {period}, median", sorted(took)[2], "s", goal=1)
