"""A busy Slurm site, seeded: each node always runs four jobs of four hours, and every tenth has four GPUs.

The samples are those of the host agent. Each job's CPU use, GPU use and traffic vary with every sample. Half the jobs
read and write all the time, and the memory of another half never settles.
"""

import random
from collections.abc import Iterator

from batchscope.producers.host.backlog import Row, row, to_batches
from batchscope.producers.slurm.jobs import counts
from batchscope.producers.slurm.jobs.facts import Listing
from batchscope.schemas.catalogue.host import AGENT_STEP, AGENT_TASK, PERCENTAGES
from batchscope.schemas.samples import SampleBatch
from batchscope.schemas.slurm_jobs import SlurmJob, SlurmJobBatch, SlurmNode
from batchscope.schemas.stream import RawRecord

CLUSTER = "site"
PERIOD, JOB_SECONDS = 10, 4 * 3600
JOBS_ON_A_NODE, CORES_OF_A_JOB = 4, 16
# So that a small site multiplies out to a large one.
NODES_FOR_A_USER, NODES_IN_A_GROUP = 10, 50
JOB_BYTES, PAGE = 64 * 2**30, 4096
GPU_MODEL, GPU_BYTES = "NVIDIA H100 80GB HBM3", 80 * 2**30


def node_name(node: int) -> str:
    return f"node{node:03}"


class Site:
    def __init__(self, nodes: int) -> None:
        self.nodes = nodes
        self._chance = random.Random(nodes)

    def records(self, start: int, end: int) -> Iterator[list[RawRecord]]:
        """All that the site sends, a period at a time."""
        for second in range(start, end, PERIOD):
            samples = [batch for node in range(self.nodes) for batch in self.sample(node, second)]
            yield [*samples, *(self.poll(second) if second % 60 == 0 else ())]

    def sample(self, node: int, second: int) -> list[SampleBatch]:
        chance, rows, use = self._chance, list[Row](), []

        def add(family: str, values: dict[str, float], **dimensions: str) -> None:
            rows.append(row(family, {"cluster": CLUSTER, "instance": node_name(node), **dimensions}, second, values))

        group = f"rack{node // NODES_IN_A_GROUP}"
        for slot in range(JOBS_ON_A_NODE):
            job, started = self._job(node, slot, second)
            cpu = round(PERIOD * _busy_cores(job) * chance.uniform(0.9, 1), 6)
            pages = (job * 7919 % 10**7 + 10**5) + (chance.randrange(20_000) if job % 2 else 0)
            values = {"cpu_seconds": cpu, "cpu_cores": cpu / chance.uniform(9.99, 10.01), "rss_bytes": pages * PAGE}
            values["vm_bytes"] = (job * 7919 % 10**7 + 10**6) * PAGE
            values |= {f"{way}_bytes": chance.randrange(10**8) if job // 2 % 2 else 0 for way in ("read", "write")}
            add("task", values, job=str(job), step=AGENT_STEP, task=AGENT_TASK)
            use.append((job, values))
            if node % 10 == 0:
                busy, watts = chance.randrange(40, 101), chance.randrange(200_000, 600_000) / 1000
                gpu = {"busy_percent": busy, "sm_active_percent": busy * chance.uniform(0.5, 0.7), "power_watts": watts}
                gpu |= {"memory_used_bytes": job % 70 * 2**30, "memory_total_bytes": GPU_BYTES}
                gpu["energy_joules"] = round(watts * PERIOD * chance.uniform(0.95, 1.05), 3)
                place = {"model": GPU_MODEL, "gpu": f"GPU-{node:08x}-5d1c-4b7e-9a3f-{slot:012x}"}
                finer = ("sm_occupancy_percent", "tensor_active_percent", "memory_active_percent")
                add("host_gpu", gpu | {name: chance.uniform(10, 40) for name in finer}, group=group, **place)
                idle = gpu["energy_joules"] * (1 - busy / 100)
                add("job_gpu", gpu | {"idle_energy_joules": idle}, job=str(job), **place)
        used = 100 * sum(values["cpu_cores"] for _, values in use) / (JOBS_ON_A_NODE * CORES_OF_A_JOB)
        host = {"cpu_used_percent": used, "cpu_idle_percent": 100 - used}
        host["cpu_load_percent"] = used * chance.uniform(0.98, 1.02)
        host["memory_used_percent"] = 100 * sum(values["rss_bytes"] for _, values in use) / (JOBS_ON_A_NODE * JOB_BYTES)
        host["system_disk_used_percent"] = 31.7 + node % 9 + chance.random() / 1000
        host["data_disk_used_percent"] = 10 + (second - started) / JOB_SECONDS * 30
        for job, _ in use:
            add("job_host", {name: host[name] for name in PERCENTAGES}, job=str(job))
        ways = ("network_received", "network_sent", "disk_read", "disk_write")
        add("host", host | {f"{way}_bytes_per_second": chance.uniform(0, 2e7) for way in ways}, group=group)
        return to_batches(rows)

    def poll(self, second: int) -> Iterator[RawRecord]:
        """The queue, the runs that have ended since the last minute, and the nodes."""
        slots = [(node, slot) for node in range(self.nodes) for slot in range(JOBS_ON_A_NODE)]
        running = [self._record(*slot, second, second) for slot in slots]
        ended = [self._record(*s, second - 60, second) for s in slots if self._job(*s, second)[1] > second - 60]
        cores = float(JOBS_ON_A_NODE * CORES_OF_A_JOB)
        nodes = [
            SlurmNode(node=node_name(node), state="allocated", cpus=cores, allocated_cpus=cores)
            for node in range(self.nodes)
        ]
        yield SlurmJobBatch(CLUSTER, second, ended, nodes=nodes if second % 3600 == 0 else [])
        for first in range(0, len(running), 1000):
            yield SlurmJobBatch(CLUSTER, second, running[first : first + 1000])
        by_name = {(CLUSTER, node.node): node for node in nodes}
        for listing in (Listing("queue", jobs=running), Listing("nodes", nodes=by_name)):
            yield from counts.batches(*counts.count(listing), CLUSTER, second)

    def _job(self, node: int, slot: int, second: int) -> tuple[int, int]:
        """Its id and its start. The slots' jobs start at times of their own."""
        place = node * JOBS_ON_A_NODE + slot
        turn, elapsed = divmod(second + place * 7919, JOB_SECONDS)
        return 10**7 + turn % 2000 * self.nodes * JOBS_ON_A_NODE + place, second - elapsed

    def _record(self, node: int, slot: int, running_at: int, second: int) -> SlurmJob:
        number, started = self._job(node, slot, running_at)
        user, has_gpu = int(self.nodes / NODES_FOR_A_USER * (number * 7919 % 1000 / 1000) ** 2), node % 10 == 0
        job = SlurmJob(id=str(number), state="running", name=f"run-{number}", user=f"user{user}", group="lab", run=0)
        job.account, job.partition, job.qos = f"lab{user % 20}", "gpu" if has_gpu else "long", "normal"
        job.nodes, job.node_count, job.submitted_at, job.started_at = node_name(node), 1, started - 600, started
        job.cpus, job.memory_bytes, job.gpus = CORES_OF_A_JOB, JOB_BYTES, 1 if has_gpu else None
        job.time_limit_seconds, job.wall_seconds = 2 * JOB_SECONDS, min(second - started, JOB_SECONDS)
        if second - started >= JOB_SECONDS:
            job.state, job.accounted, job.ended_at, job.exit_code = "completed", True, started + JOB_SECONDS, 0
            job.cpu_seconds = 0.95 * _busy_cores(number) * JOB_SECONDS
            job.peak_memory_bytes = (number * 7919 % 10**7 + 120_000) * PAGE
        return job


def _busy_cores(job: int) -> float:
    return CORES_OF_A_JOB * (job * 7919 % 90 + 11) / 100
