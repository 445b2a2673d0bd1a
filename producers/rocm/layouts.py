"""The files of one folder as one profile. The layout is told from the headers, since the files do not name theirs."""

import logging
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from batchscope.producers.rocm import long, runs, system, tables, vocabulary, wide
from batchscope.producers.rocm.names import (
    CEILINGS_FILE,
    JOINED_FILE,
    LEVEL_FILES,
    PASS_FILE,
    ROCPROFV3_FILE,
    SYSTEM_FILE,
    TIMES_FILE,
    UNJOINED_FILE,
    as_written,
    is_gzipped,
)
from batchscope.producers.rocm.tables import Table
from batchscope.schemas.dispatches import Workload
from batchscope.schemas.errors import BadInput

log = logging.getLogger(__name__)

SQLITE_MAGIC = b"SQLite format 3\0"
# A database's schema is on its first pages.
SCHEMA_BYTES = 1 << 20


class Profile(NamedTuple):
    workload: Workload
    # All that was read, a file of dispatches first.
    files: list[Path]


def files_in(folder: Path) -> dict[str, Path]:
    """By the names that the profiler wrote. Of several forms of one, the nearest to that name."""
    with tables.reading(folder):
        found = [(as_written(path), path) for path in folder.iterdir() if not path.name.startswith(".")]
    found.sort(key=lambda each: (each[0], each[1].name == each[0], each[1].name == f"{each[0]}.gz", each[1]))
    return dict(found)


def is_compute_profile(names: Collection[str]) -> bool:
    return JOINED_FILE in names or SYSTEM_FILE in names


def is_profile(names: Collection[str]) -> bool:
    return is_compute_profile(names) or any(map(ROCPROFV3_FILE.fullmatch, names))


def is_database(path: Path) -> bool:
    if path.suffix != ".db" or not path.is_file():
        return False
    with tables.reading(path), path.open("rb") as file:
        head = file.read(SCHEMA_BYTES)
    return head.startswith(SQLITE_MAGIC) and b"rocpd_" in head


def stray(path: Path, named: bool) -> BadInput | None:
    if is_database(path):
        return database_refusal(path)
    name = as_written(path)
    if named and (is_profile([name]) or name == CEILINGS_FILE) and path.is_file():
        return BadInput(path, "it is one file of a ROCm workload", "Name its folder.")
    return None


def database_refusal(path: Path) -> BadInput:
    fix = f"Convert it with `rocpd convert -i {path} --output-format csv -d DIR`, and give DIR."
    return BadInput(path, "it is a rocpd database, which cannot be read as it is", fix)


def check_size(folders: Iterable[Path], most_megabytes: float) -> None:
    """Raises BadInput if the tables of these folders unpack to more. It unpacks no more than that."""
    room = int(most_megabytes * 2**20)
    for files in map(files_in, folders):
        names = [name for name in files if PASS_FILE.fullmatch(name) or ROCPROFV3_FILE.fullmatch(name)]
        for path in (files[name] for name in ([JOINED_FILE] if JOINED_FILE in files else names)):
            with tables.opened(path) as file:
                room -= file.seek(room + 1) if is_gzipped(path) else path.stat().st_size
            if room < 0:
                cause = f"with this file, the workload's tables pass the limit of {most_megabytes:,g} MB"
                raise BadInput(path, cause, "Raise gpu_workload_megabytes, or profile fewer dispatches.")


def load(folder: Path, counters: Collection[str] | None) -> Profile:
    """Raises BadInput, also if the folder holds separate runs."""
    profiles = load_runs(folder, counters)
    if len(profiles) > 1:
        cause = f"it holds separate runs of rocprofv3 ({', '.join(name or 'one unnamed' for name in profiles)})"
        raise BadInput(folder, cause, "Import this folder by itself, which makes a workload of each run.")
    return profiles[""]


def load_runs(folder: Path, counters: Collection[str] | None) -> dict[str, Profile]:
    """By the run's name, which is empty for the only run of a folder. Raises BadInput."""
    files = files_in(folder)
    passes = [path for name, path in files.items() if PASS_FILE.fullmatch(name)]
    if JOINED_FILE in files:
        joined = Table(files[JOINED_FILE])
        is_long = vocabulary.COUNTER in joined.names or vocabulary.VALUE in joined.names
        profile = _of_passes([joined], counters) if is_long else _of_wide(joined, files, counters)
    elif passes and SYSTEM_FILE in files:
        profile = _of_passes([Table(path) for path in passes], counters)
    elif any(map(ROCPROFV3_FILE.fullmatch, files)):
        return {name: _of_rocprofv3(folder, run, counters) for name, run in runs.by_name(folder, files).items()}
    else:
        raise _nothing_to_read(folder, files)
    sysinfo = files.get(SYSTEM_FILE, folder / SYSTEM_FILE)
    rooflines = [files[CEILINGS_FILE]] if CEILINGS_FILE in files else []
    ceilings = [device for path in rooflines for device in system.ceilings(path)]
    workload = replace(profile.workload, system=system.from_sysinfo(sysinfo), ceilings=ceilings)
    return {"": Profile(workload, [*profile.files, sysinfo, *rooflines])}


def _of_wide(joined: Table, files: dict[str, Path], counters: Collection[str] | None) -> Profile:
    times = Table(files[TIMES_FILE]) if TIMES_FILE in files else joined
    timed = joined if wide.has_times(joined) else times
    levels = [Table(files[name]) for name in LEVEL_FILES if name in files]
    workload = wide.read(joined, timed, levels, counters)
    if cause := times.lack(vocabulary.START, vocabulary.END):
        log.warning("%s: %s, so the times are those of %s", times.path, cause, joined.path.name)
    return Profile(workload, list(dict.fromkeys(table.path for table in (joined, timed, *levels))))


def _of_passes(passes: list[Table], counters: Collection[str] | None) -> Profile:
    return Profile(long.read(passes, counters, are_passes=True), [table.path for table in passes])


def _of_rocprofv3(folder: Path, processes: list[runs.Process], counters: Collection[str] | None) -> Profile:
    paths = [process.dispatches for process in processes if process.dispatches]
    agents = [process.agents for process in processes if process.agents]
    if not paths:
        raise tables.NoDispatches(folder)
    workload = long.read([Table(path) for path in paths], counters, are_passes=False)
    if not agents:
        log.warning("%s: it has no agent_info.csv beside it, so the GPU is unknown", paths[0])
        return Profile(workload, paths)
    return Profile(replace(workload, system=system.from_agents(agents[0], int(workload.gpu[0]))), [*paths, agents[0]])


def _nothing_to_read(folder: Path, files: dict[str, Path]) -> BadInput:
    if database := next(filter(is_database, files.values()), None):
        return database_refusal(database)
    unjoined = [path for name, path in files.items() if UNJOINED_FILE.fullmatch(name)]
    if unjoined and all(Table(path).is_empty for path in unjoined):
        return tables.NoDispatches(folder)
    return BadInput(folder, f"it has no {JOINED_FILE}", "Give a workload's folder once the profiler has finished.")
