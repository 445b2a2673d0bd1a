"""Reads each ended run from sacct once: the latest, those that arrived late, and the backfill.

sacct selects runs by when they ended, and not by when their records arrived. The controller sends records in order, and
keeps them while slurmdbd is down. So the position follows the latest end that was read, and never the clock: whatever
is still on its way ended after that.
"""

import logging
import time
from collections import defaultdict
from collections.abc import Generator
from dataclasses import replace

import msgspec
from msgspec import Struct

from batchscope.producers.slurm.jobs import listings
from batchscope.producers.slurm.jobs.facts import Listing
from batchscope.producers.slurm.jobs.questions import Slurm, fingerprint
from batchscope.runtime.settings import Settings
from batchscope.schemas.slurm_jobs import SlurmJob
from batchscope.schemas.stream import Item, Position, SavedPosition, Source

log = logging.getLogger(__name__)

HOUR = 3600
DAY = 86400
# The order of arrival is not exact, so each poll lists this much again.
OVERLAP_SECONDS = 600
# While no run ends, the position falls behind the clock by at most this much.
QUIET_SECONDS = 7 * DAY
RUNS_PER_CALL = 250
PROGRESS_SECONDS = 30


class _Span(Struct):
    """The runs that ended from `oldest` to `newest` have been read."""

    oldest: int
    newest: int
    # When the last day was last listed again.
    swept_at: int


class Accounting:
    """`latest` and `earlier` may take turns. Each changes the position only after it has yielded the records."""

    def __init__(self, slurm: Slurm, settings: Settings, saved: SavedPosition) -> None:
        self._slurm, self._settings = slurm, settings
        released_key = f"slurm-jobs/{settings.cluster}/sacct"
        self._key = f"{released_key}-span"
        if position := saved(self._key):
            self._span = msgspec.json.decode(position, type=_Span)
        else:
            # Release 0.1.0 left out steps, so what it has read counts as unread. It says only where to go on.
            now = _last_second()
            reached = min(int(saved(released_key) or now), now)
            self._span = _Span(oldest=reached, newest=reached, swept_at=now)
        # By the hour of their end, the fingerprints of the runs that need not be asked for again.
        self._read = defaultdict[int, set[int]](set)
        self._reported_faults: set[str] = set()
        self._logged_at = time.monotonic()

    def latest(self) -> Source:
        """A day at a time, so that a long backlog neither times out nor starts again."""
        span, now = self._span, _last_second()
        span.newest = min(span.newest, now)
        start = max(1, span.newest - OVERLAP_SECONDS)
        while start < now:
            end = min(start + DAY, now)
            last_end = yield from self._read_between(start, end)
            span.newest = max(span.newest, last_end, min(end, now - QUIET_SECONDS))
            yield self._position()
            start = end

    def earlier(self) -> Source:
        yield from self._backfill()
        yield from self._sweep()

    def _backfill(self) -> Source:
        """From the newest day to the oldest, so that raising the setting only adds days."""
        span, now = self._span, _last_second()
        first = max(1, int(now - self._settings.slurm_jobs_backfill_days * DAY))
        while span.oldest > first:
            start = max(span.oldest - DAY, first)
            yield from self._read_between(start, span.oldest)
            span.oldest = start
            yield self._position()
            days = (now - start) / DAY, (now - first) / DAY
            log.info("Backfill from sacct: %.4g of %.4g days read, back to %s.", *days, _shown(start))

    def _sweep(self) -> Source:
        """Finds the records that arrived out of order, or were changed, as when a runaway job is mended."""
        span, now = self._span, _last_second()
        if not 0 <= now - span.swept_at < HOUR:
            if (start := max(span.oldest, now - DAY)) < (end := min(span.newest, now)):
                yield from self._read_between(start, end)
            span.swept_at = now
            yield self._position()

    def _read_between(self, start: int, end: int) -> Generator[Item, None, int]:
        """Returns the latest end of a run in the span, or 0."""
        ended = yield from self._slurm.ended(start, end)
        if ended.faults and ended.first_fault not in self._reported_faults:
            self._reported_faults.add(ended.first_fault)
            yield from listings.left_out(ended, "sacct")
        unread = [run for run in ended.jobs if fingerprint(run) not in self._read.get(_hour(run), ())]
        for done in range(0, len(unread), RUNS_PER_CALL):
            if done and time.monotonic() - self._logged_at >= PROGRESS_SECONDS:
                self._logged_at = time.monotonic()
                log.info(
                    "Read %d of the %d runs that ended from %s to %s.", done, len(unread), *map(_shown, (start, end))
                )
            yield from self._read_whole(unread[done : done + RUNS_PER_CALL])
        listed_again_from = min(self._span.newest, _last_second() - DAY) - OVERLAP_SECONDS
        for hour in [hour for hour in self._read if hour < listed_again_from // HOUR]:
            del self._read[hour]
        return min(max((run.ended_at or 0 for run in ended.jobs), default=0), end)

    def _read_whole(self, runs: list[SlurmJob]) -> Source:
        # A run that never started has no steps.
        yield from self._records(Listing("accounting", [run for run in runs if run.started_at is None]))
        awaiting_steps: set[str] = set()
        if started := [run for run in runs if run.started_at is not None]:
            whole, awaiting_steps = yield from self._slurm.whole(started, _last_second())
            wanted = {(run.id, run.submitted_at) for run in started}
            found = [run for run in whole.jobs if (run.id, run.submitted_at) in wanted]
            yield from self._records(replace(whole, jobs=found))
        for run in runs:
            if run.id not in awaiting_steps:
                self._read[_hour(run)].add(fingerprint(run))

    def _records(self, listing: Listing) -> Source:
        return listings.records(listing, "sacct", self._settings.cluster, int(time.time()))

    def _position(self) -> Position:
        return Position(self._key, msgspec.json.encode(self._span).decode())


def _last_second() -> int:
    """The last one that is over."""
    return int(time.time()) - 1


def _hour(run: SlurmJob) -> int:
    return (run.ended_at or 0) // HOUR


def _shown(at: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(at))
