"""Records under the field names of Fifemon's jobstate.py and slotstate.py, on which saved searches depend."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

from batchscope.schemas.ads import MAX_TIME

Body = dict[str, Any]

_RUNNING, _HELD = 2, 5
_SCHEDULER_UNIVERSE = 7

# Copied under their own names.
_JOB_TEXTS = (
    *("Owner", "JobSub_Group", "AccountingGroup", "JobsubClientKerberosPrincipal", "DESIRED_usage_model"),
    *("DESIRED_Sites", "HoldReason", "MATCH_GLIDEIN_Site"),
)
_JOB_NUMBERS = (
    *("NumRestarts", "NumJobStarts", "RemoteUserCpu", "RequestMemory", "RequestDisk", "RequestCpus"),
    *("ResidentSetSize_RAW", "DiskUsage_RAW", "JOB_EXPECTED_MAX_LIFETIME", "HoldReasonCode", "HoldReasonSubcode"),
)
_SLOT_TEXTS = (
    *("Name", "State", "SlotType", "GLIDEIN_Site", "GLIDEIN_Resource_Name", "GLIDEIN_ResourceName"),
    "GLIDECLIENT_group",
)
_SLOT_NUMBERS = ("MyCurrentTime", "Disk", "Memory", "Cpus", "LoadAvg", "TotalCondorLoadAvg")
# Only read.
_JOB_FACTS = (
    *("ClusterId", "ProcId", "JobStatus", "JobUniverse"),
    *("QDate", "ServerTime", "JobCurrentStartDate", "EnteredCurrentStatus"),
)
_SLOT_DATES = ("DaemonStartTime", "GLIDEIN_ToDie")


class Origin(NamedTuple):
    pool: str
    daemon: str
    polled_at: int
    # Sites that go by their resource's name.
    sites_by_resource: tuple[str, ...] = ()


class RecordType(NamedTuple):
    """`make` takes the evaluated `attributes` of an ad, and gives None for one that has no record."""

    name: str
    id_field: str
    dates: tuple[str, ...]
    attributes: tuple[str, ...]
    make: Callable[[Mapping[str, Any], Origin], Body | None]


def iso(moment: float) -> str:
    return datetime.fromtimestamp(int(moment), UTC).isoformat()


def _job(values: Mapping[str, Any], origin: Origin) -> Body | None:
    facts, numbers = _numbers(values, _JOB_FACTS), _numbers(values, _JOB_NUMBERS)
    if facts.get("JobUniverse") == _SCHEDULER_UNIVERSE or not {"ClusterId", "ProcId"} <= facts.keys():
        return None
    status = facts.get("JobStatus")
    body = {
        "timestamp": iso(origin.polled_at),
        "pool": origin.pool,
        "schedd": origin.daemon,
        "jobid": f"{facts['ClusterId']}.{facts['ProcId']}@{origin.daemon}",
        "cluster": facts["ClusterId"],
        "process": facts["ProcId"],
        "status": status,
        "submit_date": _date(facts.get("QDate")),
    }
    walltime = 0.0
    if status == _RUNNING:
        now = facts.get("ServerTime", origin.polled_at)
        started = facts.get("JobCurrentStartDate") or now
        walltime, cputime = max(now - started, 0), numbers.get("RemoteUserCpu", 0.0)
        body |= {"start_date": _date(started), "walltime": walltime, "cputime": cputime}
        body["efficiency"] = _ratio(cputime, walltime * max(numbers.get("RequestCpus", 1), 1))
    elif status == _HELD:
        body["hold_date"] = _date(facts.get("EnteredCurrentStatus"))
    body |= _texts(values, _JOB_TEXTS) | numbers
    body["memory_ratio"] = _ratio(numbers.get("ResidentSetSize_RAW", 0) / 1024, numbers.get("RequestMemory", 0))
    body["disk_ratio"] = _ratio(numbers.get("DiskUsage_RAW", 0), numbers.get("RequestDisk", 0))
    body["time_ratio"] = _ratio(walltime, numbers.get("JOB_EXPECTED_MAX_LIFETIME", 0))
    return _present(body)


def _slot(values: Mapping[str, Any], origin: Origin) -> Body | None:
    if type(values.get("Name")) is not str:
        return None
    body: Body = {"timestamp": iso(origin.polled_at), "pool": origin.pool}
    body |= _texts(values, _SLOT_TEXTS) | _numbers(values, _SLOT_NUMBERS)
    times = _numbers(values, _SLOT_DATES)
    body |= {name: _date(moment) for name, moment in times.items()}
    if "Memory" in body:
        mebibytes = int(body["Memory"])
        body |= {"Memory": mebibytes * 2**20, "Memory_mb": mebibytes, "Memory_gb": mebibytes // 1024}
    if "Disk" in body:
        body["Disk"] = int(body["Disk"]) * 1024
    if "GLIDEIN_ToDie" in times and "MyCurrentTime" in body:
        left = int(times["GLIDEIN_ToDie"] - body["MyCurrentTime"])
        hours = left // 3600
        body |= {"time_left": left, "time_left_hours": hours}
        body |= {"time_left_8hours": hours // 8 * 8, "time_left_days": hours // 24}
    resource = body["GLIDEIN_ResourceName"] = body.get("GLIDEIN_Resource_Name") or body.get("GLIDEIN_ResourceName")
    if resource and body.get("GLIDEIN_Site") in origin.sites_by_resource:
        body["GLIDEIN_Site"] = resource
    return _present(body)


def _numbers(values: Mapping[str, Any], names: tuple[str, ...]) -> dict[str, float]:
    """A value of another type is left out, as the index would refuse the whole record for it."""
    return {
        name: values[name] for name in names if type(values.get(name)) in (int, float) and abs(values[name]) < 2**53
    }


def _texts(values: Mapping[str, Any], names: tuple[str, ...]) -> Body:
    texts: Body = {}
    for name in names:
        value = values.get(name)
        if isinstance(value, list):
            texts[name] = [item for item in value if isinstance(item, str)]
        elif isinstance(value, str | int | float):
            texts[name] = str(value)
    return texts


def _date(moment: float | None) -> str | None:
    return iso(moment) if moment and 0 < moment < MAX_TIME else None


def _ratio(used: float, of: float) -> float | None:
    return used / of if of > 0 else None


def _present(body: Body) -> Body:
    return {name: value for name, value in body.items() if value is not None}


JOB = RecordType(
    "job", "jobid", ("submit_date", "start_date", "hold_date"), _JOB_FACTS + _JOB_TEXTS + _JOB_NUMBERS, _job
)
SLOT = RecordType("slot", "Name", _SLOT_DATES, _SLOT_TEXTS + _SLOT_NUMBERS + _SLOT_DATES, _slot)
