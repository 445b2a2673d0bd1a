"""Statistics into InfluxDB, where a point replaces any other of its series and time."""

from collections.abc import Callable, Iterable, Sequence

from batchscope.consumers.admission import Admission
from batchscope.consumers.influxdb import lines
from batchscope.consumers.influxdb.client import Client
from batchscope.consumers.revisions import MEMORY_SECONDS
from batchscope.runtime.settings import Settings
from batchscope.schemas.catalogue import gpu
from batchscope.schemas.dead_letters import DeadLetter
from batchscope.schemas.statistics import StatBatch
from batchscope.schemas.stream import Record

Send = Callable[[Iterable[str]], list[DeadLetter]]

# A workload's rows are parts that a reader must merge, and that can be removed.
_LEFT_OUT = {family.name for family in gpu.FAMILIES}


class InfluxSink:
    """An UnversionedSink. `send` takes the place of the server."""

    memory_seconds = MEMORY_SECONDS
    # InfluxDB answers once the points are in its write-ahead log.
    settle_seconds = 0.0

    def __init__(self, settings: Settings, send: Send | None = None) -> None:
        lines.check_tags(settings.influxdb_tags)
        self._tags = settings.influxdb_tags
        self._send = send or Client(settings).send
        self._admission = Admission("InfluxDB", settings, _is_wanted, per_job=settings.influxdb_per_job)

    def write(self, records: Sequence[Record]) -> list[DeadLetter]:
        refused: list[DeadLetter] = []
        batches = [record for record in self._admission.admitted(records, refused) if isinstance(record, StatBatch)]
        return refused + self._send(line for batch in batches for line in lines.statistics_lines(batch, self._tags))

    def remember(self, records: Sequence[Record]) -> None:
        self._admission.remember(records)

    def close(self) -> None:
        pass


def print_lines(written: Iterable[str]) -> list[DeadLetter]:
    print("".join(f"{line}\n" for line in written), end="", flush=True)
    return []


def _is_wanted(record: Record) -> bool:
    return isinstance(record, StatBatch) and record.family not in _LEFT_OUT
