"""What the host agent sends from each node, at one sample a minute."""

import numpy as np

from batchscope.demo.model import CLUSTER, GIB, NODES, NOW, Day, Node, Run, transfers
from batchscope.schemas import samples
from batchscope.schemas.arrays import Floats
from batchscope.schemas.catalogue.host import AGENT_STEP, AGENT_TASK, HOST, JOB_HOST, PERCENTAGES
from batchscope.schemas.catalogue.slurm import TASK
from batchscope.schemas.samples import Series
from batchscope.schemas.stream import Source

MIB = 2**20
SYSTEM_CORES, SYSTEM_MEMORY = 0.05, 1.5 * GIB


def records(day: Day) -> Source:
    seconds = day.began_at + 60 * np.arange(NOW) + 59
    for node in NODES:
        place = {"cluster": CLUSTER, "instance": node.name}
        whole = _node(day, node)
        values = {f"host.{name}": column for name, column in whole.items()}
        yield from samples.batches(HOST.name, [Series({**place, "group": node.name[:3]}, seconds, values)])
        shared, own = [], []
        for job, run in day.runs_on(node):
            if not job.sampled:
                continue
            minutes, of_job = slice(run.start, run.end), {**place, "job": job.id}
            values = {f"job_host.{name}": whole[name][minutes] for name in PERCENTAGES}
            shared.append(Series(of_job, seconds[minutes], values))
            # The agent leaves a profiled Slurm job's own use to Slurm.
            if job.scheduler == "htcondor":
                own.append(Series({**of_job, "step": AGENT_STEP, "task": AGENT_TASK}, seconds[minutes], _task(run)))
        yield from samples.batches(JOB_HOST.name, shared)
        yield from samples.batches(TASK.name, own)


def _node(day: Day, node: Node) -> dict[str, Floats]:
    cores, memory, _ = day.load(node)
    used = np.minimum(100 * (cores + SYSTEM_CORES) / node.cpus, 100)
    read, written = np.zeros((2, NOW))
    for job, run in day.runs_on(node):
        of_run = transfers(run.cores[:, : NOW - run.start].sum(axis=0) / job.nodes)
        read[run.start : run.end] += of_run[0] * MIB / 60
        written[run.start : run.end] += of_run[1] * MIB / 60
    return {
        "cpu_load_percent": 1.04 * used,
        "cpu_idle_percent": 100 - used,
        "cpu_used_percent": used,
        "memory_used_percent": 100 * (memory + SYSTEM_MEMORY) / node.memory,
        "system_disk_used_percent": np.linspace(0, 0.4, NOW) + 30 + NODES.index(node),
        "data_disk_used_percent": 12 + 50 * memory / node.memory,
        "network_received_bytes_per_second": 20_000 + 0.8 * read,
        "network_sent_bytes_per_second": 15_000 + 0.5 * written,
        "disk_read_bytes_per_second": read,
        "disk_write_bytes_per_second": written,
    }


def _task(run: Run) -> dict[str, Floats]:
    cores, memory = run.cores[0, : NOW - run.start], MIB * run.memory[0, : NOW - run.start]
    read, written = transfers(cores)
    return {
        "task.cpu_seconds": 60 * cores,
        "task.cpu_cores": cores,
        "task.rss_bytes": memory,
        "task.vm_bytes": 1.3 * memory,
        "task.read_bytes": MIB * read,
        "task.write_bytes": MIB * written,
    }
