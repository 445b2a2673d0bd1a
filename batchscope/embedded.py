"""The folds and sinks of the Kafka form, joined by function calls."""

import math
import sqlite3
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial

from batchscope.consumers import retention
from batchscope.consumers.sinks import configured
from batchscope.consumers.store import StoreSink
from batchscope.migration.source import migrate, read_first
from batchscope.processors import stages
from batchscope.processors.stages import Stage
from batchscope.producers import stored
from batchscope.runtime import database, logs
from batchscope.runtime.lifecycle import retry_until_available
from batchscope.runtime.pump import pump, report
from batchscope.runtime.settings import Settings
from batchscope.schemas import topics
from batchscope.schemas.dead_letters import DeadLetter
from batchscope.schemas.documents import Store
from batchscope.schemas.errors import Unavailable
from batchscope.schemas.job_facts import JobFacts
from batchscope.schemas.stream import Idle, RawRecord, Record, SavedPosition, Sink, Source, TimedFold
from batchscope.stores import progress
from batchscope.stores.sqlite.store import SqliteStore

EXPIRE_EVERY_SECONDS = 600
MAX_REFUSALS_KEPT = 10_000
RETRY_SECONDS = 2
LONGEST_COPY_SECONDS = 30


def run(
    settings: Settings,
    make_sources: Callable[[SavedPosition], Sequence[Source]],
    other_sinks: Sequence[Sink] = (),
    *,
    retry: bool = False,
) -> list[DeadLetter]:
    """Fill the data folder and any other sinks, and return the latest refusals.

    With retry=True, a sink whose server is down is retried until it answers.
    """
    with ExitStack() as stack:
        for sink in other_sinks:
            stack.callback(sink.close)
        stack.enter_context(database.folder_lock(settings.data, "another `batchscope run`"))
        connection = stack.enter_context(closing(database.connect(settings.data / database.STORE_FILE)))
        sinks = [StoreSink(SqliteStore(connection), settings), *other_sinks]
        pipeline = Pipeline(connection, settings, sinks, retry)
        stores = [sink.store for sink in sinks if isinstance(sink, StoreSink)]
        # Sources start now, so that those that buffer can do so meanwhile.
        sources = make_sources(pipeline.positions.get)
        # A server's documents first: the data folder's jobs go to the server too.
        for store in reversed(stores):
            pump([_retried(store, read_first, retry)], pipeline, settings.publish_seconds)
        migration = partial(migrate, steps=stored.BEFORE_THE_LEDGER, settle=pipeline.flush)
        pipeline.run([*(_retried(store, migration, retry) for store in stores), *sources])
        return list(pipeline.refused)


def relay(settings: Settings, make_sources: Callable[[SavedPosition], Sequence[Source]], sinks: Sequence[Sink]) -> None:
    """As `run`, for metrics alone and with no data folder: the folds' state ends with the process."""
    with ExitStack() as stack:
        for sink in sinks:
            stack.callback(sink.close)
        needed = [stage for stage in stages.IN_ONE_PROCESS if topics.STATISTICS in stage.outputs]
        # An empty name gives a database in a temporary file.
        pipeline = Pipeline(stack.enter_context(closing(sqlite3.connect(""))), settings, sinks, False, needed)
        pipeline.run(make_sources(pipeline.positions.get))


def temporary_ledger(store: Store) -> Store:
    """The ledger that migrating this store will give, for a reader that cannot write to it.

    Raises Unavailable for a server that holds more than can be read while someone waits.
    """
    connection, settings = sqlite3.connect("", check_same_thread=False), Settings()
    copy = SqliteStore(connection)
    pipeline = Pipeline(connection, settings, [StoreSink(copy, settings)], retry=False)
    deadline = math.inf if isinstance(store, SqliteStore) else time.monotonic() + LONGEST_COPY_SECONDS
    for step in stored.EVERYTHING:
        for item in step.read(store, ""):
            if time.monotonic() > deadline:
                cause = f"their jobs are not all in the ledger yet ({progress.of(store).records:,} records are)"
                raise Unavailable(store.place, cause, "Wait for `consume elasticsearch` or `run`, which moves them.")
            if isinstance(item, JobFacts):
                pipeline.checkpoint([item], {})
    pipeline.flush()
    return copy


def _retried(store: Store, migration: Callable[[Store], Source], retry: bool) -> Source:
    while True:
        try:
            return (yield from migration(store))
        except Unavailable:
            if not retry:
                raise
        retry_until_available(partial(progress.of, store))
        yield Idle(RETRY_SECONDS)


def server_sinks(settings: Settings) -> list[Sink]:
    """A sink for each server that the settings name."""
    return [sink.load().open(settings) for sink in configured(settings)]


class Pipeline:
    def __init__(
        self,
        connection: sqlite3.Connection,
        settings: Settings,
        sinks: Sequence[Sink],
        retry: bool,
        running: Sequence[Stage] = stages.IN_ONE_PROCESS,
    ) -> None:
        self._connection = connection
        self._settings = settings
        self._sinks = sinks
        self._retry = retry
        self.positions = database.Positions(connection)
        self._folds = {stage: stage.fold(connection, settings, False) for stage in running}
        self._expired_at = 0.0
        self._results_expired_at = -math.inf
        self.refused: deque[DeadLetter] = deque(maxlen=MAX_REFUSALS_KEPT)
        connection.commit()

    def run(self, sources: Sequence[Source]) -> None:
        pump(sources, self, self._settings.publish_seconds, self._settings.now)
        self.flush()

    def checkpoint(self, records: Sequence[RawRecord | DeadLetter], positions: Mapping[str, str]) -> None:
        """State, results and positions are one transaction, committed once the other sinks have their share."""
        with self._connection:
            # The alert service writes here too, which would void a transaction that began by reading.
            if not self._connection.in_transaction:
                self._connection.execute("BEGIN IMMEDIATE")
            self.refused += [record for record in records if isinstance(record, DeadLetter)]
            given: list[Record] = [record for record in records if not isinstance(record, DeadLetter)]
            self._write(given + stages.chain(self._folds, given))
            for key, value in positions.items():
                self.positions.put(key, value)
            self._expire()
        if given and self._retry:
            logs.once("The first records have been stored.")

    def flush(self) -> None:
        """Write what the folds hold back, without waiting for its time."""
        with self._connection:
            for fold in self._folds.values():
                for folded in fold.flush() if isinstance(fold, TimedFold) else ():
                    self._write(folded.results + stages.chain(self._folds, folded.results))
                    self._connection.commit()

    def _write(self, records: Sequence[Record]) -> None:
        letters = [record for record in records if isinstance(record, DeadLetter)]
        flowing = [record for record in records if not isinstance(record, DeadLetter)]
        for sink in self._sinks:
            letters += retry_until_available(partial(sink.write, flowing)) if self._retry else sink.write(flowing)
        for letter in letters:
            report(letter)
        self.refused += letters

    def _expire(self) -> None:
        if time.time() - self._expired_at > EXPIRE_EVERY_SECONDS:
            self._expired_at = time.time()
            for stage, fold in self._folds.items():
                if not stage.expire_with_results:
                    fold.expire(self._expired_at - self._settings.horizon_seconds)
        # Minutes and jobs are kept as long as their results, so that a late file completes them whenever it comes.
        if time.monotonic() - self._results_expired_at >= retention.EVERY_SECONDS and (
            expiry := retention.expiry(self._settings)
        ):
            self._results_expired_at = time.monotonic()
            for stage in self._folds:
                if stage.expire_with_results:
                    stage.expire_with_results(self._connection, expiry)
