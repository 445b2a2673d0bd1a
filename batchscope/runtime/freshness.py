"""The time of the newest data that this process has handled, by source."""

from collections.abc import Iterable

from batchscope.schemas.ads import PollEvent
from batchscope.schemas.catalogue import condor, gpu, history, host, queue, slurm
from batchscope.schemas.history import HistoryBatch
from batchscope.schemas.job import Job
from batchscope.schemas.pool_points import PoolPoints
from batchscope.schemas.samples import SampleBatch
from batchscope.schemas.slurm_jobs import SlurmJobBatch
from batchscope.schemas.statistics import StatBatch
from batchscope.schemas.stream import Record
from batchscope.schemas.workloads import WorkloadEvent, WorkloadResult

_FAMILIES = {
    "condor": condor.FAMILIES,
    "condor-history": history.FAMILIES,
    "slurm": slurm.FAMILIES,
    "slurm-jobs": queue.FAMILIES,
    "host": host.FAMILIES,
    "rocm": gpu.FAMILIES,
}
_SOURCE_OF = {family.name: source for source, families in _FAMILIES.items() for family in families}

newest: dict[str, int] = {}


def note(records: Iterable[Record]) -> None:
    for record in records:
        if dated := _dated(record):
            source, moment = dated
            newest[source] = max(int(moment), newest.get(source, 0))


def _dated(record: Record) -> tuple[str, int] | None:
    match record:
        case SampleBatch():
            return _SOURCE_OF[record.family], max(series.seconds[-1] for series in record.series)
        case StatBatch() if len(record.minute):
            return _SOURCE_OF[record.family], record.minute.max()
        # A poll that nobody answered has a manifest too, and no data.
        case PollEvent(chunk=chunk) if chunk:
            return "condor", record.polled_at
        case PoolPoints(tree="pool"):
            return "condor", record.polled_at
        case HistoryBatch() if record.ads:
            return "condor-history", max(ad.ended_at for ad in record.ads)
        case SlurmJobBatch(profiles=[], nodes=[]):
            return "slurm-jobs", record.seen_at
        # A consumer learns of Slurm's jobs from the ledger.
        case Job(scheduler="slurm", seen_at=int(seen_at)) if record.source != "samples":
            return "slurm-jobs", seen_at
        case WorkloadEvent() | WorkloadResult():
            return "rocm", record.sent_us // 10**6
    return None
