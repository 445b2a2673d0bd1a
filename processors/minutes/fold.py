"""The two folds behind sampled metrics.

`MinuteFold` makes each entity's minutes, and the roll-ups of all the entities that it has seen. In one process those
are final. With Kafka each partition has a fold of its own, so they are partial, and `RollupFold` merges them.
"""

import sqlite3
import time
import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np

from batchscope.processors.minutes import cells as arithmetic
from batchscope.processors.minutes import frame as frames
from batchscope.processors.minutes import job_minutes, packing
from batchscope.processors.minutes.frame import CELL_PLANES, ROW_PLANES, Entities, Frame
from batchscope.processors.minutes.state import MinuteState
from batchscope.runtime import telemetry
from batchscope.runtime.settings import Settings
from batchscope.schemas import catalogue
from batchscope.schemas.catalogue.slurm import TASK
from batchscope.schemas.documents import Expiry
from batchscope.schemas.errors import UnknownFormat
from batchscope.schemas.job_facts import DEVICE_MEASURED
from batchscope.schemas.samples import SampleBatch, Series
from batchscope.schemas.statistics import StatBatch, take
from batchscope.schemas.stream import Folded, Record
from batchscope.stores.sqlite.store import SqliteStore


class MinuteFold:
    def __init__(self, database: sqlite3.Connection, settings: Settings, *, logged: bool = True) -> None:
        self._state = MinuteState(database)
        self._horizon = settings.horizon_seconds
        self._logged = logged

    def apply(self, records: Sequence[SampleBatch]) -> Folded:
        by_family: dict[str, list[Series]] = defaultdict(list)
        for batch in records:
            by_family[batch.family] += batch.series
        folded = Folded()
        now = time.time()
        self._state.compress(now)
        for family, all_series in by_family.items():
            entities = Entities(family, catalogue.FAMILIES[family].dimensions)
            samples = arithmetic.gather(all_series, entities)
            old = samples.minute < now - self._horizon
            telemetry.count("old_samples", int(np.count_nonzero(np.isfinite(samples.values) & old)) if old.any() else 0)
            stored = self._state.load(entities, CELL_PLANES, samples.entity, samples.minute)
            # A cell that only repeats touched goes out too: the output of its first time may have been lost.
            cells = arithmetic.with_samples(stored, samples)
            touched = self._replace(entities, stored, cells, now)
            for level, rows in touched:
                folded.results += packing.to_batches(rows, level)
            if family == TASK.name:
                folded.results += job_minutes.facts(self._state, *touched[0])
            elif family in DEVICE_MEASURED:
                folded.results += job_minutes.device_facts(*touched[0])
            if self._logged:
                folded.changes += packing.to_changes(cells, entities)
        return folded

    def restore(self, changes: Sequence[bytes], logged_at: float) -> None:
        by_family: dict[str, list[packing.Change]] = defaultdict(list)
        for packed in changes:
            change = msgspec.msgpack.decode(packed, type=packing.Change)
            if change.family not in catalogue.FAMILIES:
                raise UnknownFormat("the cells", f"{change.family!r} is not a family of metrics", "Upgrade batchscope.")
            by_family[change.family].append(change)
        for family, family_changes in by_family.items():
            entities = Entities(family, catalogue.FAMILIES[family].dimensions)
            cells = frames.concat([packing.from_change(change, entities) for change in family_changes])
            stored = self._state.load(entities, CELL_PLANES, cells.entity, cells.minute)
            self._replace(entities, stored, cells, logged_at)
        self._state.compress(time.time())

    def expire(self, before: float) -> None:
        self._state.expire(before)

    def _replace(self, entities: Entities, stored: Frame, cells: Frame, now: float) -> list[tuple[Entities, Frame]]:
        """Keep the fuller of each cell, and move the roll-ups by the difference. Gives the touched rows, by level.

        Roll-ups are never logged. They follow the cells here, so they agree with them however those were restored.
        """
        kept = frames.fullest(frames.concat([cells, stored]))
        self._state.save(entities, CELL_PLANES, kept, now)
        after = arithmetic.rows_of(frames.in_minutes_of(kept, cells))
        before = arithmetic.rows_of(frames.in_minutes_of(stored, cells))
        difference = frames.concat([after, arithmetic.withdrawn(before)])
        touched = [(entities, after)]
        for dimensions in catalogue.FAMILIES[entities.family].rollups:
            level = Entities(entities.family, dimensions)
            columns = [entities.dimensions.index(name) for name in dimensions]
            parent = level.numbers([[values[column] for column in columns] for values in entities.values])
            moved = frames.merged(replace(difference, entity=parent[difference.entity]))
            earlier = self._state.load(level, ROW_PLANES, moved.entity, moved.minute)
            rollups = frames.merged(frames.concat([earlier, moved]))
            self._state.save(level, ROW_PLANES, rollups, now)
            touched.append((level, frames.in_minutes_of(rollups, moved)))
        return touched


def partials(result: Record, partition: int, partitions: int) -> list[tuple[Record, int]] | None:
    """A roll-up as this partition's share, in pieces for the partitions where all the shares of an entity meet."""
    if not (isinstance(result, StatBatch) and result.is_rollup):
        return None
    batch = msgspec.structs.replace(result, part=str(partition))
    # CRC-32, as for a message's key. State lives with its partition, so this must never change.
    homes = np.array([zlib.crc32("/".join(values).encode()) % partitions for values in batch.entities])
    return [(take(batch, np.flatnonzero(homes[batch.entity] == home)), home) for home in np.unique(homes).tolist()]


def expire_unused(database: sqlite3.Connection, expiry: Expiry) -> None:
    """In `run`, the state of an hour goes only once the store has dropped all its minutes."""
    if expiry.minutes_before is not None:
        sampled = [family.name for family in catalogue.FAMILIES.values() if family.sampled]
        MinuteState(database).expire(expiry.minutes_before, set(SqliteStore(database).hours_in_use(sampled)))


class RollupFold:
    """Takes partial roll-ups whose `part` is their partition's number, and keeps the fullest from each."""

    def __init__(self, database: sqlite3.Connection, settings: Settings) -> None:
        self._state = MinuteState(database)

    def apply(self, records: Sequence[StatBatch]) -> Folded:
        by_level: dict[tuple[str, tuple[str, ...]], list[StatBatch]] = defaultdict(list)
        for batch in records:
            by_level[batch.family, tuple(batch.dimensions)].append(batch)
        folded = Folded()
        self._state.compress(time.time())
        for (family, dimensions), batches in by_level.items():
            level = Entities(family, dimensions)
            partials = frames.concat([packing.from_batch(batch, level, int(batch.part)) for batch in batches])
            stored = self._state.load(level, ROW_PLANES, partials.entity, partials.minute)
            kept = frames.fullest(frames.concat([partials, stored]))
            self._state.save(level, ROW_PLANES, kept, time.time())
            rollups = frames.merged(frames.in_minutes_of(kept, partials).without_origin())
            folded.results += packing.to_batches(rollups, level)
        return folded

    def expire(self, before: float) -> None:
        self._state.expire(before)
