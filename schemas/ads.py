"""Polls of an HTCondor pool. `avro/ads.avsc` describes each field."""

import math

from msgspec import Struct, structs

# The sections of a poll.
JOBS = "jobs"
SLOTS = "slots"
SECTIONS = (JOBS, SLOTS)

MAX_TIME = 2**33
# Of a name in a header. Names become ids, dimensions and paths, which all have limits.
MAX_NAME_LENGTH = 200

_STATUS_NAMES = {1: "idle", 2: "running", 3: "removed", 4: "completed", 5: "held", 6: "transferring", 7: "suspended"}


class JobAd(Struct, kw_only=True):
    id: str
    reported_at: int
    status: int | None = None
    universe: int | None = None
    user: str | None = None
    group: str | None = None
    submitted_at: int | None = None
    status_since: int | None = None
    started_at: int | None = None
    request_cpus: float | None = None
    request_gpus: float | None = None
    request_memory_bytes: float | None = None
    request_disk_bytes: float | None = None
    classad: str

    @property
    def status_name(self) -> str:
        return _STATUS_NAMES.get(self.status or 0, "unknown")


class SlotAd(Struct, kw_only=True):
    id: str
    reported_at: int
    machine: str | None = None
    type: str = "Static"
    state: str = "Unknown"
    activity: str | None = None
    user: str | None = None
    group: str | None = None
    cpus: float | None = None
    gpus: float | None = None
    memory_bytes: float | None = None
    disk_bytes: float | None = None
    classad: str


Ad = JobAd | SlotAd


class Chunk(Struct):
    section: str
    daemon: str
    index: int
    # A field for each section, under the section's name. Only the chunk's own is filled.
    jobs: list[JobAd] = []
    slots: list[SlotAd] = []

    @property
    def ads(self) -> list[Ad]:
        return [*self.jobs, *self.slots]


class Reply(Struct):
    daemon: str
    chunks: int
    failure: str | None = None


class Section(Struct):
    name: str
    replies: list[Reply]
    failure: str | None = None


class Manifest(Struct):
    sections: list[Section]


class PollEvent(Struct):
    cluster: str
    poll: str
    polled_at: int
    chunk: Chunk | None = None
    manifest: Manifest | None = None

    @property
    def key(self) -> str:
        return self.cluster


def fault(event: PollEvent) -> str | None:
    """Why this event cannot be folded, if it cannot."""
    if not (0 < len(event.cluster) <= MAX_NAME_LENGTH and 0 < len(event.poll) <= MAX_NAME_LENGTH):
        return "the cluster's name or the poll's id is empty or too long"
    if not 0 < event.polled_at < MAX_TIME:
        return "the poll's time is not in Unix seconds"
    if event.chunk and not event.manifest:
        return _chunk_fault(event.chunk)
    if event.manifest and not event.chunk:
        return _manifest_fault(event.manifest)
    return "the event must hold either a chunk or a manifest"


def _chunk_fault(chunk: Chunk) -> str | None:
    if chunk.section not in SECTIONS:
        return f"{chunk.section[:40]!r} is not a section of a poll"
    ads = chunk.ads
    if len(getattr(chunk, chunk.section)) != len(ads):
        return f"a chunk of {chunk.section} holds other ads"
    if chunk.index < 0 or len(chunk.daemon) > MAX_NAME_LENGTH:
        return "the chunk's index is negative, or its daemon's name is too long"
    for ad in ads:
        if not ad.id:
            return "an ad has no id"
        for value in structs.astuple(ad)[:-1]:
            if type(value) is float and not math.isfinite(value):
                return "a number in an ad's header is not finite"
            if type(value) is str and len(value) > 2 * MAX_NAME_LENGTH:
                return "a name in an ad's header is too long"
    return None


def _manifest_fault(manifest: Manifest) -> str | None:
    if len({section.name for section in manifest.sections}) != len(manifest.sections):
        return "the manifest lists a section twice"
    for section in manifest.sections:
        if section.name not in SECTIONS:
            return f"{section.name[:40]!r} is not a section of a poll"
        if len({reply.daemon for reply in section.replies}) != len(section.replies):
            return "the manifest lists a daemon twice"
        if any(reply.chunks < 0 or len(reply.daemon) > MAX_NAME_LENGTH for reply in section.replies):
            return "a count of chunks is negative, or a daemon's name is too long"
    return None


def is_whole(reply: Reply, indexes: set[int]) -> bool:
    """Whether the daemon answered, and these are all its chunks."""
    return reply.failure is None and len(indexes) == reply.chunks and all(index < reply.chunks for index in indexes)
