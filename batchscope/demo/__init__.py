"""A day of a made-up cluster, written in the schedulers' own formats and read by the real readers."""

import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from batchscope import embedded
from batchscope.demo import condor, gpus, hosts, profiles, rocm, slurm, story
from batchscope.demo.model import CLUSTER
from batchscope.runtime.settings import Settings
from batchscope.schemas.dead_letters import DeadLetter
from batchscope.schemas.stream import Sink, Source

__all__ = ["CLUSTER", "fill", "records"]


def fill(settings: Settings, sinks: Sequence[Sink] = ()) -> list[DeadLetter]:
    """Put the day that ends now into the data folder and the sinks, close the sinks, and return what was refused.

    Every day has the same jobs, so a folder or a prefix takes only one.
    """
    settings = replace(settings, cluster=CLUSTER, slurm_gpu_accounting=True)
    with tempfile.TemporaryDirectory(prefix="batchscope-synthetic-") as folder:
        return embedded.run(settings, lambda _: [records(Path(folder), settings)], sinks)


def records(folder: Path, settings: Settings) -> Source:
    """The day that ends now. Its files are written into the folder."""
    day = story.day(ending_at=int(time.time()))
    for part in (condor, slurm, profiles, rocm):
        yield from part.records(day, folder, settings)
    yield from hosts.records(day)
    yield from gpus.records(day)
