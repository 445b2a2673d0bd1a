"""Polls of an HTCondor pool. `avro/ads.avsc` describes each field."""

import math
from collections.abc import Iterable
from typing import Any, Literal, get_args

from msgspec import Struct, structs

from batchscope.schemas.errors import UnknownName

# The sections of a poll.
JOBS = "jobs"
SLOTS = "slots"
DAEMONS = "daemons"
ACCOUNTS = "accounts"
# Jobs for metrics alone: one header stands for all that are alike, and nothing tells which they are.
JOB_SETS = "job_sets"
SECTIONS = (JOBS, SLOTS, DAEMONS, ACCOUNTS, JOB_SETS)

# The parts of the metrics that can be switched on and off.
MetricSection = Literal["daemons", "slots", "glideins", "priorities", "quotas", "jobs"]
METRIC_SECTIONS: tuple[MetricSection, ...] = get_args(MetricSection)

MAX_TIME = 2**33
# Of a name in a header. Names become ids, dimensions and paths, which all have limits.
MAX_NAME_LENGTH = 200
MAX_COUNTER_KEYS = 3
MAX_POLL_SECONDS = 86400

UNIVERSES = {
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
# The universes that run on the schedd's own machine. DAGMan is in the first.
WITHOUT_SLOT = (7, 12)

STATUS_NAMES = {1: "idle", 2: "running", 3: "removed", 4: "completed", 5: "held", 6: "transferring", 7: "suspended"}


class Counted(Struct):
    name: str
    group_by: list[str]
    keys: list[str]
    value: float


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
    cpu_user_seconds: float | None = None
    cpu_system_seconds: float | None = None
    memory_bytes: float | None = None
    disk_bytes: float | None = None
    hold_code: int | None = None
    starts: int | None = None
    site: str | None = None
    desired_sites: tuple[str, ...] = ()
    usage_model: str | None = None
    is_dag: bool = False
    counters: tuple[Counted, ...] = ()
    count: int = 1
    cores: float | None = None
    is_mirror: bool = False
    pending_reason: str | None = None
    classad: str

    @property
    def status_name(self) -> str:
        return STATUS_NAMES.get(self.status or 0, "unknown")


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
    load: float | None = None
    weight: float | None = None
    totals: dict[str, float] = {}
    glidein_site: str | None = None
    glidein_resource: str | None = None
    started_at: int | None = None
    counters: tuple[Counted, ...] = ()
    classad: str


class DaemonAd(Struct, kw_only=True):
    id: str
    reported_at: int
    type: str
    name: str
    numbers: dict[str, float]
    classad: str


class AccountAd(Struct, kw_only=True):
    id: str
    reported_at: int
    domain: str | None = None
    group: str | None = None
    user: str | None = None
    numbers: dict[str, float]
    classad: str


Ad = JobAd | SlotAd | DaemonAd | AccountAd


class Chunk(Struct):
    section: str
    daemon: str
    index: int
    # A field for each section, under the section's name. Only the chunk's own is filled.
    jobs: list[JobAd] = []
    slots: list[SlotAd] = []
    daemons: list[DaemonAd] = []
    accounts: list[AccountAd] = []
    job_sets: list[JobAd] = []

    @property
    def ads(self) -> list[Ad]:
        return [*self.jobs, *self.slots, *self.daemons, *self.accounts, *self.job_sets]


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
    metrics: tuple[str, ...] = METRIC_SECTIONS
    duration_seconds: float | None = None
    next_poll_at: int | None = None
    provisional: bool = False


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
        return _manifest_fault(event.manifest, event.polled_at)
    return "the event must hold either a chunk or a manifest"


def _chunk_fault(chunk: Chunk) -> str | None:
    if chunk.section not in SECTIONS:
        return UnknownName(f"{chunk.section[:40]!r} is not a section of a poll")
    ads = chunk.ads
    if len(getattr(chunk, chunk.section)) != len(ads):
        return f"a chunk of {chunk.section} holds other ads"
    if chunk.index < 0 or len(chunk.daemon) > MAX_NAME_LENGTH:
        return "the chunk's index is negative, or its daemon's name is too long"
    for ad in ads:
        if not ad.id:
            return "an ad has no id"
        if cause := _header_fault(structs.astuple(ad)[:-1]):
            return cause
    return None


def _header_fault(values: Iterable[Any]) -> str | None:
    for value in filter(None, values):
        kind = type(value)
        if kind is float:
            if not math.isfinite(value):
                return "a number in an ad's header is not finite"
        elif kind is str:
            if len(value) > 2 * MAX_NAME_LENGTH + 1:
                return "a name in an ad's header is too long"
        elif kind is Counted:
            if not (value.name and len(value.keys) == len(value.group_by) <= MAX_COUNTER_KEYS):
                return "a counter has no name, or its keys do not match what it is grouped by"
            if cause := _header_fault(structs.astuple(value)):
                return cause
        elif kind in (tuple, list, dict) and (cause := _header_fault(value.items() if kind is dict else value)):
            return cause
    return None


def _manifest_fault(manifest: Manifest, polled_at: int) -> str | None:
    if (manifest.next_poll_at or 0) - polled_at > MAX_POLL_SECONDS or not 0 <= (manifest.duration_seconds or 0) < 1e9:
        return "the next poll is over a day away, or this one's duration is out of range"
    if len({section.name for section in manifest.sections}) != len(manifest.sections):
        return "the manifest lists a section twice"
    for section in manifest.sections:
        if section.name not in SECTIONS:
            return UnknownName(f"{section.name[:40]!r} is not a section of a poll")
        if len({reply.daemon for reply in section.replies}) != len(section.replies):
            return "the manifest lists a daemon twice"
        if any(reply.chunks < 0 or len(reply.daemon) > MAX_NAME_LENGTH for reply in section.replies):
            return "a count of chunks is negative, or a daemon's name is too long"
    return None


def is_whole(reply: Reply, indexes: set[int]) -> bool:
    """Whether the daemon answered, and these are all its chunks."""
    return reply.failure is None and len(indexes) == reply.chunks and all(index < reply.chunks for index in indexes)
