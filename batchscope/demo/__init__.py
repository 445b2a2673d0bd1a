"""A day of a made-up cluster, written in the schedulers' own formats and read by the real readers."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from batchscope import embedded
from batchscope.demo import condor, gpus, hosts, profiles, rocm, slurm, story
from batchscope.demo.model import CLUSTER
from batchscope.runtime.pump import pump
from batchscope.runtime.settings import Settings
from batchscope.schemas.dead_letters import DeadLetter
from batchscope.schemas.stream import Sink, Source

__all__ = ["CLUSTER", "fill", "publish", "records"]


def fill(settings: Settings, sinks: Sequence[Sink] = ()) -> list[DeadLetter]:
    """Put the day that ends now into the data folder and the sinks, close the sinks, and return what was refused.

    Every day has the same jobs, so a folder or a prefix takes only one.
    """
    with _day(settings) as source:
        return embedded.run(_own(settings), lambda _: [source], sinks)


def publish(settings: Settings) -> None:
    """Send the day that ends now to Kafka, as a producer does."""
    from batchscope.runtime.kafka.publisher import KafkaDestination

    destination = KafkaDestination(settings, retry=False)
    destination.connect()
    with _day(settings) as source:
        pump([source], destination, settings.publish_seconds)


def _own(settings: Settings) -> Settings:
    return replace(settings, cluster=CLUSTER, slurm_gpu_accounting=True)


@contextmanager
def _day(settings: Settings) -> Iterator[Source]:
    with tempfile.TemporaryDirectory(prefix="batchscope-synthetic-") as folder:
        yield records(Path(folder), _own(settings))


def records(folder: Path, settings: Settings) -> Source:
    """The day that ends now. Its files are written into the folder."""
    day = story.day(ending_at=int(time.time()))
    for part in (condor, slurm, profiles, rocm):
        yield from part.records(day, folder, settings)
    yield from hosts.records(day)
    yield from gpus.records(day)
