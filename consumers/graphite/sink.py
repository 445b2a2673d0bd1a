"""Polls and sampled statistics into Graphite."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from batchscope.consumers.admission import Admission
from batchscope.consumers.graphite import paths
from batchscope.consumers.graphite.carbon import Carbon, lines
from batchscope.consumers.graphite.paths import Point
from batchscope.consumers.revisions import MEMORY_SECONDS
from batchscope.runtime.settings import Settings
from batchscope.schemas import catalogue
from batchscope.schemas.dead_letters import DeadLetter
from batchscope.schemas.pool_points import PoolPoints
from batchscope.schemas.statistics import StatBatch
from batchscope.schemas.stream import Record

POINTS_PER_SENDING = 50_000


class GraphiteSink:
    """An UnversionedSink. `send` takes the place of carbon."""

    memory_seconds = MEMORY_SECONDS

    def __init__(self, settings: Settings, send: Callable[[Sequence[Point]], None] | None = None) -> None:
        paths.check_namespace("graphite_namespace", settings.graphite_namespace)
        paths.check_namespace("graphite_meta_namespace", settings.graphite_meta_namespace)
        self._settings = settings
        self._carbon: Carbon | None = None
        if send is None:
            self._carbon = Carbon(settings)
            send = self._carbon.send
        self._send = send
        self._admission = Admission("Graphite", settings, _is_wanted, per_job=settings.graphite_per_job)

    @property
    def settle_seconds(self) -> float:
        return self._carbon.unsafe_seconds() if self._carbon else 0.0

    def write(self, records: Sequence[Record]) -> list[DeadLetter]:
        refused: list[DeadLetter] = []
        points = (point for record in self._admission.admitted(records, refused) for point in self._points(record))
        # Even with no points, which is how a restarted carbon is noticed.
        self._send(list(islice(points, POINTS_PER_SENDING)))
        while more := list(islice(points, POINTS_PER_SENDING)):
            self._send(more)
        return refused

    def remember(self, records: Sequence[Record]) -> None:
        self._admission.remember(records)

    def close(self) -> None:
        if self._carbon:
            self._carbon.close()

    def _points(self, record: StatBatch | PoolPoints) -> Iterator[Point]:
        if isinstance(record, StatBatch):
            return paths.statistics_points(self._settings.graphite_namespace, record)
        if record.tree == "meta":
            return paths.pool_points(self._settings.graphite_meta_namespace, record)
        return paths.pool_points(self._settings.graphite_namespace, record)


def printing(settings: Settings) -> GraphiteSink:
    """The same sink, with `path value time` lines on stdout in place of carbon."""
    return GraphiteSink(settings, lambda points: print(lines(points), end="", flush=True))


def _is_wanted(record: Record) -> bool:
    """A poll's rows are left out, as its points say the same."""
    return not isinstance(record, StatBatch) or catalogue.FAMILIES[record.family].sampled
