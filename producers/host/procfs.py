"""Reads processes straight from /proc, at a fraction of the cost of a psutil.Process each."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
KERNEL_THREAD_FLAG = 0x00200000

# A pid and its start time, since pids are used again.
Identity = tuple[int, float]


class Process(NamedTuple):
    pid: int
    # In seconds since boot.
    started: float
    name: bytes
    parent: int
    session: int
    cpu_seconds: float
    # Of the children that it has waited for, and theirs.
    reaped_cpu_seconds: float
    rss_bytes: int
    vm_bytes: int

    @property
    def identity(self) -> Identity:
        return self.pid, self.started


def read(path: str, limit: int = 8192) -> bytes | None:
    """None if it has gone or is forbidden. Jobs own some of these paths, so a link or a pipe is not followed."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
        try:
            return os.read(descriptor, limit)
        finally:
            os.close(descriptor)
    except OSError:
        return None


class Procfs:
    def __init__(self, root: Path) -> None:
        self.root = str(root)
        # By pid and inode. On a large node they outnumber all other processes, and they never join a job.
        self._kernel_threads: set[tuple[str, int]] = set()

    def read(self, pid: int, name: str, limit: int = 8192) -> bytes | None:
        return read(f"{self.root}/{pid}/{name}", limit)

    def uptime(self) -> float:
        return float(Path(self.root, "uptime").read_bytes().split()[0])

    def processes(self) -> dict[int, Process]:
        with os.scandir(self.root) as entries:
            listed = [(entry.name, entry.inode()) for entry in entries if entry.name.isdigit()]
        self._kernel_threads.intersection_update(listed)
        found = {}
        for entry in listed:
            if entry in self._kernel_threads or not (stat := read(f"{self.root}/{entry[0]}/stat")):
                continue
            # The name may hold spaces and brackets. Field N of proc_pid_stat(5) is fields[N - 3].
            head, _, tail = stat.rpartition(b")")
            fields = tail.split(None, 22)
            if int(fields[6]) & KERNEL_THREAD_FLAG:
                self._kernel_threads.add(entry)
                continue
            pid = int(entry[0])
            found[pid] = Process(
                pid,
                int(fields[19]) / TICKS_PER_SECOND,
                head.partition(b"(")[2],
                int(fields[1]),
                int(fields[3]),
                (int(fields[11]) + int(fields[12])) / TICKS_PER_SECOND,
                (int(fields[13]) + int(fields[14])) / TICKS_PER_SECOND,
                int(fields[21]) * PAGE_BYTES,
                int(fields[20]),
            )
        return found

    def io(self, pid: int) -> tuple[int, int] | None:
        """Bytes through read and write calls, with those of the children that it has waited for."""
        words = (self.read(pid, "io") or b"").split(None, 4)
        return (int(words[1]), int(words[3])) if words else None

    def started_by_root(self, pid: int) -> bool:
        """By the real user id, as the schedulers' daemons change their effective one."""
        return b"\nUid:\t0\t" in (self.read(pid, "status") or b"")

    def open_files(self, pid: int) -> list[str]:
        """Empty if it has gone. Raises PermissionError."""
        names = []
        with suppress(FileNotFoundError, ProcessLookupError):
            for descriptor in Path(self.root, str(pid), "fd").iterdir():
                with suppress(FileNotFoundError):
                    names.append(str(descriptor.readlink()))
        return names

    def environment(self, pid: int) -> dict[str, str] | None:
        content = self.read(pid, "environ", 2**20)
        if content is None:
            return None
        return dict(entry.partition("=")[::2] for entry in os.fsdecode(content).split("\0"))
