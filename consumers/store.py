"""The sink that fills a store, whichever of the two it is."""

from collections.abc import Sequence

from batchscope.consumers.condor.ads import AdSink
from batchscope.consumers.condor.history import HistorySink
from batchscope.consumers.gpu.workloads import WorkloadSink
from batchscope.consumers.ledger import LedgerSink
from batchscope.consumers.nodes import NodeSink
from batchscope.consumers.retention import Retention
from batchscope.runtime.settings import Settings
from batchscope.schemas import topics
from batchscope.schemas.catalogue.gpu import GPU
from batchscope.schemas.collections import condor, gpu, ledger, nodes, slurm
from batchscope.schemas.dead_letters import DeadLetter
from batchscope.schemas.documents import Store
from batchscope.schemas.statistics import StatBatch
from batchscope.schemas.stream import Record, Sink
from batchscope.stores.sqlite.store import SqliteStore

TOPICS = (
    topics.STATISTICS,
    topics.ADS,
    topics.HISTORY,
    topics.SLURM_JOBS,
    topics.LEDGER,
    topics.JOB_HOURS,
    topics.WORKLOAD_RESULTS,
)
COLLECTIONS = (
    *(condor.JOBS, condor.SLOTS, condor.HISTORY, condor.RUNS, condor.POLLS, condor.ATTRIBUTES),
    *(gpu.WORKLOADS, gpu.KERNELS, gpu.EVENTS, gpu.REMOVALS),
    *(ledger.LEDGER, ledger.HOURS, ledger.MIGRATIONS, slurm.JOBS),
    *(nodes.NODES, nodes.AGENTS, nodes.ALERTS, nodes.ALERT_ROUNDS),
)


class StoreSink:
    def __init__(self, store: Store, settings: Settings) -> None:
        self.store = store
        self._retention = Retention(store, settings)
        self._document_sinks: list[Sink] = [
            AdSink(store, settings),
            HistorySink(store),
            NodeSink(store),
            # Only a server has other readers, which may rely on that index.
            LedgerSink(store, slurm_index=not isinstance(store, SqliteStore)),
            WorkloadSink(store, settings),
        ]

    def write(self, records: Sequence[Record]) -> list[DeadLetter]:
        self._retention.keep_up()
        # GPU rows are stored from their workload's results, where they are in order with its removal.
        batches = [record for record in records if isinstance(record, StatBatch) and record.family != GPU.name]
        letters = self.store.put_statistics(batches) if batches else []
        return letters + [letter for sink in self._document_sinks for letter in sink.write(records)]

    def close(self) -> None:
        for sink in self._document_sinks:
            sink.close()
        self.store.close()
