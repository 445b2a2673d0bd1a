"""Asks whichever of squeue, sinfo and sacct exist, once a minute."""

import json
import logging
import shutil
import time
from collections import defaultdict
from collections.abc import Generator, Iterator
from dataclasses import replace

from msgspec import structs

from batchscope.producers.slurm.jobs import commands, counts, listings
from batchscope.producers.slurm.jobs.facts import Listing, ListingType
from batchscope.runtime.settings import Settings
from batchscope.schemas.dead_letters import DeadLetter, refusal
from batchscope.schemas.errors import BadInput, Unavailable
from batchscope.schemas.slurm_jobs import UNFINISHED, SlurmJob, SlurmJobBatch
from batchscope.schemas.statistics import MINUTE
from batchscope.schemas.stream import Idle, Position, SavedPosition, Source

log = logging.getLogger(__name__)

DAY = 86400
# A run's end reaches the database a little later, so each poll reads this much again.
OVERLAP_SECONDS = 600
# Even a job that has not changed is sent this often, which restores a document that was deleted.
REFRESH_SECONDS = 3600
_NO_ACCOUNTING = "accounting storage is disabled"


def poll(settings: Settings, saved: SavedPosition, *, once: bool) -> Source:
    poller = _Poller(settings, saved)
    every = {"squeue": poller.queue, "sinfo": poller.nodes, "sacct": poller.accounting}
    askers = {name: ask for name, ask in every.items() if shutil.which(name)}
    if not askers:
        fix = "Add Slurm's commands to PATH, or give their saved output."
        yield refusal(BadInput("Slurm jobs", "none of squeue, sacct and sinfo is on PATH", fix))
    elif missing := every.keys() - askers.keys():
        log.info("Polling Slurm without %s: not on PATH.", " and ".join(sorted(missing)))
    failing: set[str] = set()
    while askers:
        began = time.time()
        for name, ask in list(askers.items()):
            try:
                yield from ask()
            except (Unavailable, BadInput) as error:
                if _NO_ACCOUNTING in error.cause:
                    log.info("Polling Slurm without sacct: the cluster keeps no accounting.")
                    del askers[name]
                elif name not in failing:
                    failing.add(name)
                    yield refusal(error)
            else:
                if name in failing:
                    failing.remove(name)
                    log.info("%s answers again.", name)
        if once:
            return
        # A second into the next minute, so that no timer's error puts two polls in one.
        yield Idle(max(0.0, (began // MINUTE + 1) * MINUTE + 1 - time.time()))


class _Sent:
    """A command's last listing, so that a long queue of waiting jobs is not stored again each minute."""

    def __init__(self) -> None:
        self._records: set[tuple[object, ...]] = set()
        self._unfinished: set[tuple[str, int | None]] = set()
        self._whole_at = 0

    def news(self, listing: Listing, now: int) -> Listing:
        records, self._records = self._records, set(map(structs.astuple, listing.jobs))
        # Only a whole queue tells the store that a run has left it before its end was seen.
        has_lost_one = listing.kind == "queue" and not self._unfinished <= set(map(_run, listing.jobs))
        self._unfinished = {_run(job) for job in listing.jobs if job.state in UNFINISHED}
        if has_lost_one or not 0 <= now - self._whole_at < REFRESH_SECONDS:
            self._whole_at = 0 if listing.faults else now
            return listing
        jobs = [job for job in listing.jobs if _is_using_time(job) or structs.astuple(job) not in records]
        return replace(listing, kind="some jobs", jobs=jobs)


def _run(job: SlurmJob) -> tuple[str, int | None]:
    return job.id, job.submitted_at


def _is_using_time(job: SlurmJob) -> bool:
    return job.started_at is not None and job.ended_at is None


class _Poller:
    def __init__(self, settings: Settings, saved: SavedPosition) -> None:
        self._settings = settings
        self._saved = saved
        # A position is saved some time after it is yielded.
        self._yielded: dict[str, str] = {}
        self._sent = defaultdict[str, _Sent](_Sent)

    def queue(self) -> Source:
        return self._snapshot(commands.SQUEUE, "queue")

    def nodes(self) -> Source:
        return self._snapshot(commands.SINFO, "nodes")

    def accounting(self) -> Source:
        """A day at a time, so that a long backlog neither times out nor starts again."""
        key, now = self._key("sacct"), int(time.time())
        reached = self._position(key)
        first = now - self._settings.slurm_jobs_backfill_days * DAY
        start = max(0, min(int(reached), now) - OVERLAP_SECONDS if reached else int(first))
        while start < now:
            end = min(start + DAY, now)
            listing = yield from self._ask(commands.sacct(start, end), "accounting")
            yield from self._records(listing, "sacct", now)
            yield self._advance(key, str(end))
            start = end

    def _snapshot(self, command: list[str], kind: ListingType) -> Source:
        key, now = self._key(command[0]), int(time.time())
        listing = yield from self._ask(command, kind)
        yield from self._records(listing, command[0], now)
        last = json.loads(self._position(key) or "{}")
        # After a restart within the minute, a job that has changed state would be counted in both.
        if last.get("minute") == now // MINUTE:
            return
        family, counted = counts.count(listing, map(tuple, last.get("series", [])))
        yield from counts.batches(family, counted, self._settings.cluster, now)
        present = [series for series, values in counted.items() if any(values.values())]
        yield self._advance(key, json.dumps({"minute": now // MINUTE, "series": present}))

    def _records(self, listing: Listing, command: str, now: int) -> Iterator[SlurmJobBatch | DeadLetter]:
        return listings.records(self._sent[command].news(listing, now), command, self._settings.cluster, now)

    def _ask(self, command: list[str], kind: ListingType) -> Generator[Idle, None, Listing]:
        output = yield from commands.run(command, self._settings.slurm_jobs_timeout_seconds)
        return listings.parse(output, command[0]) if output.strip() else Listing(kind)

    def _key(self, command: str) -> str:
        return f"slurm-jobs/{self._settings.cluster}/{command}"

    def _position(self, key: str) -> str | None:
        return self._yielded.get(key) or self._saved(key)

    def _advance(self, key: str, value: str) -> Position:
        self._yielded[key] = value
        return Position(key, value)
