"""Files and folders, recognised by their content."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Literal, get_args

from batchscope.producers.condor import files as condor_files
from batchscope.producers.rocm import workload as rocm_workload
from batchscope.producers.slurm import files as slurm_files
from batchscope.runtime.settings import Settings
from batchscope.schemas.dead_letters import DeadLetter, refusal
from batchscope.schemas.errors import BadInput
from batchscope.schemas.stream import Source

Kind = Literal["condor", "slurm", "rocm"]
KINDS: tuple[Kind, ...] = get_args(Kind)
DESCRIPTIONS: dict[Kind, str] = {
    "condor": "HTCondor ads",
    "slurm": "a Slurm profile",
    "rocm": "a ROCm workload folder",
}
HEAD_BYTES = 4096


def read(paths: Iterable[Path], settings: Settings, kinds: Collection[Kind] = KINDS) -> Source:
    """Everything in and below these paths. The HTCondor files among them form one poll."""
    ad_files = []
    for path in paths:
        for found in _walk(path, set()):
            if isinstance(found, DeadLetter):
                yield found
                continue
            kind, place = found
            if kind is None or kind not in kinds:
                yield _unwanted(place, kind, kinds)
            elif kind == "condor":
                ad_files.append(place)
            elif kind == "slurm":
                yield from slurm_files.read(place, settings)
            else:
                yield from rocm_workload.read(place, settings)
    if ad_files:
        yield from condor_files.read(ad_files, settings)


def _walk(path: Path, visited: set[Path]) -> Iterator[tuple[Kind | None, Path] | DeadLetter]:
    try:
        if not path.is_dir():
            yield _kind_of_file(path), path
        elif rocm_workload.recognises(path):
            yield "rocm", path
        elif path.resolve() not in visited:
            children = sorted(child for child in path.iterdir() if not child.name.startswith("."))
            if not children and not visited:
                yield refusal(BadInput(path, "the folder is empty", "Name a folder that holds the files."))
            visited.add(path.resolve())
            for child in children:
                yield from _walk(child, visited)
    except OSError as error:
        yield refusal(BadInput(path, f"cannot read it ({error.strerror})", "Check the name and its permissions."))


def _kind_of_file(path: Path) -> Kind | None:
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    if slurm_files.recognises(head):
        return "slurm"
    return "condor" if condor_files.recognises(head) else None


def _unwanted(path: Path, kind: Kind | None, kinds: Collection[Kind]) -> DeadLetter:
    wanted = ", or ".join(DESCRIPTIONS[wanted] for wanted in kinds)
    if kind:
        return refusal(BadInput(path, f"it is {DESCRIPTIONS[kind]}", f"Send it with `batchscope produce {kind}`."))
    return refusal(BadInput(path, f"it is not {wanted}", "Leave it out; the README lists what can be read."))
