"""Everything that is stored about a GPU workload is written here, and removed here."""

import base64
import re
from collections.abc import Sequence
from typing import Any

from msgspec import structs

from batchscope.runtime.settings import Settings
from batchscope.schemas.catalogue.gpu import GPU
from batchscope.schemas.collections.gpu import EVENTS, KERNELS, REMOVALS, WORKLOADS, event_id
from batchscope.schemas.dead_letters import DeadLetter
from batchscope.schemas.documents import Between, Document, Store
from batchscope.schemas.stream import Record
from batchscope.schemas.workloads import Kernel, Summary, WorkloadEvent, WorkloadResult

LABEL_LENGTH = 200


class WorkloadSink:
    """Reads results alone. They carry events, minutes and removals too, so a workload's all come in one order."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store

    def write(self, records: Sequence[Record]) -> list[DeadLetter]:
        results = [record for record in records if isinstance(record, WorkloadResult)]
        if not results:
            return []
        refused = [letter for result in results if result.removal for letter in self._remove(result)]
        removals = self._store.get(REMOVALS, list({result.key for result in results}))
        removed_until = {removal.id: removal.version for removal in removals}
        results = [result for result in results if result.sent_us > removed_until.get(result.key, 0)]

        if minutes := [batch for result in results for batch in result.minutes]:
            refused += self._store.put_statistics(minutes)
        refused += self._store.put(EVENTS, [_event_document(r, event) for r in results for event in r.events])
        refused += self._store.put(KERNELS, [_kernel_document(r, kernel) for r in results for kernel in r.kernels])
        # Last, so that a workload is whole by the time it is listed.
        return refused + self._store.put(WORKLOADS, [_listing(r, r.summary) for r in results if r.summary])

    def close(self) -> None:
        """The store belongs to the caller, and nothing is held back."""

    def _remove(self, removal: WorkloadResult) -> list[DeadLetter]:
        """Spares what was imported since, as a removal can be replayed too."""
        store, key = self._store, removal.key
        mark = Document(key, removal.sent_us, {"workload": key, "removed_at": removal.sent_us // 10**6})
        refused = store.put(REMOVALS, [mark])
        # The listing goes first, so that a workload is whole for as long as it is listed.
        for collection in (WORKLOADS, KERNELS, EVENTS):
            store.delete_where(collection, {"workload": key, "sent_us": Between(end=removal.sent_us + 1)})
        spared = {str(each.body["version"]) for each in store.find(EVENTS, {"workload": key}, fields=("version",))}
        where = {"workload": [key]}
        if spared:
            where["version"] = sorted(set(store.dimension_values(GPU.name, "version", where)) - spared)
        if all(where.values()):
            store.delete_statistics(GPU.name, where)
        return refused


def _event_document(result: WorkloadResult, event: WorkloadEvent) -> Document:
    from batchscope.schemas.packed_events import pack  # most pipelines never need pyarrow

    body = {**_version_fields(result), "packed": base64.b64encode(pack(event)).decode()}
    return Document(event_id(result.key, result.content_hash, event.position), result.sent_us, body)


def _kernel_document(result: WorkloadResult, kernel: Kernel) -> Document:
    names = {"kernel": kernel.name, "kernel_label": kernel.name[:LABEL_LENGTH]}
    body = {**structs.asdict(kernel), **names, **_version_fields(result), **_chart_fields(result, kernel)}
    return Document(f"{result.key}/{result.version}/{kernel.rank}", result.sent_us, body)


def _listing(result: WorkloadResult, summary: Summary) -> Document:
    body = {**structs.asdict(summary), **_version_fields(result), **_chart_fields(result, summary)}
    return Document(f"{result.key}/{result.version}", result.sent_us, body)


def _version_fields(result: WorkloadResult) -> dict[str, Any]:
    names = ("team", "name", "version", "content_hash", "cluster", "job", "sent_us")
    return {"workload": result.key, **{name: getattr(result, name) for name in names}}


def _chart_fields(result: WorkloadResult, measured: Kernel | Summary) -> dict[str, Any]:
    return {
        "started_at": result.started_at,
        "gpu_model": result.gpu_model,
        "gpu_arch": result.gpu_arch,
        "speed_of_light": _as_fields(measured.speed_of_light),
        "percent_of_peak": _as_fields(measured.percent_of_peak),
    }


def _as_fields(metrics: dict[str, float]) -> dict[str, float]:
    """`MFMA FLOPs (F16)` becomes `mfma_flops_f16`, which needs no quoting in a dashboard."""
    return {"_".join(re.findall("[a-z0-9]+", name.lower())): value for name, value in metrics.items()}
