"""Gathers the pieces of GPU workloads, analyses each workload once it is whole, and forgets removed ones."""

import logging
import sqlite3
import time
from collections.abc import Sequence

from msgspec import structs

from batchscope.runtime.settings import Settings
from batchscope.schemas import codec
from batchscope.schemas.dead_letters import refusal
from batchscope.schemas.errors import BadInput, BatchscopeError
from batchscope.schemas.stream import Folded, Record
from batchscope.schemas.workloads import WorkloadEvent, WorkloadResult

log = logging.getLogger(__name__)

TABLES = (
    # One content under one name. `chunks` comes with the manifest, and `version` once it is whole. `sent_us` is
    # that of its latest event.
    """CREATE TABLE IF NOT EXISTS gpu_imports (
        id INTEGER PRIMARY KEY, workload TEXT NOT NULL, content_hash TEXT NOT NULL,
        cluster TEXT NOT NULL, job TEXT NOT NULL, created REAL NOT NULL, sent_us INTEGER NOT NULL,
        chunks INTEGER, version INTEGER, UNIQUE (workload, content_hash))""",
    # Packed events, with the cluster and job that the import had then. `position` is a chunk's index, or MANIFEST.
    """CREATE TABLE IF NOT EXISTS gpu_pieces (
        import_id INTEGER NOT NULL, position INTEGER NOT NULL, event BLOB NOT NULL,
        PRIMARY KEY (import_id, position))""",
    # Each removal, and the time up to which it removed imports. That is later if an importer's clock was ahead.
    """CREATE TABLE IF NOT EXISTS gpu_removals (
        workload TEXT NOT NULL, sent_us INTEGER NOT NULL, until_us INTEGER NOT NULL,
        PRIMARY KEY (workload, sent_us))""",
)


class WorkloadFold:
    """Has no changelog: applying the input topic again gives the same state, version numbers included.

    The first copy of a piece counts, and a repeated manifest gives the first copies' results again. So importing a
    folder twice refills a store that was emptied, and counts nothing twice even under another job or clock.
    The first job that is given counts too, so a later import can add a link but never move one.
    """

    def __init__(self, database: sqlite3.Connection, settings: Settings) -> None:
        self._execute = database.execute
        for table in TABLES:
            database.execute(table)

    def apply(self, records: Sequence[WorkloadEvent]) -> Folded:
        results: list[Record] = []
        for event in records:
            try:
                codec.check(event, f"workload {event.key}")
                results += [self._remove(event)] if event.removal else self._gather(event)
            except BadInput as error:
                results.append(refusal(error))
        return Folded(results)

    def expire(self, before: float) -> None:
        """Forget the imports that never became whole. A whole workload never expires, nor does a removal."""
        self._forget("version IS NULL AND created < ?", before)

    def _forget(self, condition: str, *parameters: object) -> None:
        chosen = f"SELECT id FROM gpu_imports WHERE {condition}"
        self._execute(f"DELETE FROM gpu_pieces WHERE import_id IN ({chosen})", parameters)
        self._execute(f"DELETE FROM gpu_imports WHERE {condition}", parameters)

    def _remove(self, event: WorkloadEvent) -> WorkloadResult:
        # A repeat keeps its first reach, and so spares what was imported since.
        self._execute(
            """INSERT OR IGNORE INTO gpu_removals
            SELECT ?1, ?2, max(?2, coalesce(max(sent_us), 0)) FROM gpu_imports WHERE workload = ?1""",
            (event.key, event.sent_us),
        )
        until_us = self._removed_until(event.key)
        self._forget("workload = ? AND sent_us <= ?", event.key, until_us)
        return WorkloadResult(event.team, event.name, until_us, removal=True)

    def _removed_until(self, workload: str) -> int:
        query = "SELECT coalesce(max(until_us), 0) FROM gpu_removals WHERE workload = ?"
        return int(self._execute(query, (workload,)).fetchone()[0])

    def _gather(self, event: WorkloadEvent) -> list[Record]:
        # Every pipeline has this fold, and most never need pyarrow or the analysis.
        from batchscope.schemas.packed_events import pack

        if event.sent_us <= self._removed_until(event.key):
            if event.chunk:
                return []
            fix = "To have it back, import it again, from a machine whose clock is right."
            raise BadInput(f"workload {event.key}", "this import was sent before the workload was removed", fix)
        self._execute(
            """INSERT INTO gpu_imports (workload, content_hash, cluster, job, created, sent_us)
            VALUES (?, ?, ?, ?, ?, ?)
            ON CONFLICT (workload, content_hash) DO UPDATE SET sent_us = max(sent_us, excluded.sent_us)""",
            (event.key, event.content_hash, event.cluster, event.job, time.time(), event.sent_us),
        )
        if event.job:
            # The time must rise, so that the linked documents replace the stored ones whatever the importer's clock.
            self._execute(
                """UPDATE gpu_imports SET cluster = ?, job = ?, sent_us = sent_us + 1
                WHERE workload = ? AND content_hash = ? AND job = ''""",
                (event.cluster, event.job, event.key, event.content_hash),
            )
        import_id, cluster, job, chunks, version = self._execute(
            """SELECT id, cluster, job, chunks, version FROM gpu_imports
            WHERE workload = ? AND content_hash = ?""",
            (event.key, event.content_hash),
        ).fetchone()
        if event.manifest and event.job and (event.cluster, event.job) != (cluster, job):
            log.warning(
                "workload %s: it stays linked to job %s of %s. To link it to job %s of %s, remove it with"
                " `batchscope gpu remove` and import it again.",
                *(event.key, job, cluster, event.job, event.cluster),
            )
        if chunks is not None and event.position >= chunks:
            # Another release has cut the same content into more chunks.
            return []
        if version is None:
            packed = pack(structs.replace(event, cluster=cluster, job=job))
            self._execute("INSERT OR IGNORE INTO gpu_pieces VALUES (?, ?, ?)", (import_id, event.position, packed))
        if event.manifest and chunks is None:
            chunks = event.manifest.chunks
            self._execute("UPDATE gpu_imports SET chunks = ? WHERE id = ?", (chunks, import_id))
        # Of a repeated import, only the manifest has the workload analysed again.
        if chunks is None or (version is not None and event.chunk) or not self._has_all(import_id, chunks):
            return []
        return self._analyse(event.key, import_id, chunks, version)

    def _has_all(self, import_id: int, chunks: int) -> bool:
        query = "SELECT count(*) FROM gpu_pieces WHERE import_id = ? AND position >= 0 AND position < ?"
        return bool(self._execute(query, (import_id, chunks)).fetchone()[0] == chunks)

    def _analyse(self, workload: str, import_id: int, chunks: int, version: int | None) -> list[Record]:
        from batchscope.processors.gpu.results import results_of
        from batchscope.schemas.packed_events import unpack

        if version is None:
            query = "SELECT coalesce(max(version), 0) + 1 FROM gpu_imports WHERE workload = ?"
            (version,) = self._execute(query, (workload,)).fetchone()
        query = "SELECT event FROM gpu_pieces WHERE import_id = ? AND position < ? ORDER BY position"
        events = [unpack(packed) for (packed,) in self._execute(query, (import_id, chunks))]
        query = "SELECT sent_us, cluster, job FROM gpu_imports WHERE id = ?"
        sent_us, cluster, job = self._execute(query, (import_id,)).fetchone()
        try:
            results = results_of(events, version, sent_us, cluster, job)
        except BatchscopeError as error:
            self._forget("id = ? AND version IS NULL", import_id)
            raise BadInput(f"workload {workload}", error.cause, error.fix) from error
        self._execute("UPDATE gpu_imports SET version = ? WHERE id = ?", (version, import_id))
        return results
