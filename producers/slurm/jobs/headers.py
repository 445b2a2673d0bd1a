"""The first line of a table: its columns under one name each, and what parts them."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

from batchscope.producers.slurm.jobs.facts import ListingType

# The other commands' names for sacct's columns, in lower case and without underscores.
_SYNONYMS = {
    "userid": "user",
    "groupid": "group",
    "name": "jobname",
    "jobstate": "state",
    "submittime": "submit",
    "eligibletime": "eligible",
    "starttime": "start",
    "endtime": "end",
    "restartcount": "restarts",
    "nodename": "nodelist",
    "numtasks": "tasks",
    "realmemory": "memory",
    "cpualloc": "cpus(a/i/o/t)",
    **dict.fromkeys(("time", "runtime"), "elapsed"),
    **dict.fromkeys(("nodes", "numnodes", "allocnodes"), "nnodes"),
    **dict.fromkeys(("numcpus", "alloccpus", "ncpus", "cputot"), "cpus"),
    **dict.fromkeys(("tres", "tresalloc"), "alloctres"),
    **dict.fromkeys(("minmemorynode", "minmemorycpu"), "minmemory"),
}
IDS = frozenset(("jobid", "jobidraw", "sluid", "originalsluid"))
# sstat prints none of these.
_OF_JOBS = frozenset(("state", "st", "user", "jobname", "submit", "start", "elapsed"))
# With a state, these tell sacct's table even where it has no id.
_OF_SACCT = frozenset(("reqmem", "reqcpus", "reqtres", "alloctres", "totalcpu", "maxrss", "cputimeraw"))
_TELLING = re.compile("|".join(("job_?id", "sluid", "nodelist", *_OF_SACCT)), re.IGNORECASE)
_NAME = re.compile(r"[\w()/: ]*")
# A single mark will do, unless values hold it or a spreadsheet writes it.
_SEPARATOR = re.compile(r"\w+([^\w\s\"]{2,}|[^\w\s\",;:.=/()+-])")
_MAX_LENGTH = 20_000
# A shorter delimiter may occur in a job's name.
_SECRET_LENGTHS = range(100, 7, -1)
ADD_COLUMNS = "as in `sacct -P -o JobIDRaw,JobID,User,State,Submit,Start,End,Elapsed,AllocTRES,TotalCPU,TRESUsageInTot`"


class Header(NamedTuple):
    # With "secret", the separator also follows the last cell, and no cell holds it.
    layout: Literal["secret", "separated", "aligned", "spreadsheet"]
    separator: str
    names: list[str]

    @property
    def columns(self) -> dict[str, int]:
        """squeue calls both the plain id and the array's JOBID. The first of a name counts."""
        found = {column(name): index for index, name in reversed(list(enumerate(self.names)))}
        # In squeue this is the host that the job was submitted from.
        if "ALLOC_NODES" in self.names:
            del found["nnodes"]
        return found


@lru_cache(maxsize=1024)
def column(name: str) -> str:
    plain = name.strip().lower().replace("_", "")
    return _SYNONYMS.get(plain, plain)


def header_of(line: str, delimiter: str | None = None) -> Header | None:
    """Also for tables that cannot be read, so that `kind_of` can say what is wrong with them."""
    if len(line) > _MAX_LENGTH or not _TELLING.search(line):
        return None
    line = line.rstrip()
    for secret in [delimiter] if delimiter else (line[-length:] for length in _SECRET_LENGTHS):
        *names, rest = line.split(secret)
        if not rest and len(names) > 1 and all(map(_NAME.fullmatch, names)) and _are_columns(names):
            return Header("secret", secret, names)
    if delimiter:
        return None
    for separator in (match[1], "|") if (match := _SEPARATOR.match(line)) else ("|",):
        if _are_columns(names := line.split(separator)):
            return Header("separated", separator, names)
    names = re.split("[,;\t|]", line.replace('"', ""))
    if _are_columns(names) and {"state", "st"} & set(map(column, names)):
        return Header("spreadsheet", "", names)
    names = line.split()
    is_aligned = all(name[0].isupper() and _NAME.fullmatch(name) for name in names) and _are_columns(names)
    return Header("aligned", " ", names) if is_aligned else None


def _are_columns(names: list[str]) -> bool:
    columns = set(map(column, names))
    # A row has an id or a time, whatever words its free text holds.
    if any(name[:1].isdigit() for name in columns):
        return False
    return bool(columns & IDS and columns & _OF_JOBS) or (
        "state" in columns and bool(columns & {"nodelist", *_OF_SACCT})
    )


def kind_of(header: Header) -> ListingType:
    """Raises ValueError if no row can be used."""
    columns = header.columns.keys()
    if header.layout == "spreadsheet":
        raise ValueError(
            "it has commas, semicolons, tabs or quotes between its columns, as from a spreadsheet, which alters ids and"
            " times: give sacct -P and no --delimiter, or put | between the columns of squeue or sinfo"
        )
    if not columns & IDS:
        if "nodelist" not in columns or columns & _OF_SACCT:
            raise ValueError(f"it does not give the jobs' ids: add the column JobIDRaw, {ADD_COLUMNS}")
        if "cpus" not in columns:
            raise ValueError("it has no CPUS column")
        return "nodes"
    if "NODELIST(REASON)" in header.names and not columns >= {"state", "submit"} and not columns >= {"state", "start"}:
        raise ValueError("squeue's default columns lack the submit time: save `squeue --json`, or name them with -O")
    # squeue writes its names in capitals. Without a time, a whole queue could not be dated.
    if not columns & {"submit", "start"} and "".join(header.names).isupper():
        raise ValueError("it has neither a submit time nor a start time: add SubmitTime and StartTime to squeue's -O")
    if "state" not in columns and "st" in columns:
        raise ValueError("its states are abbreviated: give squeue %T in place of %t, or State in place of StateCompact")
    if "state" not in columns:
        raise ValueError(f"it does not give the jobs' states: add the column State, {ADD_COLUMNS}")
    # sacct calls these Submit and Start.
    is_queue = any(re.fullmatch(r"(submit|start)_?time", name.strip(), re.IGNORECASE) for name in header.names)
    return "queue" if is_queue else "accounting"
