"""Finds the slurm.conf that the node's slurmd reads."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from batchscope.producers.host.jobs import DAEMON_OF, STEPD
from batchscope.producers.host.procfs import Process, Procfs
from batchscope.producers.host.tree import Scan

# Where packages, a build from source and a node without configuration files of its own keep slurm.conf.
FOLDERS = ("/etc/slurm", "/etc/slurm-llnl", "/usr/local/etc", "/run/slurm/conf", "/var/spool/slurmd/conf-cache")


class Place(NamedTuple):
    path: Path
    # Of the paths that it includes.
    root: Path


def find(procfs: Procfs, stepd: Process, scan: Scan) -> Place:
    # Through slurmstepd's root, an agent in a container sees the node's files.
    root = Path(procfs.root, str(stepd.pid), "root")
    if not is_readable(root):
        root = Path("/")
    named = _named(procfs, scan)
    paths = [root / path.lstrip("/") for path in ([named] if named else [f"{at}/slurm.conf" for at in FOLDERS])]
    return Place(next(filter(is_readable, paths), paths[0]), root)


def is_readable(path: Path) -> bool:
    try:
        path.stat()
    except OSError:
        return False
    return True


def _named(procfs: Procfs, scan: Scan) -> str | None:
    """slurmd is asked, because slurmstepd writes its title over its environment."""
    daemons = [process for process in scan.processes.values() if process.name == DAEMON_OF[STEPD]]
    # Anyone can give a process that name.
    for slurmd in [each for each in daemons if procfs.started_by_root(each.pid)][:1] or daemons[:1]:
        if flag := re.search(rb"\0-[a-zA-Z]*f\0?(/[^\0]+)", procfs.read(slurmd.pid, "cmdline") or b""):
            return os.fsdecode(flag[1])
        if named := (procfs.environment(slurmd.pid) or {}).get("SLURM_CONF"):
            return named
    return os.environ.get("SLURM_CONF")
