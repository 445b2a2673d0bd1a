"""Turns the ads of ended jobs and runs into records, and into samples of the history metrics."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from math import nan

import numpy as np

from batchscope.producers.condor import headers
from batchscope.producers.condor.classads import ClassAd
from batchscope.runtime.settings import Settings
from batchscope.schemas import samples
from batchscope.schemas.catalogue.history import HISTORY
from batchscope.schemas.dead_letters import refusal
from batchscope.schemas.errors import BadInput
from batchscope.schemas.history import HistoryAd, HistoryBatch
from batchscope.schemas.stream import Source

BATCH_BYTES = 600_000
# Allowed for a record's header, and for its series in the batch of samples.
_HEADER_BYTES = 1500
_REMOVED, _COMPLETED = 3, 4
# Scheduler and local.
_UNIVERSES_WITHOUT_SLOT = (7, 12)


def is_finished(ad: ClassAd) -> bool:
    """Whether this is a record of the job or epoch history. A queue also holds completed jobs, with a ServerTime."""
    if ad.integer("servertime") is not None or ad.integer("clusterid") is None or ad.integer("procid") is None:
        return False
    return ad.integer("jobstatus") in (_REMOVED, _COMPLETED) or ad.integer("epochwritedate") is not None


def batches(ads: Iterable[tuple[ClassAd, bool]], settings: Settings) -> Source:
    """Each ad comes without its secrets, and with whether it is known to be a run's record."""
    waiting: dict[str, list[HistoryAd]] = defaultdict(list)
    size = unusable = 0
    rules = headers.Rules(sites_by_resource=settings.sites_by_resource)
    for ad, known_as_run in ads:
        # A user can put any attribute into a job, but only a job's final record has a final status.
        is_run = known_as_run or ad.integer("jobstatus") not in (_REMOVED, _COMPLETED)
        # The epoch history also records each run's start and its transfers.
        if is_run and ad.text("epochadtype") not in ("EPOCH", None):
            continue
        schedd = (ad.text("globaljobid") or "").partition("#")[0] or "unknown"
        record = _record(ad, schedd, is_run, rules)
        if record is None:
            unusable += 1
            continue
        weight = _HEADER_BYTES + len(record.classad if record.classad.isascii() else record.classad.encode())
        if size + weight > BATCH_BYTES:
            yield from _packed(waiting, settings.cluster)
            waiting, size = defaultdict(list), 0
        waiting[schedd].append(record)
        size += weight
    yield from _packed(waiting, settings.cluster)
    if unusable:
        cause = f"passed over {unusable} records without a job id or a time at which they ended"
        yield refusal(
            BadInput(f"history of {settings.cluster}", cause, "Give whole ads, as `condor_history -long` does.")
        )


def _record(ad: ClassAd, schedd: str, is_run: bool, rules: headers.Rules) -> HistoryAd | None:
    ended_at = ad.time("epochwritedate" if is_run else "completiondate")
    ended_at = ended_at or (None if is_run else ad.time("enteredcurrentstatus"))
    if ended_at is None or ad.integer("clusterid") is None or ad.integer("procid") is None:
        return None
    job = headers.job(ad, schedd, ended_at, rules)
    by_signal = bool(ad.flag("exitbysignal"))
    exit_code = None if by_signal else ad.integer("exitcode")
    status = "failed" if by_signal or exit_code else "completed"
    cpu = _sum(job.cpu_user_seconds, job.cpu_system_seconds)
    if is_run:
        run = ad.integer("runinstanceid")
        run = max((ad.integer("numshadowstarts") or 1) - 1, 0) if run is None else run
        # RemoteWallClockTime does not include this run yet.
        started_at = job.started_at
        wall = None if started_at is None else float(max(ended_at - started_at, 0))
        if exit_code is None:
            status = "held" if job.hold_code else "interrupted"
        badput = wall if exit_code is None else 0.0
    else:
        run, started_at = None, ad.time("jobstartdate") or job.started_at
        wall, kept = _amount(ad.number("remotewallclocktime")), _amount(ad.number("committedtime"))
        badput = None if wall is None or kept is None else max(wall - kept, 0.0)
        # RemoteUserCpu is of the last run alone.
        cpu = _sum(ad.number("cumulativeremoteusercpu"), ad.number("cumulativeremotesyscpu")) or cpu
        if job.status == _REMOVED:
            status, badput = "removed", wall
    ran = started_at is not None or bool(wall)
    return HistoryAd(
        id=job.id,
        run=run,
        status=status,
        universe=job.universe,
        user=job.user,
        group=job.group,
        site=job.site,
        submitted_at=job.submitted_at,
        started_at=started_at,
        ended_at=ended_at,
        starts=job.starts,
        request_cpus=job.request_cpus,
        request_gpus=job.request_gpus,
        request_memory_bytes=job.request_memory_bytes,
        request_disk_bytes=job.request_disk_bytes,
        cores=None if job.universe in _UNIVERSES_WITHOUT_SLOT else _amount(job.request_cpus) or 1.0,
        wall_seconds=wall,
        badput_seconds=badput,
        cpu_seconds=cpu,
        # A job that ends before it is first measured has 0. One that never ran has the size of its executable.
        memory_bytes=job.memory_bytes or None,
        disk_bytes=job.disk_bytes if ran else None,
        exit_code=exit_code,
        exit_signal=ad.integer("exitsignal") if by_signal else None,
        classad=job.classad,
    )


def _amount(value: float | None) -> float | None:
    return None if value is None or value < 0 else value


def _sum(user: float | None, system: float | None) -> float | None:
    return _amount(system if user is None else user + (system or 0))


def _packed(by_schedd: dict[str, list[HistoryAd]], cluster: str) -> Source:
    for schedd, records in by_schedd.items():
        yield HistoryBatch(cluster, schedd, records)
        yield from samples.batches(HISTORY.name, _series(records, cluster, schedd))


def _series(records: list[HistoryAd], cluster: str, schedd: str) -> Iterator[samples.Series]:
    """A series for each record, whose origin makes a repeat count once."""
    # One sample from the future would have its whole batch refused.
    latest = max(time.time(), samples.KNOWN_TO_BE_PAST) + samples.MAX_SECONDS_AHEAD
    records = [record for record in records if record.ended_at <= latest]
    seconds = np.array([[record.ended_at] for record in records], dtype=np.int64)
    amounts = [_amounts(record) for record in records]
    columns = iter(np.array([value for each in amounts for value in each.values()], dtype=np.float64).reshape(-1, 1))
    for record, second, names in zip(records, seconds, amounts, strict=True):
        dimensions = {
            "cluster": cluster,
            "schedd": schedd,
            "group": record.group or "none",
            "user": record.user or "unknown",
        }
        yield samples.Series(dimensions, second, dict(zip(names, columns, strict=False)), record.identity)


def _amounts(record: HistoryAd) -> dict[str, float]:
    # Only the final record carries time, since it covers all the job's runs and every schedd keeps one.
    if record.run is not None:
        return {"history.runs": 1}
    cores = record.cores or nan
    return {
        "history.completed_jobs": record.status == "completed",
        "history.failed_jobs": record.status == "failed",
        "history.removed_jobs": record.status == "removed",
        "history.core_seconds": nan if record.wall_seconds is None else cores * record.wall_seconds,
        "history.badput_core_seconds": nan if record.badput_seconds is None else cores * record.badput_seconds,
        "history.cpu_seconds": nan if record.cpu_seconds is None else record.cpu_seconds,
    }
