"""Slurm's row in the table of sources."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from batchscope.producers.files.formats import EachFile, Format
from batchscope.runtime.settings import Settings
from batchscope.schemas.stream import SavedPosition, Source

if TYPE_CHECKING:
    from batchscope.producers.inputs import Inputs


def formats() -> list[Format]:
    from batchscope.producers.slurm import extracts, files
    from batchscope.producers.slurm.jobs import files as listings

    return [
        EachFile(files.recognises, files.read_input),
        EachFile(extracts.recognises, extracts.read),
        EachFile(listings.recognises, listings.read),
    ]


def is_live(inputs: "Inputs") -> bool:
    return inputs.watch or inputs.slurm_listener or inputs.slurm_jobs


def live(inputs: "Inputs", settings: Settings, saved: SavedPosition) -> Iterator[Source]:
    if inputs.watch:
        from batchscope.producers.slurm.watch import watch

        yield watch(inputs.paths, settings, saved, once=inputs.once)
    if inputs.slurm_listener:
        from batchscope.producers.slurm.live.source import listen

        yield listen(settings, saved)
    if inputs.slurm_jobs:
        from batchscope.producers.slurm.jobs.poll import poll

        yield from poll(settings, saved, once=inputs.once)
