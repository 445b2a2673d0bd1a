"""The jobs of a file wait here until all of it is read, since only its end gives its time and shows it whole."""

import sqlite3
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import Struct, structs

from batchscope.producers.slurm.jobs import facts
from batchscope.producers.slurm.jobs.facts import Listing
from batchscope.producers.slurm.jobs.steps import Step, add_usage
from batchscope.schemas.slurm_jobs import SlurmJob

JOBS_IN_MEMORY = 1000
STEPS_IN_MEMORY = 20_000
# More than any two time zones differ.
_MAX_SECONDS_AHEAD = 2 * 86400
_FIELDS = SlurmJob.__struct_fields__
_DECODER = msgspec.msgpack.Decoder(tuple[tuple[Any, ...], list[Step], int | None])


class Run(Struct, gc=False):
    """A job's line, and what is still to be worked into it."""

    job: SlurmJob
    # Empty if the listing names none.
    cluster: str = ""
    steps: list[Step] = []
    # If it runs again after a suspension: since when. Its `wall_seconds` are then those before the suspension.
    resumed_at: int | None = None


class Spool:
    """Runs in the order of their listings. All but the last few are in the database, which stays its caller's."""

    def __init__(self, database: sqlite3.Connection, *, may_lack_steps: bool = True) -> None:
        self._database, self._may_lack_steps = database, may_lack_steps
        database.execute("CREATE TABLE runs (number INTEGER PRIMARY KEY, cluster, id, run)")
        self._count = self._unsaved_steps = 0
        self._unsaved: dict[int, Run] = {}
        # By cluster and id, the number of the last of the unsaved runs.
        self._numbers: dict[tuple[str, str], int] = {}
        self._horizon = time.time() + _MAX_SECONDS_AHEAD
        self.begin()

    def begin(self) -> Listing:
        """The next listing, which gets the runs that are appended from now on."""
        listing = self._listing = Listing()
        listing.jobs = self._jobs = Jobs(self, listing, self._count + 1, self._count)
        return listing

    def append(self, run: Run) -> None:
        self._count = self._jobs.last = self._count + 1
        self._unsaved_steps += len(run.steps)
        self._hold(self._count, run)
        job, listing = run.job, self._listing
        listing.clusters.add(run.cluster)
        # A run has lasted at least this long, so one that still runs dates its listing.
        ran_until = (job.started_at or job.submitted_at or 0) + int(job.wall_seconds or 0)
        for at in (job.submitted_at, job.started_at, job.ended_at or ran_until, run.resumed_at):
            # One damaged time must not become the time of every job.
            if at and (listing.time or 0) < at < self._horizon:
                listing.time = at

    def add_step(self, cluster: str, job_id: str, step: Step) -> bool:
        """To the last run with this id. Says whether there is one."""
        if run := self.last_with_id(cluster, job_id):
            run.steps.append(step)
            self._unsaved_steps += 1
        return run is not None

    def last_with_id(self, cluster: str, job_id: str) -> Run | None:
        """In this listing. A change to it is kept, if it is made before the next call to the spool."""
        if number := self._numbers.get((cluster, job_id)):
            return self._unsaved[number] if number >= self._jobs.first else None
        # Most listings never get here, and so never pay for the index.
        self._database.execute("CREATE INDEX IF NOT EXISTS by_id ON runs (id, cluster)")
        query = "SELECT number, run FROM runs WHERE id = ? AND cluster = ? AND number >= ? ORDER BY number DESC LIMIT 1"
        if found := self._database.execute(query, (job_id, cluster, self._jobs.first)).fetchone():
            self._hold(found[0], run := _unpacked(found[1], cluster))
            return run
        return None

    def finished(self, jobs: "Jobs") -> Iterator[SlurmJob]:
        self._save()
        query = "SELECT run FROM runs WHERE number BETWEEN :first AND :last"
        if jobs.cluster is not None:
            self._database.execute("CREATE INDEX IF NOT EXISTS by_cluster ON runs (cluster)")
            query += " AND cluster = :cluster"
        for (packed,) in self._database.execute(f"{query} ORDER BY number", vars(jobs)):
            run = _unpacked(packed)
            job = run.job
            if run.resumed_at:
                job.wall_seconds = (job.wall_seconds or 0.0) + max((jobs.listing.time or 0) - run.resumed_at, 0)
            add_usage(job, run.steps, may_lack_steps=self._may_lack_steps)
            if job.missing_columns:
                job.missing_columns = facts.still_missing(job, has_steps=bool(run.steps))
            yield job

    def _hold(self, number: int, run: Run) -> None:
        if len(self._unsaved) >= JOBS_IN_MEMORY or self._unsaved_steps >= STEPS_IN_MEMORY:
            self._save()
        self._unsaved[number], self._numbers[run.cluster, run.job.id] = run, number

    def _save(self) -> None:
        rows = ((number, run.cluster, run.job.id, _packed(run)) for number, run in self._unsaved.items())
        self._database.executemany("INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?)", rows)
        self._unsaved, self._numbers, self._unsaved_steps = {}, {}, 0


@dataclass
class Jobs:
    """A listing's jobs, or those of one of its clusters."""

    spool: Spool
    listing: Listing
    first: int
    last: int
    cluster: str | None = None

    def __iter__(self) -> Iterator[SlurmJob]:
        return self.spool.finished(self)


def _packed(run: Run) -> bytes:
    # Without the names of the fields, which would be two thirds of the file.
    return msgspec.msgpack.encode((structs.astuple(run.job), run.steps, run.resumed_at))


def _unpacked(packed: bytes, cluster: str = "") -> Run:
    values, steps, resumed_at = _DECODER.decode(packed)
    job = SlurmJob(**dict(zip(_FIELDS, values, strict=True)))
    job.missing_columns = tuple(job.missing_columns)
    return Run(job, cluster, steps, resumed_at)
