"""A workload folder in memory, or as events: chunks of dispatches, then a manifest."""

import hashlib
import json
import logging
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from msgspec import structs

from batchscope.producers.rocm import chunks, clock, job, layouts, names, progress, ranks, system, tables
from batchscope.producers.rocm.layouts import Profile
from batchscope.runtime.settings import Settings
from batchscope.schemas import workloads
from batchscope.schemas.dead_letters import refusal
from batchscope.schemas.dispatches import Workload
from batchscope.schemas.errors import BadInput
from batchscope.schemas.stream import Source
from batchscope.schemas.workloads import Chunk, Manifest, WorkloadEvent

log = logging.getLogger(__name__)

# The profiler writes to <name>/<GPU model> or under MPI to <name>/<rank>, and rocprofv3 to <name>/pmc_<pass>.
PART_OF_NAME = re.compile(rf"MI\d+[AX]?(_A\d)?|\d+|pmc_\d+|{ranks.RANK.pattern}", re.IGNORECASE)


def recognises(folder: Path) -> bool:
    return layouts.is_profile(layouts.files_in(folder)) or bool(ranks.folders_in(folder))


def others_in(folder: Path) -> list[Path]:
    """What lies in a recognised folder and is no part of its workload. rocprofv3 writes among other files."""
    files = layouts.files_in(folder)
    if layouts.is_compute_profile(files):
        return []
    rank_folders = ranks.folders_in(folder)
    return [
        path
        for name, path in files.items()
        if not (path in rank_folders or names.ROCPROFV3_FILE.fullmatch(name) or layouts.is_database(path))
    ]


def default_name(folder: Path) -> str:
    # Not `resolve`: a link's own name is the one that the user knows.
    folder = Path(os.path.abspath(folder))  # noqa: PTH100
    return f"{folder.parent.name}-{folder.name}" if PART_OF_NAME.fullmatch(folder.name) else folder.name


def load(folder: Path, counters: Collection[str] | None = None) -> Workload:
    """With `counters`, no other counter or launch size is parsed. Raises BadInput."""
    return ranks.joined(ranks.load(folder, None if counters is None else frozenset(counters)))


def read_all(
    folders: Sequence[Path], settings: Settings, name: str | None, overrides: Mapping[str, str] | None
) -> Source:
    """Refuses the second of two folders of one name, which would silently become a version of the first."""
    taken: dict[str, Path] = {}
    for folder in folders:
        yield from read(folder, settings, name=name, overrides=overrides, taken=taken)


def read(
    folder: Path,
    settings: Settings,
    *,
    name: str | None = None,
    overrides: Mapping[str, str] | None = None,
    taken: dict[str, Path] | None = None,
) -> Source:
    """All of the folder's workloads, or one refusal and nothing of them. Their names are added to `taken`."""
    name = default_name(folder) if name is None else name
    taken = {} if taken is None else taken
    with progress.bar(name) as show:
        try:
            _take(name, folder, taken)
            layouts.check_size([folder, *ranks.folders_in(folder)], settings.gpu_workload_megabytes)
            events: list[WorkloadEvent] = []
            runs = {f"{name}-{run}" if run else name: each for run, each in ranks.load_runs(folder, None).items()}
            for own, profiles in runs.items():
                _take(own, folder, taken)
                events += _events(folder, profiles, settings, own, dict(sorted((overrides or {}).items())))
            for event in events:
                if fault := workloads.fault(event):
                    raise BadInput(folder, fault, "Correct that, and import the folder again.")
        except BadInput as error:
            yield refusal(error)
            return
        if len(runs) > 1:
            log.info("%s: its separate runs are the workloads %s.", folder, ", ".join(runs))
        sizes = [len(event.chunk.kernel) if event.chunk else 0 for event in events]
        done, total = 0, sum(sizes)
        for event, size in zip(events, sizes, strict=True):
            show(done := done + size, total)
            yield event


def _take(name: str, folder: Path, taken: dict[str, Path]) -> None:
    if (other := taken.setdefault(name, folder)).resolve() != folder.resolve():
        raise BadInput(folder, f"{other} already has the name {name}", "Import it by itself, with --name.")


def _events(
    folder: Path, profiles: list[Profile], settings: Settings, name: str, overrides: dict[str, str]
) -> Iterator[WorkloadEvent]:
    first = profiles[0].workload
    system.check_overrides(folder, first.system, overrides)
    job_id = settings.job or job.from_environment()
    labels = WorkloadEvent(settings.team, name, _content_hash(profiles, overrides), settings.cluster, job_id)
    boot = clock.this_boot()
    clocks, index = set(), 0
    # Ranks can be on several hosts, each with a boot time of its own.
    for workload, files in profiles:
        facts = workload.system | overrides
        first_ns, last_ns = int(workload.start_ns.min()), int(workload.start_ns.max())
        with tables.reading(files[0]):
            start = clock.tie(facts, first_ns, last_ns, files[0].stat().st_mtime_ns, boot)
        if start.clock not in clocks:
            _warn_of_doubt(files[0].parent, facts.get("timestamp"), start.clock)
        clocks.add(start.clock)
        for rows in chunks.slices(folder, workload):
            yield _chunk_event(labels, workload, rows, index, facts.get("hostname", ""), start.unix_ns - first_ns)
            index += 1
    dispatches = sum(len(profile.workload.kernel) for profile in profiles)
    least_exact = max(clocks, key=clock.CLOCKS.index)
    manifest = Manifest(index, dispatches, least_exact, first.system, ranks.ceilings(profiles), overrides)
    yield structs.replace(labels, manifest=manifest)


def _warn_of_doubt(folder: Path, date: str | None, used: str) -> None:
    if used == "sysinfo_date_as_utc":
        log.warning("%s: the date %r has no certain zone, so it is taken as UTC", folder, date)
    elif used == "file_time":
        cause = f"the date {date!r} cannot be read" if date else "the profile has no date"
        log.warning("%s: %s, so the files' time is used", folder, cause)


def _chunk_event(
    labels: WorkloadEvent, workload: Workload, rows: slice, index: int, host: str, wall_offset_ns: int
) -> WorkloadEvent:
    used, kernel = np.unique(workload.kernel[rows], return_inverse=True)
    chunk = Chunk(
        index=index,
        instance=host,
        wall_offset_ns=wall_offset_ns,
        kernel_names=[workload.kernel_names[number] for number in used.tolist()],
        kernel=kernel,
        dispatch=workload.dispatch[rows],
        gpu=workload.gpu[rows],
        start_ns=workload.start_ns[rows],
        duration_ns=workload.duration_ns[rows],
        rank=int(workload.rank[rows.start]),
    )
    whole, fractional = (
        {name: values[rows] for name, values in workload.counters.items() if values.dtype.kind == kind} for kind in "if"
    )
    return structs.replace(labels, chunk=chunk, counters=whole, fractional_counters=fractional)


def _content_hash(profiles: list[Profile], overrides: dict[str, str]) -> str:
    """Of what is read, so that it ignores where the folder is, gzip, and what `analyze` has left in it."""
    digest = hashlib.sha256(json.dumps(overrides).encode())
    for workload, files in profiles:
        for path in files:
            with tables.opened(path) as file:
                digest.update(os.fsencode(f"{workload.rank[0]}/{names.as_written(path)}"))
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
