"""HTCondor's row in the table of sources."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from batchscope.producers.files.formats import AllFiles, Folders, Format
from batchscope.runtime.settings import Settings
from batchscope.schemas.stream import SavedPosition, Source

if TYPE_CHECKING:
    from batchscope.producers.inputs import Inputs


def formats() -> list[Format]:
    from batchscope.producers.condor import event_log, files

    # It has no folders. This shape alone can refuse a file that is named, and pass over one that is not.
    event_logs = Folders(lambda _: False, lambda *_: iter(()), lambda _: [], event_log.stray)
    return [AllFiles(files.recognises, files.read), event_logs]


def is_live(inputs: "Inputs") -> bool:
    return inputs.pool or bool(inputs.history_files)


def live(inputs: "Inputs", settings: Settings, saved: SavedPosition) -> Iterator[Source]:
    from batchscope.producers.condor import pool
    from batchscope.producers.condor.history import files, schedds

    if inputs.pool:
        yield pool.poll(settings, saved, once=inputs.once)
    if inputs.pool and settings.history:
        yield schedds.follow(settings, saved, once=inputs.once)
    for path in dict.fromkeys(inputs.history_files):
        yield files.follow(path, settings, saved, once=inputs.once)
