"""Everything that is stored about a GPU workload is written here: its kernels, its minutes and its listing."""

from collections.abc import Sequence
from typing import Any

from msgspec import structs

from batchscope.runtime.settings import Settings
from batchscope.schemas.catalogue.gpu import GPU
from batchscope.schemas.collections.gpu import KERNELS, WORKLOADS
from batchscope.schemas.dead_letters import DeadLetter
from batchscope.schemas.documents import Document, Store
from batchscope.schemas.statistics import StatBatch
from batchscope.schemas.stream import Record
from batchscope.schemas.workloads import Kernel, Summary, WorkloadResult

# A version of a workload never changes, so a document is only ever replaced by its equal.
DOCUMENT_VERSION = 1


class WorkloadSink:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store

    def write(self, records: Sequence[Record]) -> list[DeadLetter]:
        minutes = [record for record in records if isinstance(record, StatBatch) and record.family == GPU.name]
        results = [record for record in records if isinstance(record, WorkloadResult)]
        kernels = [_kernel_document(result, kernel) for result in results for kernel in result.kernels]
        listings = [_workload_document(result, result.summary) for result in results if result.summary]
        refused = self._store.put_statistics(minutes) if minutes else []
        # Kernels first, so that a workload is whole by the time it is listed.
        for collection, documents in ((KERNELS, kernels), (WORKLOADS, listings)):
            if documents:
                refused += self._store.put(collection, documents)
        return refused

    def close(self) -> None:
        """The store belongs to the caller, and nothing is held back."""


def _kernel_document(result: WorkloadResult, kernel: Kernel) -> Document:
    body = {**structs.asdict(kernel), "kernel": kernel.name, **_version_fields(result)}
    return Document(f"{_version_id(result)}/{kernel.rank}", DOCUMENT_VERSION, body)


def _workload_document(result: WorkloadResult, summary: Summary) -> Document:
    hardware = {name: summary.system.get(name, "") for name in ("gpu_model", "gpu_arch")}
    body = {**_version_fields(result), **hardware, **structs.asdict(summary)}
    return Document(_version_id(result), DOCUMENT_VERSION, body)


def _version_id(result: WorkloadResult) -> str:
    return f"{result.key}/{result.version}"


def _version_fields(result: WorkloadResult) -> dict[str, Any]:
    return {
        "workload": result.key,
        "team": result.team,
        "name": result.name,
        "version": result.version,
        "content_hash": result.content_hash,
        "cluster": result.cluster,
        "job": result.job,
    }
