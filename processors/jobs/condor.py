"""HTCondor's records as facts. The ledger, the indices and the history metrics all take theirs from here."""

from batchscope.processors.jobs import condor_ad
from batchscope.processors.jobs.condor_ad import COMPLETED, ON_A_MACHINE, REMOVED, Details, amount, whole
from batchscope.schemas.ads import UNIVERSES, JobAd
from batchscope.schemas.history import HistoryAd
from batchscope.schemas.job_facts import Fact

# Lucene refuses a document that has a keyword of over 32,766 bytes.
MAX_TEXT_LENGTH = 4000
# In place of the universe, for a job that only mirrors the copy that the job router made of it.
ROUTED = "routed"


def of_history(cluster: str, ad: HistoryAd, details: Details | None = None) -> Fact:
    """Give `details` where the ad is already parsed."""
    details = details or condor_ad.details_of(ad.classad)
    fact = _of_any(cluster, ad, details, ad.status, "history" if ad.run is None else "epochs")
    fact.run, fact.ended_at, fact.exit_code, fact.exit_signal = ad.run, ad.ended_at, ad.exit_code, ad.exit_signal
    fact.slot = text(details.remote_host or details.last_remote_host)
    fact.wall_seconds, fact.cpu_seconds, fact.badput_seconds = ad.wall_seconds, ad.cpu_seconds, ad.badput_seconds
    if ad.run is None:
        _account_for_job(fact, ad, details)
    else:
        _account_for_run(fact, ad, details)
    if fact.cores is None or fact.wall_seconds is None:
        fact.badput_seconds = None
    elif fact.badput_seconds is not None:
        fact.badput_seconds = min(fact.badput_seconds, fact.wall_seconds)
    _add_use(fact, ad, details)
    return fact


def of_queue(cluster: str, ad: JobAd) -> Fact:
    """The times are those of the runs that have ended, so nothing here grows with the clock."""
    details = condor_ad.details_of(ad.classad)
    fact = _of_any(cluster, ad, details, ad.status_name, "queue")
    fact.hold_code, fact.slot = ad.hold_code, text(details.remote_host)
    if ad.status_name == "held":
        fact.held_at = ad.status_since
    if ad.pending_reason:
        fact.pending_reason, fact.elements = ad.pending_reason, ad.count
    # Until a job runs, its ad holds zeros and guesses.
    if ad.started_at is None:
        return fact
    if (first := whole(details.job_start_date)) and first < ad.started_at:
        fact.first_started_at = first
    if ad.submitted_at is not None:
        fact.queue_wait_seconds = float(max((fact.first_started_at or ad.started_at) - ad.submitted_at, 0))
    is_running = ad.status in ON_A_MACHINE
    # The job router and the grid manager can copy in the time of a run that goes on.
    is_first_run = is_running and condor_ad.has_one_run(ad, details)
    fact.wall_seconds = wall = 0.0 if is_first_run else amount(details.remote_wall_clock_time)
    if wall is not None and fact.cores is not None:
        fact.badput_seconds = condor_ad.job_badput(ad, details, ad.status, wall, ad.status_since or 0)
    if ad.status == REMOVED:
        _add_last_hold(fact, ad, details)
    last_run = None if ad.cpu_user_seconds is None else ad.cpu_user_seconds + (ad.cpu_system_seconds or 0)
    _add_cpu(fact, ad, details, last_run)
    fact.cpu_is_partial |= is_running
    _add_use(fact, ad, details, is_running=is_running)
    return fact


def text(value: object) -> str | None:
    return value[:MAX_TEXT_LENGTH] if isinstance(value, str) else None


def _of_any(cluster: str, ad: JobAd | HistoryAd, details: Details, status: str, source: str) -> Fact:
    number, _, schedd = ad.id.partition("@")
    # Every job of every poll comes through here, and keywords are slow in a record of so many fields.
    fact = Fact(cluster, ad.id, "htcondor", status)
    fact.source, fact.array_job = source, f"{number.partition('.')[0]}@{schedd}"
    fact.user, fact.group, fact.account = ad.user, ad.group, ad.group
    fact.starts, fact.submitted_at, fact.started_at = ad.starts, ad.submitted_at, ad.started_at
    fact.name, fact.command = text(details.job_batch_name), text(details.cmd)
    fact.hold_reason, fact.remove_reason = text(details.hold_reason), text(details.remove_reason)
    fact.request_cpus, fact.request_gpus = ad.request_cpus, ad.request_gpus
    fact.request_memory_bytes = condor_ad.requested_memory(ad, details)
    fact.cores, fact.gpus, fact.memory_bytes, fact.node_count = condor_ad.given(ad, details)
    if details.allowed_job_duration or details.allowed_execute_duration:
        fact.time_limit_seconds = amount(details.allowed_job_duration) or amount(details.allowed_execute_duration)
    if condor_ad.is_mirror(details):
        fact.universe = ROUTED
    elif ad.universe is not None:
        fact.universe = UNIVERSES.get(ad.universe, "unknown")
    if whole(details.dag):
        fact.dag, fact.dag_node = f"{details.dag}.0@{schedd}", text(details.dag_node)
    return fact


def _account_for_job(fact: Fact, ad: HistoryAd, details: Details) -> None:
    status = REMOVED if ad.status == "removed" else COMPLETED
    if not fact.wall_seconds and status == COMPLETED and ad.started_at and condor_ad.has_one_run(ad, details):
        fact.wall_seconds = amount(details.committed_time) or float(max(ad.ended_at - ad.started_at, 0))
    # An ad that has neither time, as another producer's may, leaves the header's badput standing.
    is_whole = details.remote_wall_clock_time is not None or details.job_start_date is not None
    if fact.wall_seconds is not None and is_whole:
        fact.badput_seconds = condor_ad.job_badput(ad, details, status, fact.wall_seconds, ad.ended_at)
    if status == REMOVED:
        _add_last_hold(fact, ad, details)
    if (last_run := condor_ad.cpu_of_last_run(details)) is None:
        last_run = ad.cpu_seconds
    # A startd's record is of one run.
    if details.starter_exit_status is None:
        _add_cpu(fact, ad, details, last_run)
    else:
        fact.cpu_seconds = last_run


def _account_for_run(fact: Fact, ad: HistoryAd, details: Details) -> None:
    # As for a job, the header stands where the ad says nothing of a run.
    if details.job_current_start_date is not None or details.num_shadow_starts is not None:
        fact.status, fact.badput_seconds = condor_ad.run_outcome(ad, details)
    if fact.status in ("held", "interrupted"):
        # It is an earlier run's.
        fact.exit_code = None
    if fact.status == "held":
        fact.hold_code = whole(details.hold_reason_code) or whole(details.vacate_reason_code)


def _add_last_hold(fact: Fact, ad: JobAd | HistoryAd, details: Details) -> None:
    fact.hold_code, reason = condor_ad.last_hold(ad, details)
    fact.hold_reason = text(reason)


def _add_cpu(fact: Fact, ad: JobAd | HistoryAd, details: Details, last_run: float | None) -> None:
    if all_runs := condor_ad.cpu_of_all_runs(ad, details):
        fact.cpu_seconds = all_runs
    else:
        fact.cpu_seconds, fact.cpu_is_partial = last_run, bool(last_run) and not condor_ad.has_one_run(ad, details)


def _add_use(fact: Fact, ad: JobAd | HistoryAd, details: Details, *, is_running: bool = False) -> None:
    if (fact.node_count or 1) > 1:
        # HTCondor measures the memory and the GPUs of one node.
        fact.peak_memory_low_bytes = ad.memory_bytes or None
        return
    fact.peak_memory_bytes = ad.memory_bytes or None
    if fact.gpus and (mebibytes := amount(details.gpus_memory_usage)) is not None:
        fact.peak_gpu_memory_bytes = mebibytes * condor_ad.MIB
    # It is the mean number of busy GPUs, in the latest run that was measured.
    busy = amount(details.gpus_average_usage)
    if busy is not None and fact.gpus and fact.wall_seconds and not is_running and condor_ad.has_one_run(ad, details):
        fact.gpu_seconds = min(busy, fact.gpus) * fact.wall_seconds
