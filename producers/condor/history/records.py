"""Turns the ads of ended jobs and runs into records, and into samples of the history metrics."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from math import nan

import msgspec
import numpy as np

from batchscope.processors.jobs import condor, condor_ad
from batchscope.producers.condor import headers
from batchscope.producers.condor.classads import ClassAd
from batchscope.runtime.settings import Settings
from batchscope.schemas import samples
from batchscope.schemas.batching import batched
from batchscope.schemas.catalogue.history import HISTORY
from batchscope.schemas.dead_letters import refusal
from batchscope.schemas.errors import BadInput
from batchscope.schemas.history import HistoryAd, HistoryBatch
from batchscope.schemas.stream import Source

_REMOVED, _COMPLETED = 3, 4


def is_finished(ad: ClassAd) -> bool:
    """Whether this is a record of the job or epoch history. A queue also holds completed jobs, with a ServerTime."""
    if ad.integer("servertime") is not None or ad.integer("clusterid") is None or ad.integer("procid") is None:
        return False
    return ad.integer("jobstatus") in (_REMOVED, _COMPLETED) or ad.integer("epochwritedate") is not None


def batches(ads: Iterable[tuple[ClassAd, bool]], settings: Settings) -> Source:
    """Each ad comes without its secrets, and with whether it is known to be a run's record."""
    unusable = 0

    def usable() -> Iterator[tuple[str, HistoryAd]]:
        nonlocal unusable
        for schedd, record in _records(ads, settings):
            if record is None:
                unusable += 1
            else:
                yield schedd, record

    # MessagePack is longer than Avro, because it names each field.
    for batch in batched(usable(), lambda placed: len(msgspec.msgpack.encode(placed[1]))):
        yield from _packed(batch, settings)
    if unusable:
        cause = f"passed over {unusable} records without a job id or a time at which they ended"
        yield refusal(
            BadInput(f"history of {settings.cluster}", cause, "Give whole ads, as `condor_history -long` does.")
        )


def _records(ads: Iterable[tuple[ClassAd, bool]], settings: Settings) -> Iterator[tuple[str, HistoryAd | None]]:
    """Each with its schedd."""
    rules = headers.Rules(sites_by_resource=settings.sites_by_resource)
    for ad, known_as_run in ads:
        job_status = ad.integer("jobstatus")
        # A user can put any attribute into a job, but only a job's final record has a final status.
        is_run = known_as_run or job_status not in (_REMOVED, _COMPLETED)
        # The epoch history also records each run's start and its transfers.
        if is_run and ad.text("epochadtype") not in ("EPOCH", None):
            continue
        schedd = (ad.text("globaljobid") or "").partition("#")[0] or "unknown"
        yield schedd, _record(ad, schedd, job_status, is_run, rules)


def _record(ad: ClassAd, schedd: str, job_status: int | None, is_run: bool, rules: headers.Rules) -> HistoryAd | None:
    ended_at = ad.time("epochwritedate") if is_run else ad.time("completiondate") or ad.time("enteredcurrentstatus")
    cluster_id, proc_id = ad.integer("clusterid"), ad.integer("procid")
    if ended_at is None or cluster_id is None or proc_id is None:
        return None
    by_signal = ad.flag("exitbysignal")
    exit_code = None if by_signal else ad.integer("exitcode")
    record = HistoryAd(
        id=f"{cluster_id}.{proc_id}@{schedd}",
        status="failed" if by_signal or exit_code else "completed",
        ended_at=ended_at,
        exit_code=exit_code,
        exit_signal=ad.integer("exitsignal") if by_signal else None,
        classad=headers.as_json(ad.attributes),
    )
    headers.describe_job(record, ad, rules)
    details = headers.details_of(ad)
    if is_run:
        _account_for_run(record, ad, details)
    else:
        _account_for_job(record, ad, removed=job_status == _REMOVED)
    fact = condor.of_history("", record, details)
    record.status, record.exit_code, record.cores = fact.status, fact.exit_code, fact.cores
    record.wall_seconds, record.cpu_seconds = fact.wall_seconds, fact.cpu_seconds
    record.badput_seconds = fact.badput_seconds
    # A job that ends before it is first measured has 0. One that never ran has the size of its executable.
    record.memory_bytes = record.memory_bytes or None
    if record.started_at is None and not record.wall_seconds:
        record.disk_bytes = None
    return record


def _account_for_run(record: HistoryAd, ad: ClassAd, details: condor_ad.Details) -> None:
    run = ad.integer("runinstanceid")
    record.run = max((ad.integer("numshadowstarts") or 1) - 1, 0) if run is None else run
    # RemoteWallClockTime does not include this run yet.
    if record.started_at is not None:
        record.wall_seconds = float(max(record.ended_at - record.started_at, 0))
    record.cpu_seconds = condor_ad.cpu_of_last_run(details)
    if record.exit_code is None:
        record.status = "interrupted"


def _account_for_job(record: HistoryAd, ad: ClassAd, *, removed: bool) -> None:
    # The header has the start of the last run.
    record.started_at = ad.time("jobstartdate") or record.started_at
    record.wall_seconds = condor_ad.amount(ad.number("remotewallclocktime"))
    if removed:
        record.status = "removed"


def _packed(batch: list[tuple[str, HistoryAd]], settings: Settings) -> Source:
    cluster, by_schedd = settings.cluster, defaultdict(list)
    for schedd, record in batch:
        by_schedd[schedd].append(record)
    for schedd, records in by_schedd.items():
        yield HistoryBatch(cluster, schedd, records)
        yield from samples.batches(HISTORY.name, _series(records, cluster, schedd, settings.now()))


def _series(records: list[HistoryAd], cluster: str, schedd: str, now: float) -> Iterator[samples.Series]:
    """A series for each record, whose origin makes a repeat count once."""
    # One sample from the future would have its whole batch refused.
    latest = now + samples.MAX_SECONDS_AHEAD
    records = [record for record in records if record.ended_at <= latest and not _is_mirror(record)]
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


def _is_mirror(record: HistoryAd) -> bool:
    """Its routed copy is the job that counts."""
    return record.cores is None and condor_ad.is_mirror(condor_ad.details_of(record.classad))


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
        "history.cpu_seconds": nan if record.cpu_seconds is None or record.cores is None else record.cpu_seconds,
    }
