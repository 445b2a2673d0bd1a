"""Rules on the samples of jobs that run."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from batchscope.alerts.moment import Moment, report_path
from batchscope.processors.jobs.figures import COVERAGE
from batchscope.query.jobs.advice import cores, memory
from batchscope.query.jobs.views import length
from batchscope.query.units import human
from batchscope.schemas.alerts import Alert
from batchscope.schemas.job import Job, JobHour, node_count
from batchscope.schemas.statistics import MINUTE

# In an hour in which more of its nodes' or GPUs' minutes are missing, the rest may have been the idle ones.
WHOLE_HOUR = 0.9


class Use(NamedTuple):
    busy: float
    minutes: float


def idle_cores(moment: Moment) -> Iterator[Alert]:
    for job, hours in moment.sampled:
        if not job.cores or not (use := _idle(moment, job, hours, job.cores, _cores)):
            continue
        # A job that keeps its GPUs busy is there for them.
        if job.gpus and (gpus := _gpus(job, hours[0])) and gpus.busy >= moment.settings.alert_idle_share * job.gpus:
            continue
        fix = "Look for what it waits on. If it has hung, cancel it."
        if use.busy >= 0.1 and cores.enough_for(use.busy) < job.cores:
            fix = "Check that it was started for that many cores. Once it ends, its report says what to request."
        yield _idle_alert("idle_cores", moment, job, use, job.cores, "core", fix)


def idle_gpu(moment: Moment) -> Iterator[Alert]:
    for job, hours in moment.sampled:
        if job.gpus and (use := _idle(moment, job, hours, job.gpus, _gpus)):
            fix = "Check that the program finds and uses each GPU. If it has hung or does not need them, cancel it."
            yield _idle_alert("idle_gpu", moment, job, use, job.gpus, "GPU", fix)


def memory_near_limit(moment: Moment) -> Iterator[Alert]:
    for job, (newest, *_) in moment.sampled:
        # The hour's peak may be long past, and a job that has come down is in no danger.
        if not (job.memory_limit and (held := newest.last_node_memory_bytes)):
            continue
        limit = job.memory_limit / (node_count(job) or 1)
        if held >= moment.settings.alert_memory_share * limit:
            spent = (job.cores or 0) * (moment.time - (job.started_at or moment.time)) / 3600
            yield _alert(
                "memory_near_limit",
                job,
                f"{_named(job)} holds {human(held, 'bytes')} of its limit of {human(limit, 'bytes')} on one node.",
                f"If it is killed, {human(spent)} core-hours of work are lost.",
                "Have it save its work now, if it can. Next time: "
                + memory.request_line(job, max(held, limit) * memory.HEADROOM),
            )


def _idle(
    moment: Moment, job: Job, hours: list[JobHour], held: float, measure: Callable[[Job, JobHour], Use | None]
) -> Use | None:
    """The mean over the newest hours, if each was idle and together they are long enough."""
    busy = minutes = 0.0
    for hour in hours:
        use = measure(job, hour)
        if use is None or use.busy >= moment.settings.alert_idle_share * held:
            return None
        busy, minutes = busy + use.busy * use.minutes, minutes + use.minutes
        if minutes >= moment.settings.alert_idle_minutes:
            span = ((hours[0].last_minute or 0) + MINUTE - max(hour.hour, job.started_at or 0)) / MINUTE
            return Use(busy / minutes, minutes) if minutes >= COVERAGE * span else None
    return None


def _cores(job: Job, hour: JobHour) -> Use | None:
    nodes = node_count(job) or 1
    is_whole = hour.cores is not None and hour.node_minutes >= WHOLE_HOUR * nodes * hour.minutes
    return Use(hour.cores or 0, hour.node_minutes / nodes) if is_whole else None


def _gpus(job: Job, hour: JobHour) -> Use | None:
    if hour.gpus is None or hour.gpu_minutes < WHOLE_HOUR * hour.minutes:
        return None
    is_whole = _cores(job, hour) is not None if hour.measured_gpus is None else hour.measured_gpus == job.gpus
    return Use(hour.gpus, hour.gpu_minutes) if is_whole else None


def _idle_alert(rule: str, moment: Moment, job: Job, use: Use, held: float, noun: str, fix: str) -> Alert:
    what = f"{use.busy:.1f} of its {held:g} {noun}{'s' * (held != 1)}"
    evidence = f"{_named(job)} kept {what} busy in the last {length(use.minutes * MINUTE)}."
    so_far = held * (moment.time - (job.started_at or moment.time)) / 3600
    cost = f"That left {human((held - use.busy) * use.minutes / 60)} {noun}-hours idle, of {human(so_far)} so far."
    return _alert(rule, job, evidence, cost, fix)


def _named(job: Job) -> str:
    return f"Job {job.label}" + (f" ({job.title[:80]})" if job.title else "")


def _alert(rule: str, job: Job, evidence: str, cost: str, fix: str) -> Alert:
    place = {"cluster": job.cluster, "job": job.label, "user": job.user, "account": job.account}
    return Alert(rule=rule, subject=job.id, **place, evidence=evidence, cost=cost, fix=fix, path=report_path(job))  # type: ignore[arg-type]
