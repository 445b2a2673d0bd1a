"""The document of a job or a slot, for either store."""

import hashlib
from typing import Any, NamedTuple

import msgspec

from batchscope.consumers.condor.attributes import by_type
from batchscope.processors.jobs import facts, figures
from batchscope.processors.jobs.facts import text
from batchscope.schemas import ad_json
from batchscope.schemas.ads import JOBS, SLOTS, JobAd, SlotAd
from batchscope.schemas.collections import condor
from batchscope.schemas.documents import Collection
from batchscope.schemas.history import HistoryAd

_UNIVERSES = {
    1: "standard",
    5: "vanilla",
    7: "scheduler",
    8: "mpi",
    9: "grid",
    10: "java",
    11: "parallel",
    12: "local",
    13: "vm",
}


class SectionDocuments(NamedTuple):
    collection: Collection
    daemon_field: str
    # A job is its schedd's. A slot is the pool's, whichever collector or file told of it last.
    belongs_to_daemon: bool


BY_SECTION = {
    JOBS: SectionDocuments(condor.JOBS, "schedd", belongs_to_daemon=True),
    SLOTS: SectionDocuments(condor.SLOTS, "collector", belongs_to_daemon=False),
}


def digest(ad: JobAd | SlotAd, daemon: str) -> str:
    """Differs when the ad does, apart from the time at which it was sent. Made without parsing the ad."""
    timeless = ad.classad.replace(f'"ServerTime":{ad.reported_at}', "", 1)
    content = msgspec.msgpack.encode((daemon, msgspec.structs.replace(ad, reported_at=0, classad=timeless)))
    return hashlib.sha256(content).hexdigest()[:24]


def document_id(cluster: str, name: str) -> str:
    return f"{cluster.replace('%', '%25').replace('/', '%2F')}/{name}"


def fields(ad: JobAd | SlotAd) -> dict[str, Any]:
    """What the ad itself contributes. Raises msgspec.DecodeError or RecursionError if its JSON is unusable."""
    attributes = ad_json.decode(ad.classad)
    attributes.pop("ServerTime", None)
    return _body(
        ad, _queued_fields(ad, attributes) if isinstance(ad, JobAd) else _slot_fields(ad), attributes, attributes
    )


def ended_fields(ad: HistoryAd) -> dict[str, Any]:
    """As `fields`, for a job or a run that has ended."""
    attributes = ad_json.decode(ad.classad)
    own = _job_fields(ad, attributes)
    own |= {
        "run": ad.run,
        "status": ad.status,
        "ended_at": ad.ended_at,
        "exit_code": ad.exit_code,
        "exit_signal": ad.exit_signal,
        "wall_seconds": ad.wall_seconds,
        "cpu_seconds": ad.cpu_seconds,
        "peak_memory_bytes": ad.memory_bytes,
        "peak_disk_bytes": ad.disk_bytes,
        "slot": text(attributes.get("RemoteHost") or attributes.get("LastRemoteHost")),
    }
    own |= figures.derived(facts.of_history("", ad))
    # The JSON is passed on as it is, unless a line break in it would split a bulk request's line.
    whole = attributes if "\n" in ad.classad else msgspec.Raw(ad.classad)
    return _body(ad, own, attributes, whole)


def _body(
    ad: JobAd | SlotAd | HistoryAd, own: dict[str, Any], attributes: dict[str, Any], whole: object
) -> dict[str, Any]:
    own.update(by_type(attributes), user=ad.user, group=ad.group, ad=whole)
    return {name: value for name, value in own.items() if value is not None}


def _queued_fields(job: JobAd, attributes: dict[str, Any]) -> dict[str, Any]:
    """Nothing here grows with the clock, or an unchanged job would be written again at every poll."""
    own: dict[str, Any] = {
        "status": job.status_name,
        "status_since": job.status_since,
        "hold_code": job.hold_code,
        "slot": text(attributes.get("RemoteHost")),
    }
    if job.started_at is not None:
        fact = facts.of_queue("", job, attributes.get("JobStartDate"))
        own |= {"cpu_seconds": fact.cpu_seconds, "peak_memory_bytes": fact.peak_memory_bytes}
        own |= {"peak_disk_bytes": job.disk_bytes, **figures.derived(fact)}
    return _job_fields(job, attributes) | own


def _job_fields(job: JobAd | HistoryAd, attributes: dict[str, Any]) -> dict[str, Any]:
    return {
        "scheduler": "htcondor",
        "job": job.id,
        "universe": None if job.universe is None else _UNIVERSES.get(job.universe, "unknown"),
        "site": job.site,
        "starts": job.starts,
        "submitted_at": job.submitted_at,
        "started_at": job.started_at,
        "request_cpus": job.request_cpus,
        "request_gpus": job.request_gpus,
        "request_memory_bytes": job.request_memory_bytes,
        "request_disk_bytes": job.request_disk_bytes,
        "command": text(attributes.get("Cmd")),
        "hold_reason": text(attributes.get("HoldReason")),
        "remove_reason": text(attributes.get("RemoveReason")),
    }


def _slot_fields(slot: SlotAd) -> dict[str, Any]:
    return {
        "slot": slot.id,
        "machine": slot.machine,
        "type": slot.type,
        "state": slot.state,
        "activity": slot.activity,
        "cpus": slot.cpus,
        "gpus": slot.gpus,
        "memory_bytes": slot.memory_bytes,
        "disk_bytes": slot.disk_bytes,
    }
