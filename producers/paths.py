"""Files, folders, pipes and stdin, recognised by their content."""

import logging
import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Literal, get_args

from batchscope.producers.condor import files as condor_files
from batchscope.producers.condor.inputs import STDIN, Input
from batchscope.producers.rocm import workload as rocm_workload
from batchscope.producers.slurm import files as slurm_files
from batchscope.runtime.settings import Settings
from batchscope.schemas.dead_letters import DeadLetter, refusal
from batchscope.schemas.errors import BadInput
from batchscope.schemas.stream import Source

log = logging.getLogger(__name__)

Kind = Literal["condor", "slurm", "rocm"]
KINDS: tuple[Kind, ...] = get_args(Kind)
DESCRIPTIONS: dict[Kind, str] = {
    "condor": "HTCondor ads",
    "slurm": "a Slurm profile",
    "rocm": "a ROCm workload folder",
}
_NAMES_SHOWN = 5
_LEAVE_OUT = "Leave it out; the README lists what can be read."


def read(paths: Iterable[Path], settings: Settings, kinds: Collection[Kind] = KINDS) -> Source:
    """Everything in and below these paths, where `-` is stdin. The HTCondor files among them form one poll."""
    wanted = ", or ".join(DESCRIPTIONS[kind] for kind in kinds)
    ad_files = []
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
            kind, place = found
            if kind not in kinds:
                fix = f"Send it with `batchscope produce {kind}`."
                name = place.name if isinstance(place, Input) else place
                yield refusal(BadInput(name, f"it is {DESCRIPTIONS[kind]}", fix))
            elif isinstance(place, Input):
                ad_files.append(place)
            elif kind == "slurm":
                yield from slurm_files.read(place, settings)
            else:
                yield from rocm_workload.read(place, settings)
        if others == [path]:
            yield refusal(BadInput("stdin" if path == STDIN else path, f"it is not {wanted}", _LEAVE_OUT))
        elif not found_any:
            cause = f"nothing in the folder is {wanted}" if others else "the folder is empty"
            yield refusal(BadInput(path, cause, "Name a folder that holds the files."))
        elif others:
            log.info("%s: passed over other files: %s.", path, _listed(others, path))
    if ad_files:
        yield from condor_files.read(ad_files, settings)


def _walk(path: Path, visited: set[Path]) -> Iterator[tuple[Kind, Path | Input] | Path | DeadLetter]:
    """A path alone is a file of no known kind."""
    try:
        if path == STDIN or not path.is_dir():
            # A pipe is read only when it is named, since one that lies in a folder may never be written to.
            yield path if visited and path.exists() and not path.is_file() else _identify(path, named=not visited)
        elif rocm_workload.recognises(path):
            yield "rocm", path
        elif path.resolve() not in visited:
            visited.add(path.resolve())
            for child in sorted(child for child in path.iterdir() if not child.name.startswith(".")):
                yield from _walk(child.absolute() if child == STDIN else child, visited)
    except OSError as error:
        yield refusal(BadInput(path, f"cannot read it ({error.strerror})", "Check the name and its permissions."))


def _identify(path: Path, named: bool) -> tuple[Kind, Path | Input] | Path | DeadLetter:
    file = Input(path)
    head = file.head()
    is_profile = slurm_files.recognises(head)
    if not is_profile and condor_files.recognises(head):
        return "condor", file
    file.close()
    if is_profile and file.is_pipe:
        return refusal(BadInput(file.name, "a Slurm profile cannot be read from a pipe", "Name the file itself."))
    if named and not head.strip():
        return refusal(BadInput(file.name, "it is empty", "Check that the command that wrote it printed something."))
    return ("slurm", path) if is_profile else path


def _listed(files: list[Path], folder: Path) -> str:
    names = ", ".join(os.path.relpath(file, folder) for file in files[:_NAMES_SHOWN])
    return names + (f" and {len(files) - _NAMES_SHOWN} more" if files[_NAMES_SHOWN:] else "")
