"""Jobs with known loads, put straight into a store."""

from contextlib import closing

from batchscope.consumers.slurm.jobs import SlurmJobSink
from batchscope.runtime import database
from batchscope.schemas import usage
from batchscope.schemas.collections import condor
from batchscope.schemas.documents import Document
from batchscope.schemas.slurm_jobs import SlurmJob, SlurmJobBatch
from batchscope.stores.sqlite.store import SqliteStore
from tests.support.stores import T0, TASK_LEVEL, batch

GIB = 2**30
AWKWARD_NAME = "=<b>fold</b>\x1b[2J"


def slurm_job(store, job="7", *, cluster="alpha", start=T0, minutes=60, state="completed", **fields):
    ended = None if state == "running" else start + minutes * 60
    usual = {"user": "ana", "nodes": "n1", "cpus": 8, "memory_bytes": 16 * GIB, "submitted_at": start - 60}
    record = SlurmJob(id=job, state=state, started_at=start, ended_at=ended, **(usual | fields))
    assert SlurmJobSink(store).write([SlurmJobBatch(cluster, start + minutes * 60, [record])]) == []


def condor_job(store, job="2.0@s", *, collection=condor.HISTORY, start=T0, minutes=60, lost=False, **fields):
    body = {"cluster": "alpha", "scheduler": "htcondor", "job": job, "user": "ben", "status": "completed"}
    body |= {"submitted_at": T0 - 60, "started_at": start, "request_cpus": 4, "request_memory_bytes": 8 * GIB}
    if collection is not condor.JOBS:
        body |= {"ended_at": start + minutes * 60, "wall_seconds": minutes * 60}
    body |= fields
    body |= usage.derive(
        cores=body["request_cpus"],
        badput_seconds=minutes * 60 if lost else None,
        **{
            name: body.get(name)
            for name in ("wall_seconds", "cpu_seconds", "peak_memory_bytes", "request_memory_bytes")
        },
    )
    assert store.put(collection, [Document(f"{body['cluster']}/{job}#{body.get('run')}", 1, body)]) == []


def load(store, tasks, job="7", *, cluster="alpha", start=T0, minutes=60, step="0", gpu_percent=None):
    """`tasks` are (node, cores, GiB), each steady for all the minutes."""
    moments = range(start, start + minutes * 60, 60)

    def metrics(cores, memory):
        values = {"task.cpu_cores": [cores], "task.cpu_seconds": [cores * 60], "task.rss_bytes": [memory * GIB]}
        return values if gpu_percent is None else values | {"task.gpu_utilization_percent": [gpu_percent]}

    own = [
        ((cluster, job, step, node, str(rank)), at, 1, metrics(cores, memory))
        for rank, (node, cores, memory) in enumerate(tasks)
        for at in moments
    ]
    whole = metrics(sum(task[1] for task in tasks), sum(task[2] for task in tasks))
    rolled_up = [((cluster, job), at, 1, whole) for at in moments]
    store.put_statistics([batch(TASK_LEVEL, own), batch(["cluster", "job"], rolled_up)])


def small_site(folder):
    """A data folder with a wasteful Slurm job that has an awkward name, and two HTCondor jobs that share an id."""
    with closing(database.connect(folder / database.STORE_FILE)) as connection, connection:
        store = SqliteStore(connection)
        slurm_job(store, name=AWKWARD_NAME, cpu_seconds=7200)
        load(store, [("n1", 2, 4)])
        condor_job(store, "2.0@s")
        condor_job(store, "2.0@t")
    return folder
