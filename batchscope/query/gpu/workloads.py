"""Stored GPU workloads: their versions, their kernels and their dispatches."""

import base64
import difflib
import re
from collections.abc import Container, Iterator

import msgspec
from msgspec import Struct

from batchscope.schemas.collections.gpu import EVENTS, KERNELS, WORKLOADS, event_id
from batchscope.schemas.dispatches import Workload
from batchscope.schemas.documents import Between, Store, Where
from batchscope.schemas.errors import BatchscopeError
from batchscope.schemas.packed_events import unpack
from batchscope.schemas.workloads import MANIFEST, Kernel, WorkloadEvent, joined

EVENTS_PER_REQUEST = 16


class UnknownWorkload(BatchscopeError):
    """The store has nothing of this name."""


class Version(Struct):
    """One version of a workload, as it is listed."""

    workload: str
    team: str
    name: str
    version: int
    content_hash: str
    cluster: str
    job: str
    sent_us: int
    started_at: int
    clock: str
    gpu_model: str
    gpu_arch: str
    dispatches: int
    kernel_count: int
    total_ns: float
    chunks: int
    system: dict[str, str]

    @property
    def label(self) -> str:
        return f"{self.workload}@{self.version}"


def all_versions(store: Store, where: Where) -> list[Version]:
    """Those that match, by team, name and version."""
    return [msgspec.convert(each.body, Version) for each in store.find(WORKLOADS, where, sort=("workload", "version"))]


def latest_versions(store: Store, where: Where) -> list[Version]:
    """The newest version of each workload that matches, by team and name."""
    return list({version.workload: version for version in all_versions(store, where)}.values())


def versions_of(store: Store, name: str) -> list[Version]:
    """Those of `team/name`, or of `name` if only one team has it, the oldest first."""
    field = "workload" if "/" in name else "name"
    versions = all_versions(store, {field: name}) if name.isprintable() else []
    if len(owners := sorted({version.workload for version in versions})) > 1:
        raise BatchscopeError(name, "several teams have a workload of this name", f"Give one of {', '.join(owners)}.")
    if not versions:
        known = {document.body[field] for document in store.find(WORKLOADS, {}, fields=(field,))}
        close = difflib.get_close_matches(name, known, n=1)
        fix = f"Did you mean {close[0]}?" if close else "`batchscope gpu list` shows the stored ones."
        raise UnknownWorkload(name, "no workload has this name", fix)
    return versions


def split_version(reference: str) -> tuple[str, int | None]:
    """`NAME@VERSION` as its two parts."""
    match = re.fullmatch(r"(.+)@([0-9]{1,9})", reference)
    return (match[1], int(match[2])) if match else (reference, None)


def named(store: Store, reference: str) -> Version:
    """`[TEAM/]NAME[@VERSION]`, by default the newest."""
    name, number = split_version(reference)
    versions = versions_of(store, name)
    for version in reversed(versions):
        if number in (None, version.version):
            return version
    raise BatchscopeError(reference, "there is no such version", f"The newest is {versions[-1].label}.")


def previous(store: Store, current: Version) -> Version:
    earlier = all_versions(store, {"workload": current.workload, "version": Between(end=current.version)})
    if not earlier:
        raise BatchscopeError(current.label, "it has no earlier version", "Name a baseline: a workload or a folder.")
    return earlier[-1]


def top_kernels(store: Store, version: Version, top: int) -> list[Kernel]:
    """As they were analysed at import, the one with the most time first."""
    wanted = min(top, version.kernel_count)
    where: Where = {"workload": version.workload, "version": version.version, "rank": Between(1, wanted + 1)}
    documents = store.find(KERNELS, where, sort=("rank",))
    kernels = [msgspec.convert({**document.body, "name": document.body["kernel"]}, Kernel) for document in documents]
    if len(kernels) < wanted:
        raise _incomplete(version, "kernels")
    return kernels


def load(store: Store, version: Version, counters: Container[str]) -> Workload:
    """Its dispatches, with those of these counters that it has."""
    return joined(_events(store, version, counters))


def _events(store: Store, version: Version, counters: Container[str]) -> Iterator[WorkloadEvent]:
    ids = [event_id(version.workload, version.content_hash, position) for position in range(MANIFEST, version.chunks)]
    for first in range(0, len(ids), EVENTS_PER_REQUEST):
        wanted = ids[first : first + EVENTS_PER_REQUEST]
        found = {document.id: document.body["packed"] for document in store.get(EVENTS, wanted)}
        if len(found) < len(wanted):
            raise _incomplete(version, "dispatches")
        yield from (unpack(base64.b64decode(found[id_]), counters) for id_ in wanted)


def _incomplete(version: Version, what: str) -> BatchscopeError:
    cause = f"some of its {what} are missing from the store"
    return BatchscopeError(version.label, cause, "Try again in a moment, or import it again.")
