"""One Slurm job of four cores, as facts for the ledger."""

from batchscope.schemas.job_facts import JobFacts, NodeMinute
from batchscope.schemas.slurm_jobs import SlurmJob, SlurmJobBatch

T0, HOUR, DAY, GIB = 1_700_002_800, 3600, 86400, 2**30


def slurm(seen_at, state, *, job="7", submitted=T0, start=None, end=None, whole=False, **fields):
    usual = {"user": "ana", "cpus": 4, "nodes": start and "n1", "submitted_at": submitted}
    record = SlurmJob(id=job, state=state, started_at=start, ended_at=end, **usual | fields)
    return SlurmJobBatch("c", seen_at, [record], whole)


def sampled(start, minutes, cores, *, job="7", node="n1"):
    moments = range(start, start + 60 * minutes, 60)
    return JobFacts("c", minutes=[NodeMinute(job, at, node, "0", 3, 60.0 * cores, cores, GIB, None) for at in moments])
