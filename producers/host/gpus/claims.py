"""Which GPUs the scheduler gave a job, by what it wrote for that job."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from batchscope.producers.host import slurm_conf
from batchscope.producers.host.gpus.devices import Gpu
from batchscope.producers.host.jobs import JOB_AD_PLACES, Job
from batchscope.producers.host.procfs import Identity, Process, Procfs
from batchscope.producers.host.tree import Scan
from batchscope.producers.slurm.config import parser
from batchscope.schemas.job import host_names

MAX_NAMES = 64
_ASSIGNED = re.compile(rb'^AssignedGPUs = "([!-~ ]*)"', re.MULTILINE | re.IGNORECASE)
_WHOLE_JOB = re.compile(rb"slurmstepd: \[\d+\.(batch|interactive)")
_SHARING = ("SLURM_SHARDS_ON_NODE", "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE")


class Claim(NamedTuple):
    gpus: frozenset[Gpu] = frozenset()
    # It was given a GPU that cannot be told among the node's.
    has_unmatched: bool = False
    # It was given a part of a GPU, as shards or through MPS.
    is_shared: bool = False


class _Said(NamedTuple):
    """What one supervisor's files say."""

    names: tuple[str, ...] = ()
    is_shared: bool = False
    # Of all the job's GPUs on this node, and not of one step's.
    is_whole: bool = True
    node: str = ""


class _Numbering(NamedTuple):
    """What gres.conf says of this node."""

    is_detected: bool
    minors: list[int]


class Claims:
    def __init__(self, procfs: Procfs, instance: str, warn: Callable[[str], None]) -> None:
        self._procfs, self._instance, self._warn = procfs, instance, warn
        # Each is read once, as soon as it is there, so that a job cannot change it later.
        self._said: dict[Identity, _Said] = {}
        self._numberings: dict[Identity, _Numbering | None] = {}

    def of(self, job: Job, supervisors: Sequence[Process], scan: Scan, gpus: Sequence[Gpu]) -> Claim:
        for each in supervisors:
            if each.identity not in self._said and (found := self._read(job, each, scan)):
                self._said[each.identity] = found
        known = {each: self._said[each.identity] for each in supervisors if each.identity in self._said}
        known = {each: said for each, said in known.items() if said.is_whole} or known
        matches = [
            self._numbered(int(name), each, said, scan, gpus) if job.slurm and name.isdecimal() else _named(name, gpus)
            for each, said in known.items()
            for name in said.names
        ]
        return Claim(frozenset(filter(None, matches)), None in matches, any(s.is_shared for s in known.values()))

    def forget_all_but(self, living: set[Identity]) -> None:
        self._said = {key: said for key, said in self._said.items() if key in living}
        self._numberings = {key: each for key, each in self._numberings.items() if key in living}

    def _read(self, job: Job, supervisor: Process, scan: Scan) -> _Said | None:
        if not job.slurm:
            places = (place.replace(".job.ad", ".machine.ad") for place in JOB_AD_PLACES)
            ad = next(filter(None, (self._procfs.read(supervisor.pid, place, 2**20) for place in places)), None)
            assigned = _ASSIGNED.search(ad or b"")
            return _Said(_names(assigned[1].decode()) if assigned else ()) if ad else None
        if not (tasks := scan.tasks(supervisor)):
            return None
        if (environment := self._procfs.environment(tasks[0].pid)) is None and self._procfs.read(tasks[0].pid, "stat"):
            self._warn("The GPUs of other users' Slurm jobs cannot be told. Run the agent as root.")
        if not environment or not any(environment):
            return None
        # A step inherits SLURM_JOB_GPUS from the node of the batch script, where it means other GPUs.
        is_whole = bool(_WHOLE_JOB.match(self._procfs.read(supervisor.pid, "cmdline") or b""))
        numbers = _names(environment.get("SLURM_JOB_GPUS" if is_whole else "SLURM_STEP_GPUS", ""))
        uuids = [name for name in _names(environment.get("CUDA_VISIBLE_DEVICES", "")) if name[:4] in ("GPU-", "MIG-")]
        is_shared = any(name in environment for name in _SHARING)
        if is_shared and not numbers:
            numbers = ("shared",)
        names = tuple(uuids) if len(uuids) == len(numbers) else numbers
        return _Said(names, is_shared, is_whole, environment.get("SLURMD_NODENAME", self._instance))

    def _numbered(self, number: int, stepd: Process, said: _Said, scan: Scan, gpus: Sequence[Gpu]) -> Gpu | None:
        """Slurm counts the GPUs that it detects in PCI order, and others in the order of their files."""
        if any(gpu.form != "whole" for gpu in gpus):
            return None
        if stepd.identity not in self._numberings:
            self._numberings[stepd.identity] = self._numbering(slurm_conf.find(self._procfs, stepd, scan), said.node)
        numbering, by_minor = self._numberings[stepd.identity], {gpu.minor: gpu for gpu in gpus}
        by_position = {gpu.position: gpu for gpu in gpus}
        if numbering and numbering.minors:
            listed = [by_minor.get(minor) for minor in numbering.minors]
            if numbering.is_detected:
                listed = [] if None in listed else sorted(listed, key=lambda gpu: gpu.position if gpu else 0)
            return listed[number] if number < len(listed) else None
        in_order = [by_position[position].minor or 0 for position in sorted(by_position)]
        is_plain = len(by_position) == len(gpus) and (
            (numbering and numbering.is_detected) or in_order == sorted(in_order)
        )
        return by_position.get(number) if is_plain else None

    def _numbering(self, conf: slurm_conf.Place, node: str) -> _Numbering | None:
        file = parser.read(conf.path.with_name("gres.conf"), root=conf.root)
        if file.findings or not file.lines:
            return None
        detection, minors = "off", list[int]()
        for line in file.lines:
            values = {pair.key.lower(): pair.value for pair in parser.settings_of(line)[0]}
            if node in host_names(values.get("nodename", node)):
                detection = values.get("autodetect", detection).lower()
                files = host_names(values.get("file", "")) if values.get("name", "").lower() == "gpu" else []
                minors += [int(found[0]) for name in files if (found := re.search(r"\d{1,6}$", Path(name).name))]
        return _Numbering(detection != "off", minors)


def _names(text: str) -> tuple[str, ...]:
    return tuple(name.strip()[:100] for name in text.split(",", MAX_NAMES)[:MAX_NAMES] if name.strip())


def _named(name: str, gpus: Sequence[Gpu]) -> Gpu | None:
    """By a UUID, by the start of one, or as HTCondor numbers them in PCI order."""
    if numbered := re.fullmatch(r"(?:CUDA|OCL|HIP)(\d{1,4})", name):
        found = [gpu for gpu in gpus if gpu.position == int(numbered[1])]
    else:
        found = [gpu for gpu in gpus if len(name) >= 12 and gpu.id.lower().startswith(name.lower())]
    return found[0] if len(found) == 1 and found[0].form != "sliced" else None
