"""A job's processes, and what they used from one scan to the next."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from batchscope.producers.host.jobs import ancestors
from batchscope.producers.host.procfs import Identity, Process, Procfs


class Scan:
    """All processes at one moment."""

    def __init__(self, procfs: Procfs) -> None:
        self.uptime = procfs.uptime()
        self.processes = procfs.processes()
        self.children: dict[int, list[Process]] = defaultdict(list)
        self.sessions: dict[int, list[Process]] = defaultdict(list)
        for process in self.processes.values():
            self.children[process.parent].append(process)
            self.sessions[process.session].append(process)

    def tasks(self, supervisor: Process) -> list[Process]:
        """Its children, without the copies of itself that move files or have yet to become a task."""
        return [child for child in self.children[supervisor.pid] if child.name != supervisor.name]

    def family(self, founders: Iterable[Process]) -> dict[int, Process]:
        """With their descendants, and the orphans that are still in a session of theirs."""
        members: dict[int, Process] = {}
        waiting = list(founders)
        while waiting:
            process = waiting.pop()
            if process.pid not in members:
                members[process.pid] = process
                waiting += self.children.get(process.pid, ())
                waiting += self.sessions.get(process.pid, ())
        return members


class Inherited:
    """A counter that the kernel adds to the parent's when a process ends, whatever was counted of it before."""

    def __init__(self) -> None:
        self._last: Mapping[Identity, float] = {}
        self._late: dict[Identity, float] = {}

    def growth(self, now: Mapping[Identity, float], counted: Mapping[Identity, float]) -> float:
        """`counted` is, by heir, what its ended descendants had when they were last seen."""
        total, late = 0.0, {}
        for identity, value in now.items():
            grown = max(0.0, value - self._last.get(identity, 0) - self._late.get(identity, 0))
            owed = counted.get(identity, 0)
            total += max(0.0, grown - owed)
            if owed > grown:
                # The child ended during the scan, after its parent was read, or nobody waited for it.
                late[identity] = owed - grown
        self._last, self._late = now, late
        return total


class Member(NamedTuple):
    process: Process
    io: tuple[int, int] | None


class Used(NamedTuple):
    cpu_seconds: float
    rss_bytes: int
    vm_bytes: int
    # Bytes read and written. None if no process shows them.
    io: tuple[float, float] | None


class Tree:
    def __init__(self, procfs: Procfs) -> None:
        self._procfs = procfs
        self._members: dict[Identity, Member] = {}
        self._reaped_cpu, self._read, self._written = Inherited(), Inherited(), Inherited()

    @property
    def pids(self) -> list[int]:
        return [pid for pid, _ in self._members]

    def advance(self, scan: Scan, tasks: Sequence[Process]) -> Used | None:
        """Since the last call, or since the job began. None while it has no process."""
        before = self._members
        # A process stays in the job when its parent ends.
        staying = [now for pid, started in before if (now := scan.processes.get(pid)) and now.started == started]
        members = self._members = {}
        for pid, process in sorted(scan.family([*tasks, *staying]).items()):
            last = before.get(process.identity)
            members[process.identity] = Member(process, self._procfs.io(pid) or (last.io if last else None))
        if not members:
            return None

        ended_cpu, ended_read, ended_written = self._ended(before)
        cpu = sum(
            process.cpu_seconds - (before[identity].process.cpu_seconds if identity in before else 0)
            for identity, (process, _) in members.items()
        )
        reaped = {identity: member.process.reaped_cpu_seconds for identity, member in members.items()}
        io = {identity: member.io for identity, member in members.items() if member.io}
        read = self._read.growth({identity: pair[0] for identity, pair in io.items()}, ended_read)
        written = self._written.growth({identity: pair[1] for identity, pair in io.items()}, ended_written)
        return Used(
            max(0.0, cpu) + self._reaped_cpu.growth(reaped, ended_cpu),
            sum(member.process.rss_bytes for member in members.values()),
            sum(member.process.vm_bytes for member in members.values()),
            (read, written) if io else None,
        )

    def _ended(self, before: Mapping[Identity, Member]) -> list[dict[Identity, float]]:
        """CPU, bytes read and bytes written of the members that have ended, by their nearest living ancestor."""
        by_pid = {process.pid: process for process, _ in before.values()}
        totals: list[dict[Identity, float]] = [defaultdict(float) for _ in range(3)]
        for identity in before.keys() - self._members.keys():
            process, io = before[identity]
            if heir := next((up for up in ancestors(process, by_pid) if up.identity in self._members), None):
                amounts = (process.cpu_seconds + process.reaped_cpu_seconds, *(io or (0, 0)))
                for total, amount in zip(totals, amounts, strict=True):
                    total[heir.identity] += amount
        return totals
