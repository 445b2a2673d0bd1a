"""One sample of the node, its GPUs and its jobs."""

import functools
import logging
import socket
from collections.abc import Iterator, Mapping, Sequence

from batchscope.producers.host import backlog, energy
from batchscope.producers.host.backlog import Row
from batchscope.producers.host.gpus import attribution
from batchscope.producers.host.gpus.amd import Amd
from batchscope.producers.host.gpus.claims import Claims
from batchscope.producers.host.gpus.devices import Devices, Reading
from batchscope.producers.host.gpus.nvidia import Nvidia
from batchscope.producers.host.jobs import Job
from batchscope.producers.host.node import Node
from batchscope.producers.host.procfs import Procfs
from batchscope.producers.host.tree import Scan
from batchscope.producers.host.usage import Jobs, Used
from batchscope.runtime.settings import Settings
from batchscope.schemas.catalogue.host import AGENT_STEP, AGENT_TASK, PERCENTAGES

log = logging.getLogger(__name__)

# A driver can take seconds to start.
FIRST_WAIT_SECONDS = 6


class Sampler:
    def __init__(self, settings: Settings) -> None:
        self.instance = settings.host_instance or socket.gethostname().partition(".")[0]
        self._settings = settings
        warn_once = functools.cache(lambda text: log.warning("%s", text))
        self._devices = Devices([Nvidia(), Amd(settings.host_sys)] if settings.host_gpus else [], warn_once)
        self._devices.read(FIRST_WAIT_SECONDS)
        self._claims = Claims(Procfs(settings.host_proc), self.instance, warn_once)
        self._rapl = energy.Rapl(settings.host_sys, functools.cache(lambda text: log.info("%s", text)))
        self._node = Node(settings, warn_once)
        self._jobs = Jobs(settings, warn_once)
        self._read_jobs()

    def rows(self, second: int) -> list[Row]:
        def row(family: str, values: Mapping[str, float], **dimensions: str) -> Row:
            place = {"cluster": self._settings.cluster, "instance": self.instance, **dimensions}
            return backlog.row(family, place, second, values)

        node, cpu_joules, group = self._node.read(), self._rapl.read(), self._settings.host_group
        scan, jobs = self._read_jobs()
        readings = self._devices.read()
        rows = [row("host_gpu", r.values, group=group, model=r.gpu.model, gpu=r.gpu.id) for r in readings if r.values]
        percentages = {name: value for name, value in node.items() if name in PERCENTAGES}
        for job, used in jobs.items():
            rows.append(row("job_host", percentages, job=job.id))
            if used.is_ours and used.values:
                own = {name.removeprefix("task."): value for name, value in used.values.items()}
                rows.append(row("task", own, job=job.id, step=AGENT_STEP, task=AGENT_TASK))

        assigned = 0.0
        for name, gpu, values in self._gpu_shares(scan, jobs, readings):
            rows.append(row("job_gpu", values, job=name, model=gpu.model, gpu=gpu.id))
            assigned += values.get("energy_joules", 0)
        if cpu_joules is not None:
            node["cpu_energy_joules"] = cpu_joules
            seconds = {job.id: used.values["task.cpu_seconds"] for job, used in jobs.items() if used.values}
            for name, joules in energy.shares(cpu_joules, self._node.busy_seconds, seconds).items():
                rows.append(row("job_energy", {"estimated_cpu_joules": joules}, job=name))
                assigned += joules
        if metered := [reading.values["energy_joules"] for reading in readings if "energy_joules" in reading.values]:
            node["gpu_energy_joules"] = sum(metered)
        if metered or cpu_joules is not None:
            node["unassigned_energy_joules"] = max(sum(metered) + (cpu_joules or 0) - assigned, 0)
        return [row("host", node, group=group), *rows]

    def _read_jobs(self) -> tuple[Scan, dict[Job, Used]]:
        return self._jobs.read(measure_all=self._rapl.is_readable or bool(self._devices.gpus))

    def _gpu_shares(
        self, scan: Scan, jobs: Mapping[Job, Used], readings: Sequence[Reading]
    ) -> Iterator[attribution.Share]:
        if not (gpus := self._devices.gpus):
            return
        self._claims.forget_all_but({each.identity for used in jobs.values() for each in used.supervisors})
        claims = {job.id: self._claims.of(job, used.supervisors, scan, gpus) for job, used in jobs.items()}
        members = {pid: job.id for job, used in jobs.items() for pid in used.pids}
        # A Docker job's processes are outside its tree, so where one runs, a stranger may be one of them.
        known = scan.processes if all(job.measurable for job in jobs) else members
        owners = {pid: members.get(pid, "") for reading in readings for pid in reading.pids if pid in known}
        yield from attribution.shares(readings, claims, owners)
