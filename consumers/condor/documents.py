"""The document of a job or a slot, for either store."""

import hashlib
from typing import Any, NamedTuple

import msgspec

from batchscope.schemas.ads import JOBS, SLOTS, Ad, JobAd, SlotAd
from batchscope.schemas.collections import condor
from batchscope.schemas.documents import Collection

# Lucene refuses a document that has a keyword of over 32,766 bytes.
MAX_TEXT_LENGTH = 4000
_ATTRIBUTES = msgspec.json.Decoder(dict[str, Any])


class Kind(NamedTuple):
    collection: Collection
    daemon_field: str
    # A job is its schedd's. A slot is the pool's, whichever collector or file told of it last.
    belongs_to_daemon: bool


BY_SECTION = {
    JOBS: Kind(condor.JOBS, "schedd", belongs_to_daemon=True),
    SLOTS: Kind(condor.SLOTS, "collector", belongs_to_daemon=False),
}


def digest(ad: Ad, daemon: str) -> str:
    """Differs when the ad does, apart from the time at which it was sent. Made without parsing the ad."""
    timeless = ad.classad.replace(f'"ServerTime":{ad.reported_at}', "", 1)
    content = msgspec.msgpack.encode((daemon, msgspec.structs.replace(ad, reported_at=0, classad=timeless)))
    return hashlib.sha256(content).hexdigest()[:24]


def fields(ad: Ad) -> dict[str, Any]:
    """What the ad itself contributes. Raises msgspec.DecodeError or RecursionError if its JSON is unusable."""
    attributes = _ATTRIBUTES.decode(ad.classad)
    attributes.pop("ServerTime", None)
    own = _job_fields(ad, attributes) if isinstance(ad, JobAd) else _slot_fields(ad)
    body = {**own, "user": ad.user, "group": ad.group, "ad": attributes}
    return {name: value for name, value in body.items() if value is not None}


def _job_fields(job: JobAd, attributes: dict[str, Any]) -> dict[str, Any]:
    return {
        "job": job.id,
        "status": job.status_name,
        "submitted_at": job.submitted_at,
        "status_since": job.status_since,
        "started_at": job.started_at,
        "request_cpus": job.request_cpus,
        "request_gpus": job.request_gpus,
        "request_memory_bytes": job.request_memory_bytes,
        "request_disk_bytes": job.request_disk_bytes,
        "command": _text(attributes.get("Cmd")),
        "slot": _text(attributes.get("RemoteHost")),
        "hold_reason": _text(attributes.get("HoldReason")),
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


def _text(value: object) -> str | None:
    return value[:MAX_TEXT_LENGTH] if isinstance(value, str) else None
