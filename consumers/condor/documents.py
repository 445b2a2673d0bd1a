"""The document of a job or a slot, for either store."""

import hashlib
from typing import Any, NamedTuple

import msgspec

from batchscope.consumers.condor.attributes import by_type
from batchscope.processors.jobs import figures
from batchscope.processors.jobs.condor import ROUTED, of_history, of_queue
from batchscope.processors.jobs.condor_ad import ON_A_MACHINE, Details
from batchscope.schemas import ad_json
from batchscope.schemas.ads import JOBS, SLOTS, JobAd, SlotAd
from batchscope.schemas.collections import condor
from batchscope.schemas.documents import Collection
from batchscope.schemas.history import HistoryAd
from batchscope.schemas.job_facts import Fact

# Those of the ledger's figures that these documents have.
_FIGURES = (
    *("queue_wait_seconds", "core_hours", "gpu_hours", "cpu_efficiency", "memory_efficiency"),
    *("badput_core_hours", "wasted_core_hours"),
)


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
    return _body(ad, _queued_fields(ad) if isinstance(ad, JobAd) else _slot_fields(ad), attributes, attributes)


def ended_fields(ad: HistoryAd) -> dict[str, Any]:
    """As `fields`, for a job or a run that has ended."""
    attributes = ad_json.decode(ad.classad)
    fact = of_history("", ad, msgspec.convert(attributes, Details))
    own = _job_fields(ad, fact) | _ended_figures(fact)
    own |= {"run": ad.run, "ended_at": ad.ended_at, "exit_signal": ad.exit_signal, "peak_disk_bytes": ad.disk_bytes}
    # The JSON is passed on as it is, unless a line break in it would split a bulk request's line.
    whole = attributes if "\n" in ad.classad else msgspec.Raw(ad.classad)
    return _body(ad, own, attributes, whole)


def ended_figures(ad: HistoryAd) -> dict[str, Any]:
    """The fields that are worked out from the ad, with None for those that have no value."""
    return _ended_figures(of_history("", ad))


def _ended_figures(fact: Fact) -> dict[str, Any]:
    return _figures(fact) | {"exit_code": fact.exit_code, "wall_seconds": fact.wall_seconds}


def _body(
    ad: JobAd | SlotAd | HistoryAd, own: dict[str, Any], attributes: dict[str, Any], whole: object
) -> dict[str, Any]:
    own.update(by_type(attributes), user=ad.user, group=ad.group, ad=whole)
    return {name: value for name, value in own.items() if value is not None}


def _queued_fields(job: JobAd) -> dict[str, Any]:
    """Nothing here grows with the clock, or an unchanged job would be written again at every poll."""
    fact = of_queue("", job)
    # The wall time lacks the current run, and the CPU time lags.
    if job.status in ON_A_MACHINE:
        fact.wall_seconds = None
    own = _job_fields(job, fact) | _figures(fact)
    own |= {"status_since": job.status_since, "hold_code": fact.hold_code, "wall_seconds": fact.wall_seconds}
    if job.started_at is not None:
        own["peak_disk_bytes"] = job.disk_bytes
    return own


def _figures(fact: Fact) -> dict[str, Any]:
    own: dict[str, Any] = dict.fromkeys(_FIGURES)
    own.update((name, value) for name, value in figures.derived(fact).items() if name in own)
    return own | {
        "status": fact.status,
        "universe": fact.universe,
        "request_memory_bytes": fact.request_memory_bytes,
        # A mirror's is that of its routed copy, which has a document too.
        "cpu_seconds": None if fact.universe == ROUTED else fact.cpu_seconds,
        "peak_memory_bytes": fact.peak_memory_bytes or fact.peak_memory_low_bytes,
        "hold_reason": fact.hold_reason,
    }


def _job_fields(job: JobAd | HistoryAd, fact: Fact) -> dict[str, Any]:
    return {
        "scheduler": "htcondor",
        "job": job.id,
        "site": job.site,
        "slot": fact.slot,
        "starts": job.starts,
        "submitted_at": job.submitted_at,
        "started_at": job.started_at,
        "request_cpus": job.request_cpus,
        "request_gpus": job.request_gpus,
        "request_disk_bytes": job.request_disk_bytes,
        "command": fact.command,
        "remove_reason": fact.remove_reason,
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
