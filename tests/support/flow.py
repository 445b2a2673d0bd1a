"""Records through every later stage in this process, crossing the codec wherever they would cross Kafka."""

import sqlite3
from contextlib import closing

from batchscope.consumers.graphite.paths import pool_points, statistics_points
from batchscope.consumers.influxdb.lines import statistics_lines
from batchscope.consumers.store import StoreSink
from batchscope.processors import stages
from batchscope.runtime.settings import Settings
from batchscope.schemas import codec, topics
from batchscope.schemas.pool_points import PoolPoints
from batchscope.schemas.statistics import StatBatch
from batchscope.stores.sqlite.store import SqliteStore

KAFKA_MESSAGE_BYTES = 1_000_000


def flow(records):
    """The folds' results and the sink's refusals. Raises if a stage is given, or gives, what it cannot take."""
    settings = Settings()
    records = list(map(_carried, records))
    with closing(sqlite3.connect(":memory:")) as database:
        folds = {stage: stage.fold(database, settings, True) for stage in stages.IN_ONE_PROCESS}
        results = stages.chain(folds, records)
        for fold in (fold for stage, fold in folds.items() if stage.timed):
            results += [result for folded in fold.flush() for result in folded.results]
        results = list(map(_carried, results))
        letters = StoreSink(SqliteStore(database), settings).write(records + results)
    for record in records + results:
        if isinstance(record, StatBatch):
            list(statistics_points("clusters.{cluster}", record))
            list(statistics_lines(record, {}))
        elif isinstance(record, PoolPoints):
            list(pool_points("clusters.{cluster}", record))
    return results + letters


def _carried(record):
    message = codec.encode(record)
    assert len(message) <= KAFKA_MESSAGE_BYTES, f"Kafka would reject this {type(record).__name__}"
    return codec.decode(topics.of(record), message, "a stage's own output")
