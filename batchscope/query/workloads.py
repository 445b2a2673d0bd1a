"""Stored GPU workloads and their kernels."""

import difflib

import msgspec
from msgspec import Struct

from batchscope.schemas.collections.gpu import KERNELS, WORKLOADS
from batchscope.schemas.documents import Between, Store, Where
from batchscope.schemas.errors import BatchscopeError
from batchscope.schemas.workloads import Kernel


class Workload(Struct):
    """One version of a workload."""

    workload: str
    team: str
    name: str
    version: int
    content_hash: str
    cluster: str
    job: str
    started_at: int
    clock: str
    gpu_model: str
    gpu_arch: str
    dispatches: int
    kernel_count: int
    total_ns: float
    system: dict[str, str]


def latest_versions(store: Store, where: Where) -> list[Workload]:
    """The newest version of each workload that matches, by team and name."""
    latest: dict[str, Workload] = {}
    for document in store.find(WORKLOADS, where, sort=("workload", "version")):
        latest[document.body["workload"]] = msgspec.convert(document.body, Workload)
    return list(latest.values())


def named(store: Store, name: str) -> Workload:
    """The newest version of `team/name`, or of `name` if only one team has it."""
    field = "workload" if "/" in name else "name"
    matches = latest_versions(store, {field: name})
    if len(matches) > 1:
        choices = ", ".join(match.workload for match in matches)
        raise BatchscopeError(name, "several teams have a workload of this name", f"Give one of {choices}.")
    if not matches:
        known = {document.body[field] for document in store.find(WORKLOADS, {}, fields=(field,))}
        close = difflib.get_close_matches(name, known, n=1)
        fix = f"Did you mean {close[0]}?" if close else "`batchscope gpu list` shows the stored ones."
        raise BatchscopeError(name, "no workload has this name", fix)
    return matches[0]


def top_kernels(store: Store, workload: Workload, top: int | None = None) -> list[Kernel]:
    """The `top` kernels, or all, the one with the most time first."""
    wanted = min(top or workload.kernel_count, workload.kernel_count)
    where: Where = {"workload": workload.workload, "version": workload.version, "rank": Between(1, wanted + 1)}
    documents = store.find(KERNELS, where, sort=("rank",))
    kernels = [msgspec.convert({**document.body, "name": document.body["kernel"]}, Kernel) for document in documents]
    if len(kernels) < wanted:
        cause = f"only {len(kernels)} of its top {wanted} kernels are in the store"
        raise BatchscopeError(workload.workload, cause, "Try again in a moment, or import it again.")
    return kernels
