"""A workload is one profile, or under MPI a subfolder for each rank."""

import logging
import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchscope.producers.rocm import layouts, tables
from batchscope.producers.rocm.layouts import Profile
from batchscope.schemas.dispatches import Workload
from batchscope.schemas.errors import BadInput

log = logging.getLogger(__name__)

RANK = re.compile(r"(?:rank[-_]?)?([0-9]{1,5})", re.IGNORECASE)


def folders_in(folder: Path) -> dict[Path, int]:
    """The folders of the ranks, if this folder has no profile of its own."""
    files = layouts.files_in(folder)
    if layouts.is_profile(files):
        return {}
    found = {path: int(match[1]) for name, path in files.items() if (match := RANK.fullmatch(name)) and path.is_dir()}
    if not any(layouts.is_profile(layouts.files_in(path)) for path in found):
        return {}
    return dict(sorted(found.items(), key=lambda item: item[1]))


def load_runs(folder: Path, counters: Collection[str] | None) -> dict[str, list[Profile]]:
    """As `load`, but by the run's name, for a folder that may hold separate runs."""
    if folders_in(folder):
        return {"": load(folder, counters)}
    return {name: [profile] for name, profile in layouts.load_runs(folder, counters).items()}


def load(folder: Path, counters: Collection[str] | None) -> list[Profile]:
    """Raises BadInput if any rank is damaged, since the rest would pass for the whole job."""
    folders = folders_in(folder)
    if not folders:
        return [layouts.load(folder, counters)]
    profiles = []
    for path, rank in folders.items():
        try:
            workload, files = layouts.load(path, counters)
        except tables.NoDispatches:
            log.warning("%s: this rank has no dispatches", path)
        else:
            profiles.append(Profile(replace(workload, rank=np.full_like(workload.rank, rank)), files))
    if not profiles:
        raise tables.NoDispatches(folder)
    architectures = {profile.workload.system.get("gpu_arch") for profile in profiles}
    if len(known := sorted(filter(None, architectures))) > 1:
        raise BadInput(folder, f"its ranks ran on {' and '.join(known)}", "Give each rank's folder by itself.")
    return profiles


def joined(profiles: list[Profile]) -> Workload:
    """One rank after another, with the system information of the first."""
    parts = [profile.workload for profile in profiles]
    if len(parts) == 1:
        return parts[0]
    numbers: dict[str, int] = {}
    kernels = [np.array([numbers.setdefault(name, len(numbers)) for name in part.kernel_names]) for part in parts]
    counters = dict.fromkeys(name for part in parts for name in part.counters)
    columns: list[dict[str, NDArray[Any]]] = [part.counters for part in parts]
    gaps = [np.full(len(part.kernel), np.nan) for part in parts]
    return Workload(
        kernel_names=list(numbers),
        kernel=np.concatenate([kernel[part.kernel] for kernel, part in zip(kernels, parts, strict=True)]),
        dispatch=np.concatenate([part.dispatch for part in parts]),
        gpu=np.concatenate([part.gpu for part in parts]),
        rank=np.concatenate([part.rank for part in parts]),
        start_ns=np.concatenate([part.start_ns for part in parts]),
        duration_ns=np.concatenate([part.duration_ns for part in parts]),
        counters={
            name: np.concatenate([present.get(name, gap) for present, gap in zip(columns, gaps, strict=True)])
            for name in counters
        },
        system=parts[0].system,
        ceilings=ceilings(profiles),
    )


def ceilings(profiles: list[Profile]) -> list[dict[str, float]]:
    return next((profile.workload.ceilings for profile in profiles if profile.workload.ceilings), [])
