"""Files, folders, pipes and stdin, recognised by their content."""

import logging
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from batchscope.producers.condor import files as condor_files
from batchscope.producers.condor.inputs import STDIN, Input
from batchscope.producers.rocm import layouts as rocm_layouts
from batchscope.producers.rocm import workload as rocm_workload
from batchscope.producers.slurm import extracts as slurm_extracts
from batchscope.producers.slurm import files as slurm_files
from batchscope.producers.slurm.jobs import files as slurm_job_files
from batchscope.runtime.settings import Settings
from batchscope.schemas.dead_letters import DeadLetter, refusal
from batchscope.schemas.errors import BadInput
from batchscope.schemas.stream import Source

log = logging.getLogger(__name__)

SourceName = Literal["condor", "slurm", "rocm"]
KINDS: tuple[SourceName, ...] = get_args(SourceName)
DESCRIPTIONS: dict[SourceName, str] = {
    "condor": "HTCondor ads",
    "slurm": "a Slurm profile or job listing",
    "rocm": "a ROCm workload folder",
}
_NAMES_SHOWN = 5
_LEAVE_OUT = "Leave it out; the README lists what can be read."


class Found(NamedTuple):
    kind: SourceName
    name: str
    # HTCondor's files are read together, and so have no reader each.
    # A workload is its folder.
    content: Input | Path | Callable[[Settings], Source]


def read(
    paths: Iterable[Path],
    settings: Settings,
    kinds: Collection[SourceName] = KINDS,
    *,
    workload_name: str | None = None,
    overrides: Mapping[str, str] | None = None,
) -> Source:
    """Everything in and below these paths, where `-` is stdin. The HTCondor files among them form one poll."""
    wanted = ", or ".join(DESCRIPTIONS[kind] for kind in kinds)
    ad_files = []
    workloads: dict[str, Path] = {}
    for path in dict.fromkeys(paths):
        others: list[Path] = []
        found_any = False
        for found in _walk(path, set()):
            if isinstance(found, Path):
                others.append(found)
                continue
            found_any = True
            if isinstance(found, DeadLetter):
                yield found
                continue
            kind, name, content = found
            if kind not in kinds:
                fix = f"Send it with `batchscope produce {kind}`."
                yield refusal(BadInput(name, f"it is {DESCRIPTIONS[kind]}", fix))
            elif isinstance(content, Input):
                ad_files.append(content)
            elif isinstance(content, Path):
                yield from _workload(content, settings, workload_name, overrides, workloads)
            else:
                yield from content(settings)
        if others == [path]:
            yield refusal(BadInput("stdin" if path == STDIN else path, f"it is not {wanted}", _LEAVE_OUT))
        elif not found_any:
            cause = f"nothing in the folder is {wanted}" if others else "the folder is empty"
            yield refusal(BadInput(path, cause, "Name a folder that holds the files."))
        elif others:
            log.info("%s: passed over other files: %s.", path, _listed(others, path))
    if ad_files:
        yield from condor_files.read(ad_files, settings)


def _workload(
    folder: Path, settings: Settings, name: str | None, overrides: Mapping[str, str] | None, taken: dict[str, Path]
) -> Source:
    """Two folders of one name would silently become versions of one workload."""
    name = rocm_workload.default_name(folder) if name is None else name
    if (other := taken.setdefault(name, folder)).resolve() == folder.resolve():
        yield from rocm_workload.read(folder, settings, name=name, overrides=overrides)
    else:
        yield refusal(BadInput(folder, f"{other} already has the name {name}", "Import it by itself, with --name."))


def _walk(path: Path, visited: set[Path]) -> Iterator[Found | Path | DeadLetter]:
    """A path alone is a file of no known kind."""
    try:
        if path == STDIN or not path.is_dir():
            # A pipe is read only when it is named, since one that lies in a folder may never be written to.
            yield path if visited and path.exists() and not path.is_file() else _identify(path, named=not visited)
        elif path.resolve() not in visited:
            visited.add(path.resolve())
            children = sorted(child for child in path.iterdir() if not child.name.startswith("."))
            if rocm_workload.recognises(path):
                yield Found("rocm", str(path), path)
                children = rocm_workload.others_in(path)
            for child in children:
                yield from _walk(child.absolute() if child == STDIN else child, visited)
    except OSError as error:
        yield refusal(BadInput(path, f"cannot read it ({error.strerror})", "Check the name and its permissions."))
    except BadInput as error:
        yield refusal(error)


def _identify(path: Path, named: bool) -> Found | Path | DeadLetter:
    if rocm_layouts.is_database(path):
        return refusal(rocm_layouts.database_refusal(path))
    if named and rocm_layouts.is_profile([path.name.removesuffix(".gz")]) and path.is_file():
        return refusal(BadInput(path, "it is one file of a ROCm workload", "Name its folder."))
    file = Input(path)
    head = file.head()
    if slurm_files.recognises(head):
        return _slurm_file(file, partial(slurm_files.read, path))
    if slurm_extracts.recognises(head):
        return Found("slurm", file.name, partial(slurm_extracts.read, file))
    if slurm_job_files.recognises(head):
        return _slurm_file(file, partial(slurm_job_files.read, path))
    if condor_files.recognises(head):
        return Found("condor", file.name, file)
    file.close()
    if named and not head.strip():
        return refusal(BadInput(file.name, "it is empty", "Check that the command that wrote it printed something."))
    return path


def _slurm_file(file: Input, reader: Callable[[Settings], Source]) -> Found | DeadLetter:
    """For the readers that open the file themselves."""
    file.close()
    if file.is_pipe:
        return refusal(BadInput(file.name, "this Slurm data cannot be read from a pipe", "Name the file itself."))
    return Found("slurm", file.name, reader)


def _listed(files: list[Path], folder: Path) -> str:
    names = ", ".join(os.path.relpath(file, folder) for file in files[:_NAMES_SHOWN])
    return names + (f" and {len(files) - _NAMES_SHOWN} more" if files[_NAMES_SHOWN:] else "")
