"""The contracts between sources, folds, sinks and the two transports that join them."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol, TypeVar, runtime_checkable

from msgspec import Struct

from batchscope.schemas.ads import PollEvent
from batchscope.schemas.dead_letters import DeadLetter
from batchscope.schemas.history import HistoryBatch
from batchscope.schemas.job import Job, JobHour
from batchscope.schemas.job_facts import JobFacts
from batchscope.schemas.jobs import FinishedJob
from batchscope.schemas.pool_points import PoolPoints
from batchscope.schemas.samples import SampleBatch
from batchscope.schemas.slurm_jobs import SlurmJobBatch
from batchscope.schemas.statistics import StatBatch
from batchscope.schemas.workloads import WorkloadEvent, WorkloadResult

RawRecord = SampleBatch | PollEvent | HistoryBatch | SlurmJobBatch | WorkloadEvent | JobFacts
Record = RawRecord | StatBatch | PoolPoints | WorkloadResult | Job | JobHour | FinishedJob | DeadLetter


class Position(Struct):
    """How far a source has read. It is saved once everything yielded before it is safe, and never sooner."""

    key: str
    value: str


class Idle(Struct):
    """The source has nothing more for this long. Sources never sleep, so that they can share a thread and stop."""

    seconds: float


Item = RawRecord | DeadLetter | Position | Idle
# A source yields a DeadLetter for bad input and goes on. It is closed, as a generator, when its process stops.
Source = Iterator[Item]
# The last saved value of a Position's key.
SavedPosition = Callable[[str], str | None]


class Folded(Struct):
    results: list[Record] = []
    # What `Fold.restore` needs to reach the same state, each entry under 900 kB.
    changes: list[bytes] = []


Input = TypeVar("Input", contravariant=True)


class Fold(Protocol[Input]):
    """Turns records into results. All its state is in the SQLite connection that it was given.

    The caller owns the transaction: a fold never commits, and so never calls `executescript`.
    """

    def apply(self, records: Sequence[Input]) -> Folded:
        """Fold in records, in order. A repeat must be harmless. A bad one gives a DeadLetter, not an exception."""

    def expire(self, before: float) -> None:
        """Forget the state that was created before this wall-clock time."""


@runtime_checkable
class LoggedFold(Fold[Input], Protocol[Input]):
    """A fold with a changelog. Any other fold is rebuilt by applying its input topic again."""

    def restore(self, changes: Sequence[bytes], logged_at: float) -> None:
        """Apply logged changes, whose results were delivered before them. They may repeat or be outdated."""


@runtime_checkable
class TimedFold(Fold[Input], Protocol[Input]):
    """A fold that holds some results back for a while. An idle caller applies an empty batch about once a second."""

    def flush(self) -> Iterator[Folded]:
        """Give all that is held back, in parts, without waiting for its time."""


class Sink(Protocol):
    def write(self, records: Sequence[Record]) -> list[DeadLetter]:
        """Write the kinds of record that this sink knows, pass over the rest, and return what was refused for good.

        On return the records are stored, or handed over. Raises Unavailable, after which the same batch comes
        again. An idle caller passes an empty batch about once a second.
        """

    def close(self) -> None: ...


@runtime_checkable
class UnversionedSink(Sink, Protocol):
    """A sink whose server lets any write replace any other, so that the sink must remember revisions itself."""

    # How far back the topics are read into `remember` when a consumer takes over a partition.
    memory_seconds: float

    @property
    def settle_seconds(self) -> float:
        """What was written within this long before now, the server may still lose. Its offsets wait."""

    def remember(self, records: Sequence[Record]) -> None:
        """Note the revisions of records that were written earlier or are still to come, and send nothing."""
