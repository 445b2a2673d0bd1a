"""The history sources that a command's flags and settings ask for."""

from collections.abc import Sequence
from pathlib import Path

from batchscope.producers.condor.history import files, schedds
from batchscope.runtime.settings import Settings
from batchscope.schemas.stream import SavedPosition, Source


def wanted(
    settings: Settings, saved: SavedPosition, paths: Sequence[Path], *, polling: bool, once: bool
) -> list[Source]:
    of_pool = [schedds.follow(settings, saved, once=once)] if polling and settings.history else []
    return of_pool + [files.follow(path, settings, saved, once=once) for path in dict.fromkeys(paths)]
