"""Why a job waits, and why it ended as it did, in words."""

import re
import signal

from batchscope.schemas.job import Job

# Slurm reports a step that the kernel killed for its memory as "0:125".
_SLURM_OUT_OF_MEMORY = 125
_EXIT_CODES = {
    126: "which a shell gives for a command that it may not run",
    127: "which a shell gives for a command that it cannot find",
}
_SIGNALS = {
    signal.SIGHUP: "its terminal closed",
    signal.SIGINT: "it was interrupted, as by Ctrl-C",
    signal.SIGILL: "it met an instruction that this CPU lacks",
    signal.SIGABRT: "it aborted itself",
    signal.SIGFPE: "it made an arithmetic error",
    signal.SIGKILL: "it was killed, often for its memory or its time",
    signal.SIGSEGV: "it crashed on a bad memory access",
    signal.SIGPIPE: "it wrote to a closed pipe",
    signal.SIGTERM: "it was told to stop",
}
_ENDS = {
    "timeout": "It reached its time limit.",
    "out_of_memory": "It was killed for using more memory than it had.",
    "node_fail": "A node failed under it.",
    "boot_fail": "Its nodes did not boot.",
    "deadline": "It could not finish before its deadline.",
    "preempted": "It had to make way for another job.",
    "requeued": "It was put back into the queue.",
}
_WAITS = {
    "Priority": "Jobs of higher priority are ahead of it.",
    "Resources": "It is next, and waits for enough to be free.",
    "Dependency": "A job that it depends on has not ended.",
    "DependencyNeverSatisfied": "A job that it depends on ended the wrong way. It will never start, so cancel it.",
    "BeginTime": "Its earliest start has not come.",
    "JobHeldUser": "Its owner holds it. `scontrol release` lets it go.",
    "JobHeldAdmin": "An administrator holds it.",
    "JobArrayTaskLimit": "As many of its array's elements run as the array allows at once.",
    "ReqNodeNotAvail": "A node that it needs is down or reserved. Before maintenance, a shorter time limit may fit.",
    "Reservation": "Its reservation has not begun.",
    "Licenses": "A licence that it needs is in use.",
    "PartitionTimeLimit": "Its time limit is above its partition's. It will not start until that is lowered.",
    "PartitionNodeLimit": "Its partition does not allow, or does not have, that many nodes.",
    "PartitionDown": "Its partition is down.",
    "BadConstraints": "No node has the features that it asks for.",
    "InvalidAccount": "Its account is not valid.",
    "InvalidQOS": "Its QOS is not valid.",
}
_LIMIT = re.compile(r"(QOS|Assoc)(Grp|Max|Min)\w+")


def why(job: Job) -> str | None:
    """None for a job that runs, or that completed with nothing to tell."""
    if job.pending_reason:
        return _wait(job.pending_reason)
    step = job.failed_step and ("The batch script" if job.failed_step == "batch" else f"Step {job.failed_step}")
    ended = _ENDS.get(job.status) or (_exit(job) if job.status == "failed" else None)
    return " ".join(filter(None, [ended, step and f"{step} failed."])) or None


def _wait(reason: str) -> str:
    # As in "ReqNodeNotAvail, Reserved for maintenance".
    word = reason.partition(",")[0]
    if limit := _LIMIT.fullmatch(word):
        whose = "its QOS" if limit[1] == "QOS" else "its user or account"
        if limit[2] == "Min" or "PerJob" in word or "PerNode" in word:
            return f"Its request is outside a limit of {whose} ({reason}). It will not start until that is changed."
        return f"A limit of {whose} has been reached ({reason})."
    return f"{_WAITS[word]} ({reason})" if word in _WAITS else reason


def _exit(job: Job) -> str | None:
    if job.exit_signal == _SLURM_OUT_OF_MEMORY and job.scheduler == "slurm":
        return _ENDS["out_of_memory"]
    if job.exit_signal:
        return f"It ended by {_signal(job.exit_signal)}."
    if not (code := job.exit_code):
        return None
    # A shell gives 128 more than the signal that ended its command.
    meaning = f"which a shell gives for {_signal(code - 128)}" if code - 128 in _SIGNALS else _EXIT_CODES.get(code)
    return (
        f"It exited with code {code}, {meaning}." if meaning else f"It exited with code {code}. Its output may say why."
    )


def _signal(number: int) -> str:
    if number not in _SIGNALS:
        return f"signal {number}"
    known = signal.Signals(number)
    return f"{known.name}: {_SIGNALS[known]}"
