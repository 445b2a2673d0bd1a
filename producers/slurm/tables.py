"""What the readers of HDF5 files and of CSV extracts share: whole tables, checked and turned into batches."""

import logging
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import PurePath
from typing import NamedTuple

from batchscope.producers.slurm import rows
from batchscope.runtime.settings import Settings
from batchscope.schemas import samples
from batchscope.schemas.errors import BadInput

log = logging.getLogger(__name__)

REQUIRED: dict[rows.SeriesType, tuple[str, ...]] = {
    "Tasks": ("CPUTime", "RSS", "VMSize", "ReadMB", "WriteMB"),
    "Energy": (),
    "Filesystem": ("Reads", "ReadMB", "Writes", "WriteMB"),
    "Network": ("PacketsIn", "PacketsOut", "InMB", "OutMB"),
}
# sh5util's own job_102.h5 and extract_102.csv, or a number at the start. Not a date, nor an array element's 103_0.
_JOB_IN_NAME = re.compile(
    r"(?:(?<![a-z])(?:job|extract)[_-]?|^)(?!\d{4}[-_.]\d\d[-_.]\d\d|20\d\d[01]\d[0-3]\d\D)(\d+)(?!_\d+\.)(?=[._ -]|$)",
    re.ASCII | re.IGNORECASE,
)


class Run(NamedTuple):
    """All the rows of one run of one series."""

    kind: rows.SeriesType
    step: str
    node: str
    task: str
    table: rows.Table


def checked_kind(place: object, columns: Collection[str]) -> rows.SeriesType:
    fix = "Give the file as Slurm wrote it."
    kind = rows.kind_of(columns)
    if kind is None:
        raise BadInput(place, "its columns are not those of Tasks, Energy, Filesystem or Network", fix)
    if missing := [column for column in (rows.TIME, *REQUIRED[kind]) if column not in columns]:
        raise BadInput(place, f"the {kind} table lacks {', '.join(missing)}", fix)
    return kind


def job_of(name: str, settings: Settings) -> str:
    """The job of something that sh5util wrote."""
    if found := _JOB_IN_NAME.search(PurePath(name).name):
        if settings.job not in (None, found[1]):
            log.warning(
                "%s: read as job %s, as its name says. Rename it if it is job %s.", name, found[1], settings.job
            )
        return found[1]
    if settings.job is None:
        cause = "the name does not give the job, which sh5util records nowhere else"
        raise BadInput(name, cause, "Pass --job ID, or start the name with the id, as in job_102.")
    return settings.job


def batches(place: object, job: str, runs: Iterable[Run], settings: Settings) -> list[samples.SampleBatch]:
    by_family = defaultdict(list)
    for kind, step, node, task, table in runs:
        reporter = rows.Reporter(settings.cluster, job, step, node, task)
        family, series, _ = rows.convert(kind, reporter, table, gpu_accounting=settings.slurm_gpu_accounting)
        if series:
            by_family[family].append(series)
    found = [batch for family, series in by_family.items() for batch in samples.batches(family, series)]
    for batch in found:
        if fault := samples.fault(batch, settings.now):
            raise BadInput(place, fault, "Check the clock of this machine and of the node, or copy the file again.")
    return found
