"""Asks whichever of squeue, sinfo and sacct exist, once a minute."""

import json
import logging
import shutil
import time
from collections.abc import Generator

from batchscope.producers.slurm.jobs import commands, counts, listings
from batchscope.producers.slurm.jobs.facts import Kind, Listing
from batchscope.runtime.settings import Settings
from batchscope.schemas.dead_letters import refusal
from batchscope.schemas.errors import BadInput, Unavailable
from batchscope.schemas.statistics import MINUTE
from batchscope.schemas.stream import Idle, Position, SavedPosition, Source

log = logging.getLogger(__name__)

DAY = 86400
# A run's end reaches the database a little later, so each poll reads this much again.
OVERLAP_SECONDS = 600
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


class _Poller:
    def __init__(self, settings: Settings, saved: SavedPosition) -> None:
        self._settings = settings
        self._saved = saved
        # A position is saved some time after it is yielded.
        self._yielded: dict[str, str] = {}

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
            yield from listings.records(listing, "sacct", self._settings.cluster, now)
            yield self._advance(key, str(end))
            start = end

    def _snapshot(self, command: list[str], kind: Kind) -> Source:
        key, now = self._key(command[0]), int(time.time())
        listing = yield from self._ask(command, kind)
        yield from listings.records(listing, command[0], self._settings.cluster, now)
        last = json.loads(self._position(key) or "{}")
        # After a restart within the minute, a job that has changed state would be counted in both.
        if last.get("minute") == now // MINUTE:
            return
        family, counted = counts.count(listing, map(tuple, last.get("series", [])))
        yield from counts.batches(family, counted, self._settings.cluster, now)
        present = [series for series, values in counted.items() if any(values.values())]
        yield self._advance(key, json.dumps({"minute": now // MINUTE, "series": present}))

    def _ask(self, command: list[str], kind: Kind) -> Generator[Idle, None, Listing]:
        output = yield from commands.run(command, self._settings.slurm_jobs_timeout_seconds)
        return listings.parse(output, command[0]) if output.strip() else Listing(kind)

    def _key(self, command: str) -> str:
        return f"slurm-jobs/{self._settings.cluster}/{command}"

    def _position(self, key: str) -> str | None:
        return self._yielded.get(key) or self._saved(key)

    def _advance(self, key: str, value: str) -> Position:
        self._yielded[key] = value
        return Position(key, value)
