"""Files, folders, pipes and stdin, recognised by their content."""

import logging
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from batchscope.producers import sources
from batchscope.producers.files.formats import AllFiles, EachFile, Folders, Format
from batchscope.producers.files.opening import STDIN, Input
from batchscope.runtime.settings import Settings
from batchscope.schemas.dead_letters import DeadLetter, refusal
from batchscope.schemas.errors import BadInput
from batchscope.schemas.stream import Source

log = logging.getLogger(__name__)

_NAMES_SHOWN = 5
_LEAVE_OUT = "Leave it out; the README lists what can be read."

# Each format with its source, in the order in which they are tried.
Formats = dict[Format, sources.Producer]


class FoundFile(NamedTuple):
    form: EachFile | AllFiles
    file: Input


class FoundFolder(NamedTuple):
    form: Folders
    folder: Path


def read(
    paths: Iterable[Path],
    settings: Settings,
    kinds: Collection[str] | None = None,
    *,
    workload_name: str | None = None,
    overrides: Mapping[str, str] | None = None,
) -> Source:
    """Everything in and below these paths, where `-` is stdin. `kinds` names the only sources that are wanted."""
    formats = {form: producer for producer in reversed(sources.ALL) for form in producer.formats()}
    wanted = [producer for producer in sources.ALL if producer.files and (not kinds or producer.name in kinds)]
    files: dict[AllFiles, list[Input]] = defaultdict(list)
    folders: dict[Folders, list[Path]] = defaultdict(list)
    for path in dict.fromkeys(paths):
        for found in _search(path, formats, ", or ".join(producer.files for producer in wanted)):
            if isinstance(found, DeadLetter):
                yield found
            elif (producer := formats[found.form]) not in wanted:
                place = found.folder if isinstance(found, FoundFolder) else found.file.name
                fix = f"Send it with `batchscope produce {producer.name}`."
                yield refusal(BadInput(place, f"it is {producer.files}", fix))
            elif isinstance(found, FoundFolder):
                folders[found.form].append(found.folder)
            elif isinstance(found.form, AllFiles):
                files[found.form].append(found.file)
            else:
                yield from found.form.read(found.file, settings)
    for of_folders, found_folders in folders.items():
        yield from of_folders.read(found_folders, settings, workload_name, overrides)
    for of_files, found_files in files.items():
        yield from of_files.read(found_files, settings)


def _search(path: Path, formats: Formats, wanted: str) -> Iterator[FoundFile | FoundFolder | DeadLetter]:
    """Files of no known format are a refusal only if the path gives nothing else."""
    others: list[Path] = []
    found_any = False
    for found in _walk(path, path, formats, set()):
        if isinstance(found, Path):
            others.append(found)
        else:
            found_any = True
            yield found
    if others == [path]:
        yield refusal(BadInput("stdin" if path == STDIN else path, f"it is not {wanted}", _LEAVE_OUT))
    elif not found_any:
        cause = f"nothing in the folder is {wanted}" if others else "the folder is empty"
        yield refusal(BadInput(path, cause, "Name a folder that holds the files."))
    elif others:
        log.info("%s: passed over other files: %s.", path, _listed(others, path))


def _walk(
    path: Path, given: Path, formats: Formats, visited: set[Path]
) -> Iterator[FoundFile | FoundFolder | Path | DeadLetter]:
    """A path alone is a file of no known format."""
    try:
        if path == STDIN or not path.is_dir():
            # A pipe is read only when it is named, since one that lies in a folder may never be written to.
            is_passed_over = visited and path.exists() and not path.is_file()
            yield path if is_passed_over else _identify(path, given, formats)
        elif path.resolve() not in visited:
            visited.add(path.resolve())
            children = sorted(child for child in path.iterdir() if not child.name.startswith("."))
            if form := next((form for form in formats if isinstance(form, Folders) and form.recognises(path)), None):
                yield FoundFolder(form, path)
                children = form.others_in(path)
            for child in children:
                yield from _walk(child.absolute() if child == STDIN else child, given, formats, visited)
    except OSError as error:
        yield refusal(BadInput(path, f"cannot read it ({error.strerror})", "Check the name and its permissions."))
    except BadInput as error:
        yield refusal(error)


def _identify(path: Path, given: Path, formats: Formats) -> FoundFile | Path:
    named = path == given
    for form in formats:
        if isinstance(form, Folders) and (error := form.stray(path, named)):
            raise error
    file = Input(path, given)
    head = file.head()
    for form in formats:
        if not isinstance(form, Folders) and form.recognises(head):
            return FoundFile(form, file)
    file.close()
    if named and not head.strip():
        raise BadInput(file.name, "it is empty", "Check that the command that wrote it printed something.")
    return path


def _listed(files: list[Path], folder: Path) -> str:
    names = ", ".join(os.path.relpath(file, folder) for file in files[:_NAMES_SHOWN])
    return names + (f" and {len(files) - _NAMES_SHOWN} more" if files[_NAMES_SHOWN:] else "")
