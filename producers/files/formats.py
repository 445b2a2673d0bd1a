"""The three shapes in which a source can have files. A file is recognised by its first bytes, as they are stored."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from batchscope.producers.files.opening import Input
from batchscope.runtime.settings import Settings
from batchscope.schemas.errors import BadInput
from batchscope.schemas.stream import Source


class EachFile(NamedTuple):
    """Files that are read one by one, as they are found."""

    recognises: Callable[[bytes], bool]
    read: Callable[[Input, Settings], Source]


class AllFiles(NamedTuple):
    """Files that are read together, once all have been found."""

    recognises: Callable[[bytes], bool]
    read: Callable[[Sequence[Input], Settings], Source]


class Folders(NamedTuple):
    """Folders that are each one input. They are read once all have been found."""

    recognises: Callable[[Path], bool]
    # Also takes the name and the overrides that the command was given.
    read: Callable[[Sequence[Path], Settings, str | None, Mapping[str, str] | None], Source]
    # What lies in a recognised folder and is no part of it.
    others_in: Callable[[Path], list[Path]]
    # Why a file of this source is of no use by itself. The flag says whether the command named it.
    stray: Callable[[Path, bool], BadInput | None]


Format = EachFile | AllFiles | Folders
