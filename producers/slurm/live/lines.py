"""The three line formats of Slurm's InfluxDB plugin. Slurm escapes nothing, so this is not quite line protocol."""

import math
import re
from functools import lru_cache
from typing import NamedTuple

from batchscope.producers.slurm import rows
from batchscope.schemas.samples import MAX_DIMENSION_LENGTH

GROUPED: dict[str, rows.SeriesType] = {
    "task": "Tasks",
    "energy": "Energy",
    "filesystem": "Filesystem",
    "network": "Network",
}
# Slurm's columns, in the order in which it sends them. Those of Energy depend on the plugin.
COLUMNS: dict[rows.SeriesType, tuple[str, ...]] = {
    "Tasks": (
        *("CPUFrequency", "CPUTime", "CPUUtilization", "GPUMemMB", "GPUUtilization"),
        *("RSS", "VMSize", "Pages", "ReadMB", "WriteMB"),
    ),
    "Filesystem": ("Reads", "ReadMB", "Writes", "WriteMB"),
    "Network": ("PacketsIn", "PacketsOut", "InMB", "OutMB"),
}
NUMBER = re.compile("-?[0-9]{1,10}")
MISDATED = "it is dated before 1970 or over an hour in the future"


class BadLine(Exception):
    """Its text is one of a few causes, and holds nothing of the line."""


class SeriesId(NamedTuple):
    """What would be one table of a profile file."""

    kind: rows.SeriesType
    job: str
    step: str
    host: str
    task: str  # empty for a whole-node series


class Line(NamedTuple):
    series: SeriesId
    second: int
    fields: dict[str, float]
    is_whole_row: bool


def parse(line: bytes, latest: float) -> Line:
    try:
        head, written, time = line.decode().rsplit(" ", 2)
        second = int(time)
    except ValueError:
        raise BadLine("it is not of the form NAME,TAGS FIELDS SECONDS") from None
    if not 0 <= second <= latest:
        raise BadLine(MISDATED)
    name, _, tags = head.partition(",")
    try:
        if name in GROUPED:
            pairs = (field.split("=") for field in written.split(","))
            fields = {column: _number(value) for column, value in pairs}
        elif written.startswith("value="):
            fields = {name: _number(written[6:])}
        else:
            raise BadLine("it is not one of Slurm's series")
    except ValueError:
        raise BadLine("a value is not a number") from None
    return Line(_series(name, tags), second, fields, name in GROUPED)


def _number(written: str) -> float:
    """NaN, which stands for a missing value, for what no counter can be."""
    value = float(written.removesuffix("i"))
    return value if 0 <= value <= 2.0**64 else math.nan


def _series(name: str, tags: str) -> SeriesId:
    series = _tagged(tags)
    kind = GROUPED.get(name) or ("Tasks" if series.task else _kind(name))
    if kind != "Tasks":
        return series._replace(kind=kind, task="")
    if not series.task:
        raise BadLine("it lacks a task tag")
    return series


# The lines of a row repeat its tags.
@lru_cache(maxsize=256)
def _tagged(written: str) -> SeriesId:
    """The task that these tags name. A whole-node series has no number in its task tag."""
    tags = dict(tag.partition("=")[::2] for tag in written.split(","))
    job, step, host, task = (tags.get(tag, "") for tag in ("job", "step", "host", "task"))
    if not (NUMBER.fullmatch(job) and step and host):
        raise BadLine("it lacks a job, step or host tag")
    if max(len(step), len(host)) > MAX_DIMENSION_LENGTH:
        raise BadLine(f"a tag is longer than {MAX_DIMENSION_LENGTH} characters")
    return SeriesId("Tasks", job, rows.step_name(step), host, task if NUMBER.fullmatch(task) else "")


def _kind(column: str) -> rows.SeriesType:
    if column == "Energy" or column.endswith("Power"):
        return "Energy"
    for kind, columns in reversed(COLUMNS.items()):  # Tasks shares ReadMB and WriteMB with Filesystem
        if column in columns:
            return kind
    raise BadLine("it is not one of Slurm's series")
