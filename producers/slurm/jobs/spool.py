"""The jobs of a listing wait here until all of it is read, since only its end gives its time and shows it whole."""

import sqlite3
from collections.abc import Iterator

import msgspec
from msgspec import structs

from batchscope.schemas.slurm_jobs import SlurmJob

JOBS_IN_MEMORY = 1000
_FIELDS = SlurmJob.__struct_fields__


class Spool:
    """Jobs in the order of their listing. All but the last few are in the database, which stays its caller's."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.execute("CREATE TABLE jobs (number INTEGER PRIMARY KEY, id, job)")
        self._count = 0
        self._unsaved: dict[int, SlurmJob] = {}
        # By id, the number of the last of the unsaved jobs.
        self._numbers: dict[str, int] = {}
        # The latest submit, start or end time of any job.
        self.latest_time = 0

    def append(self, job: SlurmJob) -> None:
        self._count += 1
        self._hold(self._count, job)
        self.latest_time = max(self.latest_time, job.submitted_at or 0, job.started_at or 0, job.ended_at or 0)

    def last_with_id(self, job_id: str) -> SlurmJob | None:
        """A change to it is kept, if it is made before the next call to the spool."""
        if number := self._numbers.get(job_id):
            return self._unsaved[number]
        # Most listings never get here, and so never pay for the index.
        self._database.execute("CREATE INDEX IF NOT EXISTS by_id ON jobs (id)")
        query = "SELECT number, job FROM jobs WHERE id = ? ORDER BY number DESC LIMIT 1"
        if found := self._database.execute(query, (job_id,)).fetchone():
            self._hold(found[0], job := _unpacked(found[1]))
            return job
        return None

    def __iter__(self) -> Iterator[SlurmJob]:
        self._save()
        return (_unpacked(packed) for (packed,) in self._database.execute("SELECT job FROM jobs ORDER BY number"))

    def _hold(self, number: int, job: SlurmJob) -> None:
        if len(self._unsaved) >= JOBS_IN_MEMORY:
            self._save()
        self._unsaved[number], self._numbers[job.id] = job, number

    def _save(self) -> None:
        # Without the names of the fields, which would be two thirds of the file.
        rows = ((number, job.id, msgspec.msgpack.encode(structs.astuple(job))) for number, job in self._unsaved.items())
        self._database.executemany("INSERT OR REPLACE INTO jobs VALUES (?, ?, ?)", rows)
        self._unsaved, self._numbers = {}, {}


def _unpacked(packed: bytes) -> SlurmJob:
    return SlurmJob(**dict(zip(_FIELDS, msgspec.msgpack.decode(packed), strict=True)))
