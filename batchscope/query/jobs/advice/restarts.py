"""Advice on work that was lost to restarts."""

from collections.abc import Iterator

from batchscope.query.jobs.advice.evidence import SHORTEST_SECONDS, Advice, Evidence
from batchscope.query.units import human


def lost_runs(evidence: Evidence) -> Iterator[Advice]:
    job = evidence.job
    lost = [run for run in evidence.runs if run.badput_core_hours]
    # HTCondor's history knows what checkpoints saved, which its runs do not.
    has_total = job.run is None and job.badput_core_hours is not None
    hours = (job.badput_core_hours or 0) if has_total else sum(run.badput_core_hours or 0 for run in lost)
    was_restarted = max(len(evidence.runs), job.starts or 0) > 1
    if was_restarted and hours * 3600 >= SHORTEST_SECONDS * (job.cores or 1):
        ends = ", ".join(dict.fromkeys(run.status.replace("_", " ") for run in lost))
        text = (
            f"It started {max(len(evidence.runs), job.starts or 0)} times, and the work of the runs that were cut short"
            f"{f' ({ends})' if ends else ''} counts as lost. Have it save checkpoints and resume from them."
        )
        request = "checkpoint_exit_code = 85" if job.scheduler == "htcondor" else None
        if request:
            text += " With this line, HTCondor keeps its files and restarts it whenever it exits with 85."
        yield Advice("lost_runs", f"{human(hours)} core-hours were lost to restarts", text, request)
