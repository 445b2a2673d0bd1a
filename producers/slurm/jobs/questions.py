"""What a poll asks squeue, sinfo and sacct.

It asks for text, which is the same in every release, needs no plugin, and is a fraction of the size of the JSON.
"""

import logging
import time
from collections.abc import Generator, Sequence
from typing import NamedTuple

import msgspec

from batchscope.producers.slurm.jobs import commands, listings
from batchscope.producers.slurm.jobs.facts import Listing, ListingType
from batchscope.schemas.errors import Unavailable
from batchscope.schemas.slurm_jobs import SlurmJob
from batchscope.schemas.stream import Idle

log = logging.getLogger(__name__)

_SQUEUE_FIELDS = (
    "JobID,ArrayJobID,ArrayTaskID,HetJobID,HetJobOffset,UserName,GroupName,Account,Partition,QOS,State,Reason,"
    "SubmitTime,EligibleTime,StartTime,EndTime,TimeLimit,NodeList,NumNodes,NumCPUs,NumTasks,MinMemory,mem-per-tres,"
    "tres-alloc,OverSubscribe,RestartCnt,exit_code,Name"
)
_SACCT_FIELDS = (
    "JobIDRaw,JobID,User,Group,Account,Partition,QOS,State,Submit,Eligible,Start,End,ElapsedRaw,TimelimitRaw,NodeList,"
    "NNodes,ReqTRES,AllocTRES,ReqMem,ExitCode,TotalCPU,TRESUsageInTot,ConsumedEnergyRaw,JobName"
)
_SINFO_FIELDS = "NodeList:|,StateLong:|,CPUs:|,CPUsState:|,Memory:|,AllocMem:|,Gres:|,GresUsed:|,TimeStamp:|,Reason:"
_ENDED_STATES = "BF,CA,CD,DL,F,NF,OOM,PR,RQ,RS,TO"


class Whole(NamedTuple):
    listing: Listing
    # The ids of the jobs with a step whose end has yet to reach the database, as just after a time-out.
    awaiting_steps: set[str]


class Slurm:
    """Each question raises Unavailable or BadInput."""

    def __init__(self, timeout_seconds: float) -> None:
        self._timeout = timeout_seconds
        self._squeue_gets_variables = True
        self._has_sluid = True

    def queue(self) -> Generator[Idle, None, Listing]:
        delimiter = commands.new_delimiter()
        layout = ",".join(f"{field}:{delimiter}" for field in _SQUEUE_FIELDS.split(","))
        command = ["squeue", "-a", "-t", "all"]
        if not self._squeue_gets_variables:
            output = yield from commands.run([*command, "-O", layout], self._timeout)
            return _parsed(output, "squeue", "queue", delimiter)
        # Every user of the machine can read a command line, and only its owner the environment.
        output = yield from commands.run(command, self._timeout, {"SQUEUE_FORMAT2": layout})
        if output.strip() and delimiter.encode() not in output:
            log.warning(
                "squeue does not get the variable SQUEUE_FORMAT2, so its format goes on the command line, where a user "
                "of this machine could read it and forge a record. Have squeue's wrapper pass the variable on."
            )
            self._squeue_gets_variables = False
            return (yield from self.queue())
        return _parsed(output, "squeue", "queue", delimiter)

    def nodes(self) -> Generator[Idle, None, Listing]:
        """No user has a say in any of these columns."""
        output = yield from commands.run(["sinfo", "-a", "-N", "-O", _SINFO_FIELDS], self._timeout)
        return _parsed(output, "sinfo", "nodes", None)

    def ended(self, start: int, end: int) -> Generator[Idle, None, Listing]:
        """The runs that ended in this span, without their usage: sacct would leave out the steps before `start`."""
        output, delimiter = yield from self._sacct(end, "-X", "-S", _moment(start))
        return _parsed(output, "sacct", "accounting", delimiter)

    def whole(self, runs: Sequence[SlurmJob], end: int) -> Generator[Idle, None, Whole]:
        """These runs with all their steps, among the others that have their ids or are parts of the same job."""
        output, delimiter = yield from self._sacct(end, "-j", ",".join(dict.fromkeys(map(_selector, runs))))
        return Whole(_parsed(output, "sacct", "accounting", delimiter), _awaiting_steps(output, delimiter))

    def _sacct(self, end: int, *selection: str) -> Generator[Idle, None, tuple[bytes, str]]:
        """sacct takes a delimiter only on the command line, where others can read it.

        So `end` must be past. The answer then holds only what had ended before the delimiter was made.
        """
        delimiter, with_sluid = commands.new_delimiter(), self._has_sluid
        command = ["sacct", "-a", "-D", "-p", f"--delimiter={delimiter}", "-s", _ENDED_STATES, "-E", _moment(end)]
        fields = f"{_SACCT_FIELDS},SLUID" if with_sluid else _SACCT_FIELDS
        try:
            return (yield from commands.run([*command, *selection, "-o", fields], self._timeout)), delimiter
        except Unavailable as error:
            # Releases before 24.11 lack the column.
            if not (with_sluid and "SLUID" in error.cause):
                raise
        self._has_sluid = False
        return (yield from self._sacct(end, *selection))


def fingerprint(run: SlurmJob) -> int:
    """Tells whether a later answer differs. It holds only within one process."""
    return hash(msgspec.msgpack.encode(run))


def _parsed(output: bytes, command: str, kind: ListingType, delimiter: str | None) -> Listing:
    return listings.parse(output, command, delimiter) if output.strip() else Listing(kind)


def _moment(at: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(at))


def _selector(run: SlurmJob) -> str:
    """One element of an array has the array's own id, which alone would select all the elements."""
    is_that_element = run.array_job == run.id and (run.array_tasks or "").isdecimal()
    return f"{run.id}_{run.array_tasks}" if is_that_element else run.id


def _awaiting_steps(output: bytes, delimiter: str) -> set[str]:
    columns = _SACCT_FIELDS.split(",")
    token = delimiter.encode()
    cells, width = output.split(token), output.partition(b"\n")[0].count(token) or 1
    rows = zip(cells[columns.index("JobIDRaw") :: width], cells[columns.index("End") :: width], strict=False)
    return {step.strip().partition(b".")[0].decode(errors="replace") for step, end in rows if end == b"Unknown"}
