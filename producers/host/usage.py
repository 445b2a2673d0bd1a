"""What each job on the node uses itself, as `task.*` values."""

import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

from batchscope.producers.host import cgroups, slurm_conf
from batchscope.producers.host.jobs import Finder, Job
from batchscope.producers.host.procfs import Process, Procfs
from batchscope.producers.host.profiling import Profiling
from batchscope.producers.host.tree import Scan, Tree
from batchscope.runtime.settings import Settings

# Over less than this, the kernel's ticks make a rate meaningless.
MIN_SECONDS_FOR_A_RATE = 0.5


class Meter:
    """Of one run of one job. CPU and memory come from its cgroup where it has one; the rest from its processes."""

    def __init__(self, job: Job, settings: Settings, procfs: Procfs, started: float) -> None:
        self._layout = cgroups.SLURM if job.slurm else cgroups.CONDOR
        self._sysfs = settings.host_sys
        self._procfs = procfs
        self.tree = Tree(procfs)
        self._read_at = started
        # The cgroups' CPU counters and their total, at the last reading.
        self._cpu: tuple[frozenset[cgroups.Counter | None], float | None] | None = None

    def read(self, scan: Scan, supervisors: Sequence[Process]) -> dict[str, float]:
        tasks = [scan.tasks(supervisor) for supervisor in supervisors]
        used = self.tree.advance(scan, [task for step in tasks for task in step])
        if used is None:
            return {}
        elapsed, self._read_at = scan.uptime - self._read_at, scan.uptime
        memberships = {self._procfs.read(step[0].pid, "cgroup") or b"" for step in tasks if step}
        groups = [cgroups.of_job(self._sysfs, membership, self._layout) for membership in memberships]
        cpu = self._cgroup_cpu(frozenset(group.cpu_seconds for group in groups), elapsed)
        rss = cgroups.total(frozenset(group.rss_bytes for group in groups))
        values = {
            "task.cpu_seconds": used.cpu_seconds if cpu is None else cpu,
            "task.rss_bytes": used.rss_bytes if rss is None else rss,
            "task.vm_bytes": used.vm_bytes,
        }
        if elapsed >= MIN_SECONDS_FOR_A_RATE:
            values["task.cpu_cores"] = values["task.cpu_seconds"] / elapsed
        if used.io:
            values["task.read_bytes"], values["task.write_bytes"] = used.io
        return values

    def _cgroup_cpu(self, counters: frozenset[cgroups.Counter | None], elapsed: float) -> float | None:
        total = cgroups.total(counters)
        last, self._cpu = self._cpu, (counters, total)
        if total is None:
            return None
        if last is None:
            # HTCondor names a cgroup after the slot, so one can be left over from an earlier job.
            return total if total <= (elapsed + 1) * (os.cpu_count() or 1) else None
        return total - last[1] if last[0] == counters and last[1] is not None and total >= last[1] else None


class Used(NamedTuple):
    supervisors: Sequence[Process]
    # Since the last reading. Empty if it was not measured.
    values: dict[str, float]
    # Whether the values are the agent's to publish, and not Slurm's.
    is_ours: bool
    pids: Sequence[int]


class Jobs:
    def __init__(self, settings: Settings, warn: Callable[[str], None]) -> None:
        self._settings = settings
        self._warn = warn
        self._procfs = Procfs(settings.host_proc)
        self._finder = Finder(self._procfs, warn)
        self._meters: dict[Job, Meter] = {}
        self._profiling: dict[Job, Profiling] = {}
        self._began = self._procfs.uptime()

    def read(self, *, measure_all: bool = False) -> tuple[Scan, dict[Job, Used]]:
        """Each running job. The first call only sets the meters. GPUs and energy need all jobs measured."""
        scan = Scan(self._procfs)
        running = self._finder.jobs(scan.processes, scan.uptime)
        self._meters = {job: meter for job, meter in self._meters.items() if job in running}
        self._profiling = {job: known for job, known in self._profiling.items() if job in running}
        found = {}
        for job, supervisors in running.items():
            is_ours = self._wanted(job, scan, supervisors)
            is_measured = is_ours or (measure_all and job.measurable)
            values = self._measure(job, scan, supervisors) if is_measured else {}
            if is_ours and values and "task.read_bytes" not in values and os.geteuid():
                self._warn("The I/O of other users' jobs is left out: it cannot be read. Run the agent as root.")
            found[job] = Used(supervisors, values, is_ours, self._meters[job].tree.pids if is_measured else ())
        return scan, found

    def _wanted(self, job: Job, scan: Scan, supervisors: Sequence[Process]) -> bool:
        if not job.slurm:
            return job.measurable
        if self._settings.host_slurm_usage != "auto":
            return self._settings.host_slurm_usage == "always"
        if job not in self._profiling:
            conf = slurm_conf.find(self._procfs, supervisors[0], scan)
            self._profiling[job] = Profiling(self._procfs, conf, self._warn)
        return not self._profiling[job].covers({stepd: scan.tasks(stepd) for stepd in supervisors})

    def _measure(self, job: Job, scan: Scan, supervisors: Sequence[Process]) -> dict[str, float]:
        if job not in self._meters:
            started = min(supervisor.started for supervisor in supervisors)
            self._meters[job] = Meter(job, self._settings, self._procfs, started)
            if started <= self._began:
                # What it used until now may have been reported before a restart, and belongs to other minutes.
                self._meters[job].read(scan, supervisors)
                return {}
        return self._meters[job].read(scan, supervisors)
