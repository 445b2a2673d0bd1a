"""Jobs with known loads, put straight into a store."""

import json
from contextlib import closing

from batchscope.processors.jobs import facts
from batchscope.producers import stored
from batchscope.runtime import database
from batchscope.schemas.ads import JobAd
from batchscope.schemas.history import HistoryAd, HistoryBatch
from batchscope.schemas.slurm_jobs import SlurmJob, SlurmJobBatch
from batchscope.stores.sqlite.store import SqliteStore
from tests.support.ledger import feed
from tests.support.stores import T0, TASK_LEVEL, batch

GIB = 2**30
AWKWARD_NAME = "=<b>fold</b>\x1b[2J"
_CONDOR = {"user": "ben", "submitted_at": T0 - 60, "request_cpus": 4, "request_memory_bytes": 8 * GIB}


def slurm_job(store, job="7", *, cluster="alpha", start=T0, minutes=60, state="completed", **fields):
    ended = None if state == "running" else start + minutes * 60
    usual = {"user": "ana", "nodes": "n1", "cpus": 8, "memory_bytes": 16 * GIB, "submitted_at": start - 60}
    record = SlurmJob(id=job, state=state, started_at=start, ended_at=ended, **(usual | fields))
    feed(store, [SlurmJobBatch(cluster, start + minutes * 60, [record])])


def condor_job(store, job="2.0@s", *, start=T0, minutes=60, lost=False, command=None, ad=None, **fields):
    """One that has ended or, with `run`, one of its runs."""
    usual = {**_CONDOR, "status": "completed", "started_at": start, "cores": 4, "wall_seconds": minutes * 60}
    usual |= {"ended_at": start + minutes * 60, "badput_seconds": minutes * 60 if lost else None}
    record = HistoryAd(id=job, classad=json.dumps({"Cmd": command, **(ad or {})}), **(usual | fields))
    feed(store, [HistoryBatch("alpha", "s", [record])])


def queued_condor_job(store, job="2.0@s", *, status, polled_at=T0, hold_reason=None, ad=None, **fields):
    number = {"idle": 1, "running": 2, "held": 5}[status]
    classad = json.dumps({"HoldReason": hold_reason, **(ad or {})})
    ad = JobAd(
        id=job, reported_at=polled_at, status=number, classad=classad, **({**_CONDOR, "started_at": T0} | fields)
    )
    feed(store, facts.of_poll("alpha", [ad], polled_at))


def measure(store):
    """Give the ledger what the store's statistics say of each job."""
    [step] = [step for step in stored.EVERYTHING if step.name == "statistics"]
    feed(store, list(step.read(store, "")))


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
    measure(store)


def small_site(folder):
    """A data folder with a wasteful Slurm job that has an awkward name, and two HTCondor jobs that share an id."""
    with closing(database.connect(folder / database.STORE_FILE)) as connection, connection:
        store = SqliteStore(connection)
        slurm_job(store, name=AWKWARD_NAME, cpu_seconds=7200)
        load(store, [("n1", 2, 4)])
        condor_job(store, "2.0@s")
        condor_job(store, "2.0@t")
    return folder
