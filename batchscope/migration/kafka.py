"""The migration of the Kafka form. The Elasticsearch consumer runs it, as it reaches both the store and the topics."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial

from batchscope.migration import source
from batchscope.processors.jobs import facts
from batchscope.producers import stored
from batchscope.runtime.kafka import admin, client, groups
from batchscope.runtime.kafka.admin import Layout
from batchscope.runtime.kafka.publisher import Publisher
from batchscope.runtime.kafka.reader import Reader
from batchscope.runtime.lifecycle import retry_until_available, stopping
from batchscope.runtime.pump import report
from batchscope.runtime.settings import Settings
from batchscope.schemas import topics
from batchscope.schemas.dead_letters import DeadLetter
from batchscope.schemas.documents import Store
from batchscope.schemas.errors import BatchscopeError
from batchscope.schemas.slurm_jobs import SlurmJobBatch
from batchscope.schemas.stream import Idle, Position, Source
from batchscope.schemas.topics import Topic
from batchscope.stores import progress

log = logging.getLogger(__name__)

WORKERS, CONSUMERS = "process", "elasticsearch"
LOOK_SECONDS = 1.0
RETRY_SECONDS = 5.0
# A worker that is starting with everything else takes about this long to join its group.
QUIET_LOOKS = 30
_NEEDS = admin.Needs([topics.SLURM_JOBS], [topics.JOB_FACTS, topics.DEAD_LETTERS])


class _Stopped(Exception):
    """The process was told to stop."""


@contextmanager
def beside(settings: Settings) -> Iterator[None]:
    """Migrates in the background, so that new data keeps flowing. Only the first step holds the consumer up."""
    with suppress(_Stopped):
        retry_until_available(partial(_begin, settings))
    thread = threading.Thread(target=_until_done, args=(settings,), name="migration", daemon=True)
    thread.start()
    yield
    # A Kafka client that calls back into a dying interpreter crashes it.
    thread.join(settings.kafka_timeout_seconds)


def _open(settings: Settings) -> Store:
    from batchscope.stores.elasticsearch.store import ElasticsearchStore  # the other consumers never need its client

    return ElasticsearchStore(settings)


def _begin(settings: Settings) -> None:
    with closing(_open(settings)) as store:
        reached = progress.of(store)
        if reached == progress.Progress() and stored.is_empty(store):
            progress.save(store, progress.Progress(began_empty=True))
        elif not reached.done:
            _send(settings, admin.ensure_topics(settings, _NEEDS), source.read_first(store))


def _until_done(settings: Settings) -> None:
    said = None
    while not stopping.wait(RETRY_SECONDS if said else LOOK_SECONDS):
        try:
            with closing(_open(settings)) as store:
                if not progress.of(store).done:
                    with closing(Reader(settings, CONSUMERS)) as reader:
                        _migrate(settings, store, reader)
            return
        except _Stopped:
            return
        except BatchscopeError as error:
            if said != error.cause and not stopping.is_set():
                log.warning("Older jobs are not in the ledger yet. %s Waiting for it.", error)
            said = error.cause


def _migrate(settings: Settings, store: Store, reader: Reader) -> None:
    layout = admin.ensure_topics(settings, _NEEDS)
    # What an old worker reads never reaches the ledger. So none may be left, and all that they made must be stored.
    _wait("every worker is of this release", partial(groups.runs_only_this_release, settings, WORKERS))
    _wait_until_read(settings, layout, reader, CONSUMERS, [topics.STATISTICS, topics.ADS, topics.HISTORY])

    def settle() -> None:
        _wait_until_read(settings, layout, reader, WORKERS, [topics.JOB_FACTS])
        _wait_until_read(settings, layout, reader, CONSUMERS, [topics.LEDGER])

    # The old consumer may not have stored all that the old workers had read of this topic.
    raw = stored.Step(topics.SLURM_JOBS.full_name(settings.prefix), partial(_raw_slurm_jobs, settings, layout, reader))
    _send(settings, layout, source.migrate(store, [*stored.BEFORE_THE_LEDGER, raw], settle))


def _send(settings: Settings, layout: Layout, items: Source) -> None:
    publisher = Publisher(settings, layout, retry=True)
    for item in items:
        if isinstance(item, Idle):
            publisher.confirm()
            if stopping.is_set():
                raise _Stopped
        elif not isinstance(item, Position):
            if isinstance(item, DeadLetter):
                report(item)
            publisher.send(item)


def _raw_slurm_jobs(settings: Settings, layout: Layout, reader: Reader, _: Store, after: str) -> stored.Items:
    name = topics.SLURM_JOBS.full_name(settings.prefix)
    first, offset = map(int, (after or "0 0").split())
    for partition in range(first, layout.partitions[topics.SLURM_JOBS]):
        start, end = reader.bounds(name, partition)
        for messages in reader.read(name, partition, max(start, offset if partition == first else 0), end):
            # The worker has refused what cannot be decoded.
            for batch in client.decode_all(((topics.SLURM_JOBS, message) for message in messages), settings)[0]:
                assert isinstance(batch, SlurmJobBatch)
                yield from (made for made in facts.of_batch(batch) if not isinstance(made, DeadLetter))
            yield Position(name, f"{partition} {messages[-1].offset + 1}")


def _wait_until_read(settings: Settings, layout: Layout, reader: Reader, group: str, read: Sequence[Topic]) -> None:
    """Until the group has committed all that these topics hold now."""
    places = [(topic.full_name(settings.prefix), n) for topic in read for n in range(layout.partitions[topic])]
    ends = {place: end for place in places for start, end in [reader.bounds(*place)] if start < end}
    with closing(Reader(settings, group)) as offsets:
        _wait(f"the group {group} has caught up", lambda: all(offsets.committed(*at) >= ends[at] for at in ends))


def _wait(condition: str, holds: Callable[[], bool]) -> None:
    looks = 0
    while not holds():
        if (looks := looks + 1) == QUIET_LOOKS:
            log.info("Older jobs are brought into the ledger once %s.", condition)
        if stopping.wait(LOOK_SECONDS):
            raise _Stopped
