"""What a busy site of 1,000 nodes costs in a year, multiplied out from a small one whose clock is advanced.

The load is that of `site_input`. It runs for seven hours, and the growth over the last four is what counts.
"""

import sqlite3
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from unittest.mock import patch

import httpx
from confluent_kafka import Producer

from batchscope import embedded
from batchscope.consumers.store import StoreSink
from batchscope.processors import stages
from batchscope.processors.minutes.fold import partials
from batchscope.processors.worker import restoring
from batchscope.processors.worker.shard import Connections, Shard
from batchscope.producers.files import paths
from batchscope.runtime import database
from batchscope.runtime.kafka import admin
from batchscope.runtime.kafka.publisher import Publisher
from batchscope.runtime.kafka.reader import Reader
from batchscope.runtime.settings import Settings
from batchscope.schemas import codec, topics
from batchscope.schemas.statistics import HOUR, MINUTE
from batchscope.schemas.stream import Record
from batchscope.stores.elasticsearch.store import ElasticsearchStore
from batchscope.stores.sqlite.store import SqliteStore
from benchmarks.bench_condor_history import history
from benchmarks.bench_queries import delete_indices
from benchmarks.measure import Figure, cpu_seconds
from benchmarks.services import search_url
from benchmarks.site_input import Site
from deploy.local import Kafka

NODES, SITE_NODES, ENDED_JOBS = 20, 1000, 5000
WARM_HOURS, MEASURED_HOURS, LOGGED_HOURS = 3, 4, 3
MINUTE_DAYS, DAYS = 14, 365
# A week's index is dropped whole, so on average half a week more is kept.
WAITING_DAYS = 3.5
_STAGES = {stage.name: stage for stage in stages.ALL}


def figures(scratch: Path) -> Iterator[Figure]:
    with ExitStack() as stack:
        url, prefix = search_url(stack), f"bench{uuid.uuid4().hex[:8]}"
        stack.callback(delete_indices, url, prefix)
        yield from _disk(Settings(data=scratch, elasticsearch=url, prefix=prefix))
        stack.callback(delete_indices, url, f"{prefix}x")
        yield from _ended_jobs(Settings(data=scratch / "ended", elasticsearch=url, prefix=f"{prefix}x"), scratch)
    with Kafka(quick_start=False) as kafka:
        yield from _recovery(Settings(data=scratch, kafka=kafka.bootstrap, kafka_partitions=1))


def _disk(settings: Settings) -> Iterator[Figure]:
    """Each minute is folded at once. Its stored bytes are the same as when it fills in six steps."""
    start = int(time.time()) // HOUR * HOUR - 24 * HOUR
    site, clock, sizes = Site(NODES), [float(start)], []
    with ExitStack() as stack:
        for name in ("time.time", "time.monotonic"):
            stack.enter_context(patch(name, lambda: clock[0]))
        folder = stack.enter_context(closing(database.connect(settings.data / database.STORE_FILE)))
        server = stack.enter_context(closing(ElasticsearchStore(settings)))
        sinks = [StoreSink(SqliteStore(folder), settings), StoreSink(server, settings)]
        pipeline, worker = embedded.Pipeline(folder, settings, sinks, retry=False), _Worker(settings)
        # A quarter past the hour, the last one has been compressed.
        stops = [start + hours * HOUR + 15 * MINUTE for hours in (WARM_HOURS, WARM_HOURS + MEASURED_HOURS)]
        for minute in range(start, stops[-1], MINUTE):
            clock[0] = minute + MINUTE
            records = [record for some in site.records(minute, minute + MINUTE) for record in some]
            pipeline.checkpoint(records, {})
            worker.apply(records)
            if clock[0] in stops:
                sizes.append((_tables(folder), worker.tables(), _indices(settings)))
    folder_day, worker_day, server_day = (
        {name: (after[name] - before.get(name, 0)) * 24 / MEASURED_HOURS / NODES for name in after}
        for before, after in zip(*sizes, strict=True)
    )

    yield from _profile("The data folder", folder_day)
    yield Figure("The data folder, for a node's day", sum(folder_day.values()) / 1e6, "MB", goal=5)
    yield from _profile("A worker's state", worker_day)
    # The hour that is filling is not compressed, and is four times as large at its end as when it was measured.
    filling = 4 * sum(size for name, size in sizes[-1][1].items() if "strips" in name) / NODES
    state = (sum(worker_day.values()) * settings.horizon_days + filling) * SITE_NODES
    yield Figure(f"The workers' state at the horizon, {SITE_NODES:,} nodes", state / 1e9, "GB", goal=10)
    yield from _profile("OpenSearch", server_day)
    minutes = sum(size for name, size in server_day.items() if name.startswith("statistics"))
    year = (minutes * (MINUTE_DAYS + WAITING_DAYS) + (sum(server_day.values()) - minutes) * DAYS) * SITE_NODES
    work = f"OpenSearch after a year, {SITE_NODES:,} nodes, with {MINUTE_DAYS} days of minutes"
    yield Figure(work, year / 1e9, "GB", goal=100)


def _ended_jobs(settings: Settings, scratch: Path) -> Iterator[Figure]:
    """All that a store keeps of an HTCondor job, with its whole ad."""
    (file := scratch / "history").write_text("".join(history(ENDED_JOBS)))
    assert not embedded.run(settings, lambda _: [paths.read([file], settings)], embedded.server_sinks(settings))
    with closing(database.connect(settings.data / database.STORE_FILE)) as folder:
        sizes = {"the data folder": _tables(folder), "OpenSearch": _indices(settings)}
    for store, own in sizes.items():
        yield Figure(f"An ended HTCondor job in {store}", sum(own.values()) / ENDED_JOBS / 1e3, "kB", goal=5.45)


def _profile(place: str, sizes: dict[str, float]) -> Iterator[Figure]:
    for name in sorted(sizes, key=sizes.__getitem__, reverse=True):
        if sizes[name] > 0.005 * sum(sizes.values()):
            yield Figure(f"{place}, for a node's day, {name}", sizes[name] / 1e6, "MB")


class _Worker:
    """The state of every stage, as one partition has it."""

    def __init__(self, settings: Settings) -> None:
        self._databases = {stage: sqlite3.connect("") for stage in stages.ALL}
        self._folds = {stage: stage.fold(own, settings, False) for stage, own in self._databases.items()}
        self._rollups = self._folds.pop(_STAGES["rollups"])

    def apply(self, records: Sequence[Record]) -> None:
        self._rollups.apply(_shares(stages.chain(self._folds, records)))

    def tables(self) -> dict[str, int]:
        return {
            f"{s.name} stage, {name}": size for s, own in self._databases.items() for name, size in _tables(own).items()
        }


def _shares(results: Sequence[Record]) -> list[Record]:
    return [piece for result in results for piece, _ in partials(result, 0, 1) or ()]


def _tables(connection: sqlite3.Connection) -> dict[str, int]:
    """With their indexes."""
    return dict(
        connection.execute("SELECT tbl_name, sum(pgsize) FROM dbstat JOIN sqlite_schema USING (name) GROUP BY 1")
    )


def _indices(settings: Settings) -> dict[str, int]:
    """Merged into one segment each, as old indices nearly are."""
    indices = f"{settings.elasticsearch}/{settings.prefix}-*"
    for step in ("_refresh", "_flush", "_forcemerge?max_num_segments=1", "_refresh"):
        httpx.post(f"{indices}/{step}", timeout=600).raise_for_status()
    sizes: dict[str, int] = {}
    for index, stats in (
        httpx.get(f"{indices}/_stats/segments?include_segment_file_sizes=true").json()["indices"].items()
    ):
        name = index.removeprefix(f"{settings.prefix}-").partition("-v1")[0]
        for file, own in stats["primaries"]["segments"]["file_sizes"].items():
            part = {"dvd": "columns", "fdt": "documents"}.get(file, "search terms")
            key = f"{name}, {part}" if name in ("statistics", "hours") else name
            sizes[key] = sizes.get(key, 0) + own["size_in_bytes"]
    return sizes


def _recovery(settings: Settings) -> Iterator[Figure]:
    """Shards with an empty disk, on the changelogs of a worker that has run until now."""
    layout, now = admin.ensure_topics(settings), int(time.time())
    publisher, site = Publisher(settings, layout, retry=False), Site(NODES)
    logged = _write_changelogs(settings, site, now - LOGGED_HOURS * HOUR, now)
    for batch in (batch for node in range(NODES) for batch in site.sample(node, now)):
        publisher.send(batch)
    publisher.confirm()

    def seconds(name: str, for_older_state: float = 0) -> float:
        stage = _STAGES[name]
        with closing(Reader(settings, "process")) as reader:
            shard = Shard(stage, 0, Connections(settings, layout, publisher, reader))
            shard.next_offset = logged if stage.input is topics.PARTIALS else 0
            end = reader.bounds(stage.input.full_name(settings.prefix), 0)[1]
            with closing(shard), patch.object(restoring, "TURN_SECONDS", for_older_state):
                return cpu_seconds(lambda: shard.process([], end), repeats=1) * SITE_NODES / NODES

    first = seconds("minutes") + seconds("rollups")
    work = f"After the workers' disks are lost, {SITE_NODES:,} nodes"
    yield Figure(f"{work}, until new minutes", first, "CPU s", goal=300)
    whole = (
        (first + seconds("minutes", HOUR) + seconds("rollups", HOUR)) / LOGGED_HOURS * 24 * (settings.horizon_days + 1)
    )
    yield Figure(f"{work}, the older minutes' state, meanwhile", whole / HOUR, "CPU hours")
    ledger = seconds("jobs") / LOGGED_HOURS * 24 * (settings.horizon_days + 1)
    yield Figure(f"{work}, until the ledger goes on", ledger / HOUR, "CPU hours")


def _write_changelogs(settings: Settings, site: Site, start: int, end: int) -> int:
    """Returns how many partial roll-ups there are."""
    producer, clock, shares = Producer({"bootstrap.servers": settings.kafka}), [0.0], 0
    with patch("time.time", lambda: clock[0]):
        folds = {stage: stage.fold(sqlite3.connect(""), settings, True) for stage in stages.IN_ONE_PROCESS}
        for step, records in enumerate(site.records(start // 10 * 10, end - 10)):
            clock[0], flowing = start + 10 * step + 10, list[Record](records)
            messages = []
            for stage, fold in folds.items():
                folded = fold.apply([record for record in flowing if topics.of(record) is stage.input])
                flowing += folded.results
                messages += [(stage.changelog, change) for change in folded.changes]
            messages += [(topics.PARTIALS, codec.encode(piece)) for piece in _shares(flowing)]
            for topic, value in messages:
                assert topic
                shares += topic is topics.PARTIALS
                producer.produce(topic.full_name(settings.prefix), value, timestamp=int(clock[0] * 1000))
            producer.poll(0)
    assert not producer.flush(60)
    return shares
