"""Finds jobs by their supervisors: the slurmstepd of each step, and the condor_starter of each slot."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from batchscope.producers.host.procfs import Identity, Process, Procfs

STEPD = b"slurmstepd"
STARTER = b"condor_starter"
DAEMON_OF = {STEPD: b"slurmd", STARTER: b"condor_startd"}

STEPD_TITLE = re.compile(rb"slurmstepd: \[(\d{1,20})\.")
GLOBAL_JOB_ID = re.compile(rb'^GlobalJobId = "([!$-~]{1,300})#(\d{1,20}\.\d{1,20})#', re.MULTILINE | re.IGNORECASE)
OUTSIDE_THE_TREE = re.compile(rb"^(WantDocker = true|JobUniverse = 13)$", re.MULTILINE | re.IGNORECASE)
# From the starter's working folder, which is the job's scratch folder or the one above it.
JOB_AD_PLACES = ("cwd/.job.ad", "cwd/scratch/.job.ad", "cwd/htcondor/.job.ad", "cwd/../htcondor/.job.ad")
# A starter may write the ad only once the input files have arrived.
SECONDS_TO_EXPECT_AN_AD = 600


class Job(NamedTuple):
    id: str
    slurm: bool
    # Docker and virtual machines run a job under a daemon of their own.
    measurable: bool = True


class Finder:
    def __init__(self, procfs: Procfs, warn: Callable[[str], None]) -> None:
        self._procfs = procfs
        self._warn = warn
        # A supervisor is asked once, so a job cannot change its name later.
        self._known: dict[Identity, Job] = {}

    def jobs(self, processes: Mapping[int, Process], uptime: float) -> dict[Job, list[Process]]:
        """Each running job, with its supervisors."""
        found: dict[Job, list[Process]] = defaultdict(list)
        for process in processes.values():
            if process.name not in DAEMON_OF or any(up.name in DAEMON_OF for up in ancestors(process, processes)):
                # A supervisor inside a job, as in a glidein, is part of that job.
                continue
            if job := self._known.get(process.identity) or self._identify(process, processes, uptime):
                found[job].append(process)
        self._known = {process.identity: job for job, supervisors in found.items() for process in supervisors}
        return found

    def _identify(self, supervisor: Process, processes: Mapping[int, Process], uptime: float) -> Job | None:
        if not self._genuine(supervisor, processes):
            return None
        if supervisor.name == STEPD:
            title = STEPD_TITLE.match(self._procfs.read(supervisor.pid, "cmdline") or b"")
            return Job(title[1].decode(), slurm=True) if title else None
        for place in JOB_AD_PLACES:
            ad = self._procfs.read(supervisor.pid, place, 2**20) or b""
            if name := GLOBAL_JOB_ID.search(ad):
                return Job(f"{name[2].decode()}@{name[1].decode()}", False, not OUTSIDE_THE_TREE.search(ad))
        if self._procfs.environment(supervisor.pid) is None and self._procfs.read(supervisor.pid, "stat"):
            self._warn("HTCondor's jobs are left out: their ads cannot be read. Run the agent as root.")
        elif uptime - supervisor.started > SECONDS_TO_EXPECT_AN_AD:
            self._warn("An HTCondor job is left out: its .job.ad is missing or has no GlobalJobId.")
        return None

    def _genuine(self, supervisor: Process, processes: Mapping[int, Process]) -> bool:
        """Anyone can give a process any name. So where root runs the scheduler, only root's supervisors count."""
        daemons = (process for process in processes.values() if process.name == DAEMON_OF[supervisor.name])
        by_root = self._procfs.started_by_root
        return by_root(supervisor.pid) or not any(by_root(daemon.pid) for daemon in daemons)


def ancestors(process: Process, processes: Mapping[int, Process]) -> Iterator[Process]:
    # A scan is not atomic, so a pid that was used again could close a loop.
    seen = {process.pid}
    while (parent := processes.get(process.parent)) and parent.pid not in seen:
        seen.add(parent.pid)
        yield parent
        process = parent
