"""Gathers the pieces of GPU workloads, and analyses each workload once it is whole."""

import math
import sqlite3
import time
from collections.abc import Iterator, Sequence

from msgspec import structs

from batchscope.processors.gpu.kernels import kernel_minutes, top_kernels
from batchscope.runtime.settings import Settings
from batchscope.schemas import codec, statistics, topics, workloads
from batchscope.schemas.dead_letters import refusal
from batchscope.schemas.errors import BadInput
from batchscope.schemas.stream import Folded, Record
from batchscope.schemas.workloads import NANOSECONDS, Chunk, Kernel, Manifest, Summary, WorkloadEvent, WorkloadResult

TABLES = (
    # One content under one name. `chunks` comes with the manifest, and `version` once it is whole.
    """CREATE TABLE IF NOT EXISTS gpu_imports (
        id INTEGER PRIMARY KEY, workload TEXT NOT NULL, content_hash TEXT NOT NULL,
        cluster TEXT NOT NULL, job TEXT NOT NULL, created REAL NOT NULL,
        chunks INTEGER, version INTEGER, UNIQUE (workload, content_hash))""",
    # Encoded events without their counters. `position` is a chunk's index, or MANIFEST.
    """CREATE TABLE IF NOT EXISTS gpu_pieces (
        import_id INTEGER NOT NULL, position INTEGER NOT NULL, event BLOB NOT NULL,
        PRIMARY KEY (import_id, position))""",
)
MANIFEST = -1
# The most that Avro needs for a kernel, apart from its name.
KERNEL_BYTES = 60


class WorkloadFold:
    """Has no changelog: applying the input topic again gives the same state, version numbers included.

    The first copy of a piece counts, and a repeat gives that copy's results again. So importing a folder twice
    refills a store that was emptied, and counts nothing twice even under another job or clock.
    """

    def __init__(self, database: sqlite3.Connection, settings: Settings) -> None:
        self._database = database
        for table in TABLES:
            database.execute(table)

    def apply(self, records: Sequence[WorkloadEvent]) -> Folded:
        results: list[Record] = []
        for event in records:
            try:
                results += self._fold(event)
            except BadInput as error:
                results.append(refusal(error))
        return Folded(results)

    def expire(self, before: float) -> None:
        """Forget the imports that never became whole. A whole workload never expires."""
        abandoned = "SELECT id FROM gpu_imports WHERE version IS NULL AND created < ?"
        self._database.execute(f"DELETE FROM gpu_pieces WHERE import_id IN ({abandoned})", (before,))
        self._database.execute(f"DELETE FROM gpu_imports WHERE id IN ({abandoned})", (before,))

    def _fold(self, event: WorkloadEvent) -> list[Record]:
        codec.check(event, f"workload {event.key}")
        execute = self._database.execute
        execute(
            "INSERT OR IGNORE INTO gpu_imports (workload, content_hash, cluster, job, created) VALUES (?, ?, ?, ?, ?)",
            (event.key, event.content_hash, event.cluster, event.job, time.time()),
        )
        import_id, cluster, job, chunks, version = execute(
            "SELECT id, cluster, job, chunks, version FROM gpu_imports WHERE workload = ? AND content_hash = ?",
            (event.key, event.content_hash),
        ).fetchone()
        position = event.chunk.index if event.chunk else MANIFEST
        if chunks is not None and position >= chunks:
            # Another release has cut the same content into more chunks.
            return []

        event = structs.replace(event, cluster=cluster, job=job, counters={}, fractional_counters={})
        execute("INSERT OR IGNORE INTO gpu_pieces VALUES (?, ?, ?)", (import_id, position, codec.encode(event)))
        (first,) = self._pieces(import_id, position, position + 1)
        results: list[Record] = []
        if first.chunk:
            results += statistics.split(kernel_minutes(first, first.chunk))
        if first.manifest:
            chunks = first.manifest.chunks
            execute("UPDATE gpu_imports SET chunks = ? WHERE id = ?", (chunks, import_id))
        # Of a repeated import, only the manifest has the workload analysed again.
        if chunks is not None and (version is None or first.manifest) and self._has_all(import_id, chunks):
            results += self._analyse(import_id, chunks, version)
        return results

    def _has_all(self, import_id: int, chunks: int) -> bool:
        query = "SELECT count(*) FROM gpu_pieces WHERE import_id = ? AND position >= 0 AND position < ?"
        return bool(self._database.execute(query, (import_id, chunks)).fetchone()[0] == chunks)

    def _pieces(self, import_id: int, start: int, end: int) -> Iterator[WorkloadEvent]:
        query = "SELECT event FROM gpu_pieces WHERE import_id = ? AND position >= ? AND position < ? ORDER BY position"
        for (encoded,) in self._database.execute(query, (import_id, start, end)).fetchall():
            event = codec.decode(topics.WORKLOADS, encoded, "the state of GPU workloads")
            assert isinstance(event, WorkloadEvent)
            yield event

    def _analyse(self, import_id: int, chunk_count: int, version: int | None) -> list[WorkloadResult]:
        head, *rest = self._pieces(import_id, MANIFEST, chunk_count)
        assert head.manifest is not None
        chunks = [event.chunk for event in rest if event.chunk]
        if (found := sum(len(chunk.kernel) for chunk in chunks)) != head.manifest.dispatches:
            self._database.execute("DELETE FROM gpu_pieces WHERE import_id = ?", (import_id,))
            self._database.execute("DELETE FROM gpu_imports WHERE id = ?", (import_id,))
            cause = f"its chunks have {found} dispatches, and its manifest says {head.manifest.dispatches}"
            raise BadInput(f"workload {head.key}", cause, "Import it again.")
        if version is None:
            query = "SELECT coalesce(max(version), 0) + 1 FROM gpu_imports WHERE workload = ?"
            (version,) = self._database.execute(query, (head.key,)).fetchone()
            self._database.execute("UPDATE gpu_imports SET version = ? WHERE id = ?", (version, import_id))

        kernels = top_kernels(chunks)
        identity = (head.team, head.name, version, head.content_hash, head.cluster, head.job)
        # The summary is what lists a workload, so it goes last.
        return [
            *(WorkloadResult(*identity, kernels=page) for page in _pages(kernels)),
            WorkloadResult(*identity, summary=_summary(head.manifest, chunks, kernels)),
        ]


def _summary(manifest: Manifest, chunks: Sequence[Chunk], kernels: Sequence[Kernel]) -> Summary:
    return Summary(
        started_at=min(int(chunk.start_ns.min()) + chunk.wall_offset_ns for chunk in chunks) // NANOSECONDS,
        clock=manifest.clock,
        dispatches=manifest.dispatches,
        kernel_count=len(kernels),
        total_ns=math.fsum(kernel.total_ns for kernel in kernels),
        system=manifest.system,
    )


def _pages(kernels: Sequence[Kernel]) -> Iterator[list[Kernel]]:
    """Runs of kernels that each fit a message."""
    page: list[Kernel] = []
    size = 0
    for kernel in kernels:
        weight = len(kernel.name.encode()) + KERNEL_BYTES
        if size + weight > workloads.MAX_BYTES:
            yield page
            page, size = [], 0
        page.append(kernel)
        size += weight
    yield page
