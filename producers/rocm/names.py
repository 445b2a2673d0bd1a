"""The names of the profilers' files. A copy by way of another system may have changed their case."""

import re
from pathlib import Path

from batchscope.producers.rocm import vocabulary

JOINED_FILE = "pmc_perf.csv"
SYSTEM_FILE = "sysinfo.csv"
TIMES_FILE = "timestamps.csv"
CEILINGS_FILE = "roofline.csv"
LEVEL_FILES = tuple(f"{level}.csv" for level in vocabulary.LEVELS)
PASS_FILE = re.compile(r"results_(?P<pass>.*)\.csv", re.IGNORECASE)
UNJOINED_FILE = re.compile(r"pmc_perf_\d+\.csv", re.IGNORECASE)
# A process's files share a prefix: the value of rocprofv3's `-o`, or else the process's id.
ROCPROFV3_FILE = re.compile(
    r"(?P<prefix>(.*_)?)(?P<kind>counter_collection|kernel_trace|agent_info)\.csv", re.IGNORECASE
)
_BY_LOWER_CASE = {name.lower(): name for name in (JOINED_FILE, SYSTEM_FILE, TIMES_FILE, CEILINGS_FILE, *LEVEL_FILES)}


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def as_written(path: Path) -> str:
    """The file's name as the profiler wrote it, without `.gz`."""
    name = path.stem if is_gzipped(path) else path.name
    if match := PASS_FILE.fullmatch(name):
        name = f"results_{match['pass']}.csv"
    if match := ROCPROFV3_FILE.fullmatch(name):
        return f"{match['prefix']}{match['kind'].lower()}.csv"
    return _BY_LOWER_CASE.get(name.lower(), name)
