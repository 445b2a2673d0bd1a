"""The ledger's tables, and the changes that rebuild them."""

import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Sequence

import msgspec
from msgspec import Struct, structs

from batchscope.processors.jobs.hours import Hour
from batchscope.processors.jobs.merging import Entry
from batchscope.schemas.job import HOUR, scheduler_of
from batchscope.schemas.job_facts import DeviceMinute, NodeMinute, QueueEnd
from batchscope.schemas.statistics import MINUTE

# How many earlier runs of an id are loaded with a run: enough to derive its neighbour anew, and one before that.
EARLIER_RUNS = 3

_TABLES = (
    """CREATE TABLE IF NOT EXISTS ledger_entries (
        cluster TEXT, job TEXT, at INTEGER, epoch INTEGER, scheduler TEXT, arrived_at REAL, due_at REAL,
        queued_at INTEGER, has_run INTEGER, entry BLOB, UNIQUE (cluster, job, at, epoch))""",
    "CREATE INDEX IF NOT EXISTS ledger_entries_due ON ledger_entries (due_at) WHERE due_at IS NOT NULL",
    """CREATE INDEX IF NOT EXISTS ledger_entries_queued ON ledger_entries (cluster, scheduler, queued_at, job, at)
        WHERE queued_at IS NOT NULL""",
    # `due_at` is set while the hour has minutes that its cuts lack.
    """CREATE TABLE IF NOT EXISTS ledger_hours (
        id INTEGER PRIMARY KEY, cluster TEXT, job TEXT, hour INTEGER, arrived_at REAL, due_at REAL, cuts BLOB,
        UNIQUE (cluster, job, hour))""",
    "CREATE INDEX IF NOT EXISTS ledger_hours_due ON ledger_hours (due_at) WHERE due_at IS NOT NULL",
    """CREATE TABLE IF NOT EXISTS ledger_minutes (
        hour_id INTEGER, minute INTEGER, instance TEXT, step TEXT, samples INTEGER,
        cpu_seconds REAL, cores REAL, memory_bytes REAL, gpu_percent REAL, device BLOB,
        PRIMARY KEY (hour_id, minute, instance, step)) WITHOUT ROWID""",
    # The last whole listing of each queue, and the unchanged jobs of the listings that have yet to end.
    "CREATE TABLE IF NOT EXISTS ledger_queues (cluster TEXT, scheduler TEXT, end BLOB, UNIQUE (cluster, scheduler))",
    """CREATE TABLE IF NOT EXISTS ledger_unchanged (
        cluster TEXT, seen_at INTEGER, digest INTEGER, arrived_at REAL, names BLOB,
        UNIQUE (cluster, seen_at, digest))""",
)
_OF_JOB = "cluster = ?1 AND job = ?2"

pack = msgspec.msgpack.Encoder().encode
_unpack_device = msgspec.msgpack.Decoder(DeviceMinute).decode
_unpack_entry = msgspec.msgpack.Decoder(Entry).decode
_unpack_hour = msgspec.msgpack.Decoder(Hour).decode


class Unchanged(Struct, array_like=True):
    """Jobs that a listing showed as they were. Logging their names costs far less than logging each entry."""

    seen_at: int
    names: bytes


class Change(Struct, omit_defaults=True):
    """A message of the changelog, in MessagePack. The topic's name carries the format's version."""

    cluster: str
    minutes: list[NodeMinute] = []
    # Packed, since the same bytes go into the tables.
    hours: list[bytes] = []
    entries: list[bytes] = []
    unchanged: Unchanged | None = None
    queue_end: QueueEnd | None = None


class State:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._execute, self._execute_many = database.execute, database.executemany
        for table in _TABLES:
            self._execute(table)

    def entries(self, cluster: str, job: str, since: int) -> list[Entry]:
        """Those from this time on, after up to EARLIER_RUNS before it. A job that Slurm repeats has thousands."""
        earlier = f"SELECT DISTINCT at FROM ledger_entries WHERE {_OF_JOB} AND at < ?3 AND has_run"
        first = f"{earlier} ORDER BY at DESC LIMIT 1 OFFSET ?4"
        query = f"SELECT entry FROM ledger_entries WHERE {_OF_JOB} AND at >= coalesce(({first}), -1) ORDER BY at, epoch"
        return [_unpack_entry(packed) for (packed,) in self._execute(query, (cluster, job, since, EARLIER_RUNS - 1))]

    def known(self, cluster: str, jobs: Iterable[str]) -> set[str]:
        """Those of the ids that have an entry or an hour. Most of an import's have neither, and need no more asking."""
        query = """SELECT value FROM json_each(?2)
            WHERE EXISTS (SELECT 1 FROM ledger_entries WHERE cluster = ?1 AND job = value)
            OR EXISTS (SELECT 1 FROM ledger_hours WHERE cluster = ?1 AND job = value)"""
        return {job for (job,) in self._execute(query, (cluster, msgspec.json.encode(list(jobs)).decode()))}

    def entry(self, cluster: str, job: str, at: int, epoch: int) -> Entry | None:
        query = f"SELECT entry FROM ledger_entries WHERE {_OF_JOB} AND at = ?3 AND epoch = ?4"
        found = self._execute(query, (cluster, job, at, epoch)).fetchone()
        return _unpack_entry(found[0]) if found else None

    def save_entries(self, entries: Sequence[Entry], now: float) -> list[bytes]:
        packed = [pack(entry) for entry in entries]
        self._execute_many(
            """INSERT INTO ledger_entries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
            arrived_at = excluded.arrived_at, due_at = excluded.due_at, queued_at = excluded.queued_at,
            has_run = excluded.has_run, entry = excluded.entry""",
            [
                (e.cluster, e.job, e.at, e.epoch, scheduler_of(e.job), now, e.due_at, e.queued_at, e.has_run, blob)
                for e, blob in zip(entries, packed, strict=True)
            ],
        )
        return packed

    def due(self, until: float, most: int) -> list[tuple[str, str, int]]:
        """The cluster, the job and the time of entries and hours that are due by then."""
        found = []
        for table, time in (("ledger_entries", "at"), ("ledger_hours", "hour")):
            query = f"SELECT cluster, job, {time} FROM {table} WHERE due_at <= ? ORDER BY due_at LIMIT ?"
            found += self._execute(query, (until, most)).fetchall()
        return found

    def add_minutes(self, cluster: str, minutes: Sequence[NodeMinute], now: float, due_at: float) -> None:
        places = {(each.job, each.minute // HOUR * HOUR) for each in minutes}
        upsert = """INSERT INTO ledger_hours VALUES (NULL, ?, ?, ?, ?, ?, NULL) ON CONFLICT DO UPDATE SET
            arrived_at = excluded.arrived_at, due_at = coalesce(due_at, excluded.due_at)"""
        self._execute_many(upsert, [(cluster, *place, now, due_at) for place in places])
        find = f"SELECT id FROM ledger_hours WHERE {_OF_JOB} AND hour = ?3"
        ids = {place: self._execute(find, (cluster, *place)).fetchone()[0] for place in places}
        self._execute_many(
            """INSERT INTO ledger_minutes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
            samples = excluded.samples, cpu_seconds = excluded.cpu_seconds, cores = excluded.cores,
            memory_bytes = excluded.memory_bytes, gpu_percent = excluded.gpu_percent, device = excluded.device
            WHERE excluded.samples > samples""",
            [
                (ids[m.job, m.minute // HOUR * HOUR], *structs.astuple(m)[1:-1], m.device and pack(m.device))
                for m in minutes
            ],
        )
        # The minute beside an hour tells which of its steps ran together.
        beside = {(m.job, (m.minute + step) // HOUR * HOUR) for m in minutes for step in (-MINUTE, MINUTE)} - places
        mark = f"UPDATE ledger_hours SET due_at = coalesce(due_at, ?4) WHERE {_OF_JOB} AND hour = ?3"
        self._execute_many(mark, [(cluster, *place, due_at) for place in beside])

    def minutes(self, hour: Hour) -> list[NodeMinute]:
        """Those of the hour, and of the minute on each side."""
        found = self._execute(
            f"""SELECT job, minute, instance, step, samples, cpu_seconds, cores, memory_bytes, gpu_percent, device
            FROM ledger_hours CROSS JOIN ledger_minutes ON hour_id = id
            WHERE {_OF_JOB} AND hour BETWEEN ?3 - {HOUR} AND ?3 + {HOUR}
            AND minute BETWEEN ?3 - {MINUTE} AND ?3 + {HOUR}""",
            (hour.cluster, hour.job, hour.hour),
        )
        return [NodeMinute(*row[:-1], device=row[-1] and _unpack_device(row[-1])) for row in found]  # type: ignore[misc]

    def hours(self, cluster: str, job: str, since: int) -> list[tuple[Hour, bool]]:
        """From the hour that has this time on, each with whether it has minutes that its cuts lack."""
        query = f"SELECT hour, due_at, cuts FROM ledger_hours WHERE {_OF_JOB} AND hour > ?3 ORDER BY hour"
        return [
            (_unpack_hour(packed) if packed else Hour(cluster, job, hour), due_at is not None)
            for hour, due_at, packed in self._execute(query, (cluster, job, since - HOUR))
        ]

    def postpone_hours(self, cluster: str, job: str, due_at: float) -> None:
        query = f"UPDATE ledger_hours SET due_at = ?3 WHERE {_OF_JOB} AND due_at IS NOT NULL"
        self._execute(query, (cluster, job, due_at))

    def save_hours(self, hours: Sequence[Hour], now: float) -> list[bytes]:
        packed = [pack(hour) for hour in hours]
        self._execute_many(
            """INSERT INTO ledger_hours VALUES (NULL, ?, ?, ?, ?, NULL, ?)
            ON CONFLICT DO UPDATE SET due_at = NULL, cuts = excluded.cuts""",
            [(hour.cluster, hour.job, hour.hour, now, blob) for hour, blob in zip(hours, packed, strict=True)],
        )
        return packed

    def restore_hours(self, logged: Iterable[bytes], logged_at: float) -> None:
        for hour in map(_unpack_hour, logged):
            query = f"SELECT cuts FROM ledger_hours WHERE {_OF_JOB} AND hour = ?3 AND cuts IS NOT NULL"
            found = self._execute(query, (hour.cluster, hour.job, hour.hour)).fetchone()
            known = _unpack_hour(found[0]) if found else hour
            if (hour.samples, hour.revision) >= (known.samples, known.revision):
                self.save_hours([hour], logged_at)

    def queue_end(self, cluster: str, scheduler: str) -> QueueEnd | None:
        query = "SELECT end FROM ledger_queues WHERE cluster = ? AND scheduler = ?"
        found = self._execute(query, (cluster, scheduler)).fetchone()
        return msgspec.msgpack.decode(found[0], type=QueueEnd) if found else None

    def is_news(self, cluster: str, end: QueueEnd) -> bool:
        """A poll can end several times, as its slow schedds answer."""
        last = self.queue_end(cluster, end.scheduler)
        return last is None or (end.seen_at, -len(end.silent)) > (last.seen_at, -len(last.silent))

    def save_queue_end(self, cluster: str, end: QueueEnd) -> None:
        self._execute("INSERT OR REPLACE INTO ledger_queues VALUES (?, ?, ?)", (cluster, end.scheduler, pack(end)))
        if end.scheduler == "htcondor":
            self._execute("DELETE FROM ledger_unchanged WHERE cluster = ? AND seen_at < ?", (cluster, end.seen_at))

    def save_unchanged(self, cluster: str, unchanged: Unchanged, now: float) -> None:
        row = (cluster, unchanged.seen_at, zlib.crc32(unchanged.names), now, unchanged.names)
        self._execute("INSERT OR IGNORE INTO ledger_unchanged VALUES (?, ?, ?, ?, ?)", row)

    def unchanged_since(self, cluster: str, since: int) -> dict[int, int]:
        """When each run was last listed as unchanged, by the hash of its job and `at`. A queue can have a million."""
        listed: dict[int, int] = {}
        query = "SELECT seen_at, names FROM ledger_unchanged WHERE cluster = ? AND seen_at >= ? ORDER BY seen_at"
        for seen_at, names in self._execute(query, (cluster, since)):
            runs = msgspec.msgpack.decode(zlib.decompress(names), type=list[tuple[str, int]])
            listed |= dict.fromkeys(map(hash, runs), seen_at)
        return listed

    def missing(self, cluster: str, end: QueueEnd) -> list[tuple[str, int]]:
        """The job and the `at` of the runs that were queued before this listing, and are not in it."""
        listed = self.unchanged_since(cluster, end.seen_at) if end.scheduler == "htcondor" else {}
        query = "SELECT job, at FROM ledger_entries WHERE cluster = ? AND scheduler = ? AND queued_at < ?"
        queued = self._execute(query, (cluster, end.scheduler, end.seen_at))
        return [run for run in queued if hash(run) not in listed and not end.is_silent_on(run[0])]

    def expire(self, before: float | None, minutes_before: float | None = None) -> None:
        """An unfinished run stays, with its epochs and its hours. Only the minutes behind old hours go."""
        before = before or 0
        self._execute(
            """DELETE FROM ledger_entries AS old WHERE arrived_at < ? AND due_at IS NULL AND NOT EXISTS (
                SELECT 1 FROM ledger_entries WHERE cluster = old.cluster AND job = old.job AND at = old.at
                AND epoch = -1 AND due_at IS NOT NULL)""",
            (before,),
        )
        old = "FROM ledger_hours AS old WHERE arrived_at < ? AND due_at IS NULL"
        self._execute(
            f"DELETE FROM ledger_minutes WHERE hour_id IN (SELECT id {old})", (max(before, minutes_before or 0),)
        )
        self._execute(
            f"""DELETE {old} AND NOT EXISTS (SELECT 1 FROM ledger_entries
                WHERE cluster = old.cluster AND job = old.job AND at < old.hour + {HOUR})""",
            (before,),
        )
        self._execute("DELETE FROM ledger_unchanged WHERE arrived_at < ?", (before,))


def unchanged(seen_at: int, runs: list[tuple[str, int]]) -> Unchanged:
    return Unchanged(seen_at, zlib.compress(pack(runs), 1))


def unpack_entries(logged: Iterable[bytes]) -> Iterator[Entry]:
    return map(_unpack_entry, logged)
