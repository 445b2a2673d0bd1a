"""What a job's whole ad says of the slots that it held, and of how its runs ended.

A record's header has what needs evaluating. The rest is read here from the ad itself, so that fresh input, a record
of an earlier release and a stored document all give the same facts.
"""

from typing import Any, NamedTuple

import msgspec
from msgspec import Struct, field

from batchscope.schemas.ads import MAX_TIME, WITHOUT_SLOT, JobAd
from batchscope.schemas.history import HistoryAd

MIB = 2**20
GRID, PARALLEL = 9, 11
# Values of JobStatus.
ON_A_MACHINE, REMOVED, COMPLETED, HELD = (2, 6, 7), 3, 4, 5
# Values of VacateReasonCode. Those below the first are the codes of holds.
_FIRST_EVICTION, _CLAIM_DEACTIVATED, _JOB_REMOVED = 1000, 1009, 1023
# Values of HoldReasonCode: submitted on hold, and spooling input.
_HOLDS_BEFORE_A_RUN = (15, 16)
# Holds that only a run can cause, such as 34 for memory.
_HOLDS_OF_A_RUN = (6, 7, 8, 12, 13, 21, 34, 46, 47)
_ECHOES = (
    "/expr(ifthenelse(memoryusage=!=undefined,memoryusage,",
    "/expr(ifthenelse(memoryusageisntundefined,memoryusage,",
)


class Details(Struct, rename="pascal", gc=False):
    """Attributes that HTCondor itself writes, as plain values. Decoding only these skips the rest of the ad."""

    cmd: Any = None
    job_batch_name: Any = None
    dag: Any = field(name="DAGManJobId", default=None)
    dag_node: Any = field(name="DAGNodeName", default=None)
    allowed_job_duration: Any = None
    allowed_execute_duration: Any = None
    routed_to_job_id: Any = None
    request_memory: Any = None
    remote_host: Any = None
    last_remote_host: Any = None
    cpus_provisioned: Any = None
    machine_attr_cpus0: Any = None
    glidein_cpus: Any = field(name="MATCH_EXP_JOB_GLIDEIN_Cpus", default=None)
    memory_provisioned: Any = None
    # An epoch spells it one way, and the schedd the other.
    gpus_provisioned: Any = None
    capital_gpus_provisioned: Any = field(name="GPUsProvisioned", default=None)
    gpus_average_usage: Any = field(name="GPUsAverageUsage", default=None)
    gpus_memory_usage: Any = field(name="GPUsMemoryUsage", default=None)
    max_hosts: Any = None
    all_remote_hosts: Any = None
    job_start_date: Any = None
    job_current_start_date: Any = None
    num_shadow_starts: Any = None
    remote_wall_clock_time: Any = None
    last_remote_wall_clock_time: Any = None
    committed_time: Any = None
    remote_user_cpu: Any = None
    remote_sys_cpu: Any = None
    cumulative_remote_user_cpu: Any = None
    cumulative_remote_sys_cpu: Any = None
    last_job_status: Any = None
    last_vacate_time: Any = None
    vacate_reason_code: Any = None
    hold_reason: Any = None
    hold_reason_code: Any = None
    last_hold_reason: Any = None
    last_hold_reason_code: Any = None
    remove_reason: Any = None
    starter_exit_status: Any = None
    badput_caused_by_draining: Any = None
    badput_caused_by_preemption: Any = None


class Given(NamedTuple):
    """Over all the job's nodes."""

    cores: float | None = None
    gpus: float | None = None
    memory_bytes: float | None = None
    nodes: int | None = None


_DECODER = msgspec.json.Decoder(Details)


def details_of(classad: str) -> Details:
    try:
        return _DECODER.decode(classad)
    # The sink of whole ads refuses such an ad. Its header still stands.
    except (msgspec.DecodeError, RecursionError):
        return Details()


def amount(value: Any) -> float | None:
    return float(value) if type(value) in (int, float) and 0 <= value < 2**63 else None


def whole(value: Any) -> int | None:
    """A time, a count or a code. HTCondor writes 0 for what has not happened."""
    return value if type(value) is int and 0 < value < MAX_TIME else None


def is_mirror(details: Details) -> bool:
    """The job router copies back the routed job's times, but not CommittedTime. With that, the job ran by itself."""
    return type(details.routed_to_job_id) is str and not details.committed_time


def requested_memory(ad: JobAd | HistoryAd, details: Details) -> float | None:
    """The default RequestMemory turns into the job's usage once that is measured."""
    source = details.request_memory
    is_echo = ad.started_at and type(source) is str and source.replace(" ", "").lower().startswith(_ECHOES)
    return None if is_echo else ad.request_memory_bytes


def given(ad: JobAd | HistoryAd, details: Details) -> Given:
    """The slot of its latest run, or its request while it has never run."""
    if ad.universe in WITHOUT_SLOT or is_mirror(details):
        return Given()
    if not (nodes := _nodes(ad, details) if ad.universe == PARALLEL else 1):
        return Given()
    cores, gpus, memory = amount(ad.request_cpus), ad.request_gpus, requested_memory(ad, details)
    if ad.started_at:
        cores = amount(details.cpus_provisioned) or amount(details.machine_attr_cpus0) or _glideins(details) or cores
        gpus = amount(details.capital_gpus_provisioned) or amount(details.gpus_provisioned) or gpus
        memory = (amount(details.memory_provisioned) or 0) * MIB or memory
    return Given(
        cores * nodes if cores else ad.cores or float(nodes),
        gpus and gpus * nodes,
        memory * nodes if memory else None,
        nodes,
    )


def _nodes(ad: JobAd | HistoryAd, details: Details) -> int:
    """Of a parallel job with several procs only the first has times, and reaches the history. It stands for all."""
    if type(hosts := details.all_remote_hosts) is str and hosts:
        return hosts.count(",") + 1 if ad.started_at else 0
    return whole(details.max_hosts) or 1


def _glideins(details: Details) -> float | None:
    cpus = details.glidein_cpus
    return float(cpus) if type(cpus) is str and cpus.isdecimal() and len(cpus) < 7 else amount(cpus)


def has_one_run(ad: JobAd | HistoryAd, details: Details) -> bool:
    """Whether nothing tells of a second."""
    first, latest = whole(details.job_start_date), whole(details.job_current_start_date)
    return max(ad.starts or 0, whole(details.num_shadow_starts) or 0) <= 1 and not (first and latest and first < latest)


def cpu_of_last_run(details: Details) -> float | None:
    return _sum(details.remote_user_cpu, details.remote_sys_cpu)


def cpu_of_all_runs(ad: JobAd | HistoryAd, details: Details) -> float | None:
    # A parallel job's cumulative count is not over all its nodes.
    if ad.universe == PARALLEL:
        return None
    return _sum(details.cumulative_remote_user_cpu, details.cumulative_remote_sys_cpu) or None


def _sum(user: Any, system: Any) -> float | None:
    seconds = amount(user)
    return amount(system) if seconds is None else seconds + (amount(system) or 0)


def job_badput(ad: JobAd | HistoryAd, details: Details, status: int | None, wall: float, ended_at: int) -> float | None:
    """The part of a job's ended runs whose work was thrown away. `ended_at` is when it entered this status."""
    if details.starter_exit_status is not None:
        # A startd's record is of one run, and has no CommittedTime.
        return wall if details.badput_caused_by_draining or details.badput_caused_by_preemption else 0.0
    if ad.universe == GRID:
        # Nothing is ever committed, and the remote system does not say what it threw away.
        return wall if status == HELD or (status == REMOVED and last_hold(ad, details)[0]) else 0.0
    kept = amount(details.committed_time) or 0
    if status == COMPLETED and ad.starts == 1 and has_one_run(ad, details):
        return 0.0
    if (status == COMPLETED and not kept) or (status == REMOVED and _was_removed_running(details, wall, ended_at)):
        if (last := _last_run(ad, details, wall, ended_at)) is None:
            return None
        kept += last
    return max(wall - kept, 0.0)


def _last_run(ad: JobAd | HistoryAd, details: Details, wall: float, ended_at: int) -> float | None:
    if (seconds := amount(details.last_remote_wall_clock_time)) is not None:
        return seconds
    if has_one_run(ad, details):
        return wall
    start = whole(details.job_current_start_date)
    return float(ended_at - start) if start and start <= ended_at else None


def _was_removed_running(details: Details, wall: float, ended_at: int) -> bool:
    if (before := whole(details.last_job_status)) not in (None, REMOVED):
        return before in ON_A_MACHINE
    if details.hold_reason_code or details.last_hold_reason_code:
        return False
    # Its last run cannot have lasted until the removal if all its runs together are much shorter.
    start = whole(details.job_current_start_date)
    return start is None or start + wall + 60 >= ended_at


def last_hold(ad: JobAd | HistoryAd, details: Details) -> tuple[int | None, Any]:
    """The code and reason of the hold that ended a removed job's last run, if one did."""
    code, reason = whole(details.hold_reason_code), details.hold_reason
    if code is None:
        code, reason = whole(details.last_hold_reason_code), details.last_hold_reason
    if code is None or code in _HOLDS_BEFORE_A_RUN or not ad.started_at:
        return None, None
    before = whole(details.last_job_status)
    if before in (HELD, REMOVED, None):
        # It can also have been evicted, and then held while it waited.
        vacated = whole(details.vacate_reason_code) or 0
        ended_it = vacated < _FIRST_EVICTION or vacated in (_CLAIM_DEACTIVATED, _JOB_REMOVED)
        ended_it |= code in _HOLDS_OF_A_RUN
    else:
        # It was released, and removed before it could run again.
        ended_it = before not in ON_A_MACHINE and code in _HOLDS_OF_A_RUN and has_one_run(ad, details)
    return (code, reason) if ended_it else (None, None)


def run_outcome(ad: HistoryAd, details: Details) -> tuple[str, float | None]:
    """An epoch's status and badput."""
    vacated = details.vacate_reason_code
    was_vacated = (whole(details.last_vacate_time) or 0) > (ad.started_at or MAX_TIME)
    if ad.exit_code is not None and not was_vacated:
        return "failed" if ad.exit_code else "completed", 0.0
    if details.hold_reason_code or 0 < (whole(vacated) or 0) < _FIRST_EVICTION:
        return "held", ad.wall_seconds
    if vacated == _JOB_REMOVED:
        return "interrupted", 0.0
    if ad.exit_signal and vacated is None and details.last_vacate_time is None:
        return "failed", 0.0
    # HTCondor 23 gives 0 for both condor_rm and condor_hold.
    return "interrupted", None if vacated == 0 else ad.wall_seconds
