"""Removes a GPU workload: from a data folder, from a server, or from all that read Kafka."""

from contextlib import closing

from batchscope.consumers.gpu.workloads import WorkloadSink
from batchscope.processors.gpu.fold import WorkloadFold
from batchscope.query.gpu import workloads
from batchscope.runtime import database
from batchscope.runtime.settings import Settings
from batchscope.schemas.dead_letters import DeadLetter
from batchscope.schemas.documents import Store
from batchscope.schemas.errors import BatchscopeError
from batchscope.schemas.workloads import WorkloadEvent, WorkloadResult
from batchscope.stores.sqlite.store import SqliteStore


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


def through_kafka(settings: Settings, removal: WorkloadEvent) -> None:
    """Returns once the broker has it. The worker and the consumers do the rest."""
    from batchscope.runtime.kafka.publisher import KafkaDestination

    destination = KafkaDestination(settings, retry=False)
    destination.connect()
    destination.checkpoint([removal], {})


def _check(removal: WorkloadEvent, refused: list[DeadLetter]) -> None:
    if refused:
        raise BatchscopeError(removal.key, f"its removal was not recorded ({refused[0].reason})", "Remove it again.")
