"""Whether Slurm's own profiles hold a job's tasks, so that the agent would count them a second time."""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from batchscope.producers.host.procfs import Identity, Process, Procfs

# Where packages, a build from source and a node without configuration files of its own keep slurm.conf.
FOLDERS = ("/etc/slurm", "/etc/slurm-llnl", "/usr/local/etc", "/run/slurm/conf", "/var/spool/slurmd/conf-cache")
MAX_INCLUDE_DEPTH = 8
FIX = "Run the agent as root, or set host_slurm_usage to always or never."


class Profiling:
    """Of one job. In doubt, and from the first profiled step to the job's end, the answer is yes."""

    def __init__(self, procfs: Procfs, stepd: Process, slurmd: Process | None, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._procfs = procfs
        self._asked: set[Identity] = set()
        try:
            self._possible, self._profiled = _configured(procfs, stepd, _named_conf(procfs, slurmd))
        except OSError:
            self._possible = self._profiled = True
            warn(f"Slurm's configuration cannot be read and it may profile jobs, so their own use is left out. {FIX}")

    def covers(self, tasks: Iterable[Process]) -> bool:
        if self._possible and not self._profiled:
            running = {task.identity for task in tasks}
            for pid, _ in running - self._asked:
                # sbatch and srun pass --profile on in this variable.
                environment = self._procfs.environment(pid)
                if environment is not None:
                    self._profiled |= _has_tasks(environment.get("SLURM_PROFILE", ""))
                elif self._procfs.read(pid, "cmdline"):
                    # Forbidden, as it has not ended.
                    self._profiled = True
                    self._warn(f"Other users' Slurm jobs may be profiled, so their own use is left out. {FIX}")
            self._asked = running
        return self._profiled


def _named_conf(procfs: Procfs, slurmd: Process | None) -> str | None:
    """slurmd is asked, because slurmstepd writes its title over its environment."""
    if slurmd:
        if flag := re.search(rb"\0-[a-zA-Z]*f\0?(/[^\0]+)", procfs.read(slurmd.pid, "cmdline") or b""):
            return os.fsdecode(flag[1])
        if named := (procfs.environment(slurmd.pid) or {}).get("SLURM_CONF"):
            return named
    return os.environ.get("SLURM_CONF")


def _configured(procfs: Procfs, stepd: Process, named: str | None) -> tuple[bool, bool]:
    """Whether there is a profile plugin, and whether it profiles tasks unasked."""
    # Through slurmstepd's root, an agent in a container sees the node's files.
    root = Path(procfs.root, str(stepd.pid), "root")
    if not _readable(root):
        root = Path("/")
    paths = [root / path.lstrip("/") for path in ([named] if named else [f"{at}/slurm.conf" for at in FOLDERS])]
    path = next(filter(_readable, paths), paths[0])
    plugin = _keys(path, root).get("acctgatherprofiletype", "none").rpartition("/")[2]
    if plugin in ("none", ""):
        return False, False
    return True, _has_tasks(_keys(path.with_name("acct_gather.conf"), root).get(f"profile{plugin}default", ""))


def _readable(path: Path) -> bool:
    try:
        path.stat()
    except OSError:
        return False
    return True


def _keys(path: Path, root: Path, depth: int = 0) -> dict[str, str]:
    """Keys and values in lower case."""
    if depth > MAX_INCLUDE_DEPTH:
        raise OSError(f"{path} includes itself")
    keys: dict[str, str] = {}
    for line in path.read_text(errors="replace").replace("\\\n", "").splitlines():
        text = line.partition("#")[0].strip()
        if include := re.fullmatch(r"include\s+(\S+)", text, re.IGNORECASE):
            name = include[1].replace("%c", keys.get("clustername", "%c"))
            keys |= _keys(root / name.lstrip("/") if name.startswith("/") else path.parent / name, root, depth + 1)
        elif "profile" in text.lower() or "clustername" in text.lower():
            keys.update(re.findall(r'(\w+)\s*=\s*"?([^\s"]*)', text.lower()))
    return keys


def _has_tasks(profiles: str) -> bool:
    """Slurm matches substrings, and `none` wins."""
    words = profiles.lower()
    return "none" not in words and ("all" in words or "task" in words)
