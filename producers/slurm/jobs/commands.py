"""Runs Slurm's commands without blocking the thread that the sources share."""

import os
import subprocess
import tempfile
import time
from collections.abc import Generator

from batchscope.schemas.errors import Unavailable
from batchscope.schemas.stream import Idle

# Text, since it is the same in every release, needs no plugin, and is a thirtieth the size of the JSON.
_SQUEUE_FIELDS = (
    "JobID:|,ArrayJobID:|,ArrayTaskID:|,UserName:|,GroupName:|,Account:|,Partition:|,State:|,SubmitTime:|,"
    "StartTime:|,EndTime:|,NodeList:|,NumCPUs:|,MinMemory:|,mem-per-tres:|,tres-alloc:|,RestartCnt:|,exit_code:|,Name:"
)
_SACCT_FIELDS = (
    "JobIDRaw,JobID,User,Group,Account,Partition,State,Submit,Start,End,ElapsedRaw,NodeList,ReqTRES,AllocTRES,"
    "ReqMem,ExitCode,TotalCPU,TRESUsageInTot,JobName"
)
_ENDED_STATES = "BF,CA,CD,DL,F,NF,OOM,PR,RQ,RS,TO"
SQUEUE = ["squeue", "-a", "-t", "all", "-O", _SQUEUE_FIELDS]
SINFO = ["sinfo", "-a", "-N", "-o", "%N|%T|%c"]

_CHECK_SECONDS = 0.1


def sacct(start: int, end: int) -> list[str]:
    """Every run that ended in this span."""
    since, until = (time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(at)) for at in (start, end))
    return ["sacct", "-a", "-D", "-P", "-s", _ENDED_STATES, "-S", since, "-E", until, "-o", _SACCT_FIELDS]


def run(command: list[str], timeout_seconds: float) -> Generator[Idle, None, bytes]:
    """Returns what the command printed. Raises Unavailable."""
    name = command[0]
    deadline = time.monotonic() + timeout_seconds
    try:
        # Files, because a pipe would fill while other sources have their turn.
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=errors, env=_environment()
            )
            try:
                while process.poll() is None:
                    if time.monotonic() > deadline:
                        fix = "Check Slurm's daemons, or raise slurm_jobs_timeout_seconds."
                        raise Unavailable(name, f"it gave no answer in {timeout_seconds:g} seconds", fix)
                    yield Idle(_CHECK_SECONDS)
            finally:
                process.kill()
                process.wait()
            if process.returncode:
                errors.seek(0)
                cause = errors.read(300).decode(errors="replace").strip() or f"it exited with {process.returncode}"
                raise Unavailable(name, cause, f"Check that `{name}` works for this user.")
            output.seek(0)
            return output.read()
    except OSError as error:
        raise Unavailable(name, f"cannot run it ({error.strerror})", "Check it and the temporary folder.") from error


def _environment() -> dict[str, str]:
    """Without the user's own filters and formats, and with whole array ranges and unambiguous times."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SACCT_", "SINFO_"))}
    return kept | {"SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0", "TZ": "UTC"}
