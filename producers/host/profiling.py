"""Whether Slurm's own profiles hold a job's tasks, so that the agent would count them a second time."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from batchscope.producers.host import slurm_conf
from batchscope.producers.host.procfs import Identity, Process, Procfs
from batchscope.producers.slurm.config import parser

SRUN_STEP = re.compile(rb"slurmstepd: \[\d+\.\d")
FIX = "Run the agent as root, or set host_slurm_usage to always or never."


class Profiling:
    """Of one job. In doubt, and from the first profiled step to the job's end, the answer is yes."""

    def __init__(self, procfs: Procfs, conf: slurm_conf.Place, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._procfs = procfs
        self._asked: set[Identity] = set()
        try:
            self._plugin, self._profiled = _configured(*conf)
        except OSError:
            self._plugin, self._profiled = "", True
            warn(f"Slurm's configuration cannot be read and it may profile jobs, so their own use is left out. {FIX}")

    def covers(self, steps: Mapping[Process, Sequence[Process]]) -> bool:
        """`steps` has the tasks of each slurmstepd. A step is asked once, when its tasks have started."""
        if self._plugin and not self._profiled:
            started = {stepd.identity: tasks[0] for stepd, tasks in steps.items() if tasks}
            try:
                self._profiled = any(
                    self._is_profiled(pid, started[pid, at]) for pid, at in started.keys() - self._asked
                )
            except PermissionError:
                self._profiled = True
                self._warn(f"Slurm jobs that may be profiled cannot be examined, so their own use is left out. {FIX}")
            self._asked = set(started)
        return self._profiled

    def _is_profiled(self, stepd: int, task: Process) -> bool:
        if not SRUN_STEP.match(self._procfs.read(stepd, "cmdline") or b""):
            # sbatch passes --profile on in this variable.
            environment = self._procfs.environment(task.pid)
            if environment is None and self._procfs.read(task.pid, "cmdline"):
                raise PermissionError  # as it has not ended
            return _has_tasks((environment or {}).get("SLURM_PROFILE", ""))
        # srun does not, so the only sign is the file that slurmstepd writes.
        if self._plugin == "hdf5":
            return any(name.endswith(".h5") for name in self._procfs.open_files(stepd))
        self._warn(
            "A node cannot tell whether srun was given --profile, so the own use of jobs that call srun is left out. "
            "Add Task to ProfileInfluxDBDefault, or set host_slurm_usage to always."
        )
        return True


def _configured(path: Path, root: Path) -> tuple[str, bool]:
    """The profile plugin, if there is one, and whether it profiles tasks unasked."""
    conf = parser.read(path, root=root)
    plugin = _value(conf, "acctgatherprofiletype").rpartition("/")[2]
    if plugin in ("none", ""):
        return "", False
    gather = parser.read(path.with_name("acct_gather.conf"), parser.cluster_name(conf), root)
    return plugin, _has_tasks(_value(gather, f"profile{plugin}default"))


def _value(file: parser.ConfFile, key: str) -> str:
    """The key's last value, in lower case. Raises OSError if a part that could hold it is unread."""
    if file.findings or not slurm_conf.is_readable(file.path):
        raise OSError(f"{file.path} cannot be read in full")
    # Most of a large slurm.conf is nodes and partitions.
    lines = (line for line in file.lines if key in line.text.lower())
    values = [pair.value for line in lines for pair in parser.settings_of(line)[0] if pair.key.lower() == key]
    return values[-1].lower() if values else ""


def _has_tasks(profiles: str) -> bool:
    """Slurm matches substrings, and `none` wins."""
    words = profiles.lower()
    return "none" not in words and ("all" in words or "task" in words)
