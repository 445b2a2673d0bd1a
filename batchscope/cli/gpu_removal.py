"""Removes a GPU workload: from a data folder, from a server, or from all that read Kafka."""

import logging
from contextlib import closing

from batchscope.consumers.gpu.workloads import WorkloadSink
from batchscope.processors.gpu.fold import WorkloadFold
from batchscope.query.gpu import workloads
from batchscope.runtime import database
from batchscope.runtime.settings import Settings
from batchscope.schemas.dead_letters import DeadLetter
from batchscope.schemas.documents import Store
from batchscope.schemas.errors import BatchscopeError, Forbidden
from batchscope.schemas.topics import WORKLOADS, Topic
from batchscope.schemas.workloads import WorkloadEvent, WorkloadResult
from batchscope.stores.sqlite.store import SqliteStore

log = logging.getLogger(__name__)


def from_data_folder(settings: Settings, removal: WorkloadEvent) -> None:
    """One transaction, which needs no lock on the folder: a `run` holds nothing of a workload in memory."""
    with closing(database.connect(settings.data / database.STORE_FILE)) as connection, connection:
        results = WorkloadFold(connection, settings).apply([removal]).results
        _check(removal, WorkloadSink(SqliteStore(connection), settings).write(results))


def from_server(store: Store, settings: Settings, removal: WorkloadEvent) -> None:
    # An importer's clock may be ahead of this one.
    imports = [version.sent_us for version in workloads.all_versions(store, {"workload": removal.key})]
    result = WorkloadResult(removal.team, removal.name, max([removal.sent_us, *imports]), removal=True)
    _check(removal, WorkloadSink(store, settings).write([result]))


def may_be_in_kafka(settings: Settings, removal: WorkloadEvent) -> bool:
    """False if the topic has no import of it since its last removal. True also for a user who may not read there."""
    from batchscope.runtime.kafka import admin, client
    from batchscope.runtime.kafka.reader import Reader

    name, key = WORKLOADS.full_name(settings.prefix), removal.key.encode()
    last: list[tuple[Topic, client.Message]] = []
    try:
        layout = admin.ensure_topics(settings, admin.Needs(read=[WORKLOADS], describe=["tail"]))
    except Forbidden:
        log.warning(
            "Cannot check that %s exists: that takes Read on %s, and Describe on the group tail.", key.decode(), name
        )
        return True
    partition = client.partition_for(key, layout.partitions[WORKLOADS])
    with closing(Reader(settings, "tail")) as reader:
        for messages in reader.read(name, partition, *reader.bounds(name, partition)):
            last = [(WORKLOADS, message) for message in messages if message.key == key][-1:] or last
    records, unreadable = client.decode_all(last, settings, skip_newer=True)
    return bool(unreadable) or any(isinstance(event, WorkloadEvent) and not event.removal for event in records)


def through_kafka(settings: Settings, removal: WorkloadEvent) -> None:
    """Returns once the broker has it. The worker and the consumers do the rest."""
    from batchscope.runtime.kafka.publisher import KafkaDestination

    destination = KafkaDestination(settings, retry=False)
    destination.connect()
    destination.checkpoint([removal], {})


def _check(removal: WorkloadEvent, refused: list[DeadLetter]) -> None:
    if refused:
        raise BatchscopeError(removal.key, f"its removal was not recorded ({refused[0].reason})", "Remove it again.")
