"""The queue and the nodes as they are now: the jobs that have changed, and the counts."""

import json
import logging
import time
from collections.abc import Callable, Generator
from dataclasses import replace

from batchscope.producers.slurm.jobs import counts, listings
from batchscope.producers.slurm.jobs.facts import Listing
from batchscope.producers.slurm.jobs.questions import fingerprint
from batchscope.runtime.settings import Settings
from batchscope.schemas.slurm_jobs import UNFINISHED, SlurmJob, SlurmNode
from batchscope.schemas.statistics import MINUTE
from batchscope.schemas.stream import Idle, Position, SavedPosition, Source

log = logging.getLogger(__name__)

# Even a job that has not changed is sent this often, which restores a document that was deleted.
REFRESH_SECONDS = 3600


class Snapshots:
    """Of one command."""

    def __init__(
        self, command: str, ask: Callable[[], Generator[Idle, None, Listing]], settings: Settings, saved: SavedPosition
    ) -> None:
        self._command, self._ask, self._cluster = command, ask, settings.cluster
        self._key = f"slurm-jobs/{settings.cluster}/{command}"
        self._last = json.loads(saved(self._key) or "{}")
        self._sent = _Sent()
        self._has_warned = False

    def take(self) -> Source:
        now = int(time.time())
        listing = yield from self._ask()
        self._check_names(listing)
        yield from listings.records(self._sent.news(listing, now), self._command, self._cluster, now)
        # After a restart within the minute, a job that has changed state would be counted in both.
        if self._last.get("minute") == now // MINUTE:
            return
        family, counted = counts.count(listing, map(tuple, self._last.get("series", [])))
        yield from counts.batches(family, counted, self._cluster, now)
        present = [series for series, values in counted.items() if any(values.values())]
        self._last = {"minute": now // MINUTE, "series": present}
        yield Position(self._key, json.dumps(self._last))

    def _check_names(self, listing: Listing) -> None:
        """squeue looks names up where it runs. For a user that it cannot find, it prints the number or nobody."""
        unnamed = (job for job in listing.jobs if job.user and (job.user.isdecimal() or job.user == "nobody"))
        if not self._has_warned and (job := next(unnamed, None)):
            self._has_warned = True
            log.warning(
                "squeue gives the owner of job %s as %s, so this machine or pod may not know the site's users. Their "
                "queued jobs are then missing from their own lists. Give it the site's passwd and group, or its SSSD.",
                *(job.id, job.user),
            )


class _Sent:
    """A command's last listing, so that a long queue of waiting jobs is not stored again each minute."""

    def __init__(self) -> None:
        self._records: set[int] = set()
        self._unfinished: set[tuple[str, int | None]] = set()
        self._nodes: set[SlurmNode] = set()
        self._whole_at = 0

    def news(self, listing: Listing, now: int) -> Listing:
        records, self._records = self._records, set(map(fingerprint, listing.jobs))
        nodes, self._nodes = self._nodes, set(listing.nodes.values())
        # Only a whole queue tells the store that a run has left it before its end was seen.
        has_lost_one = listing.kind == "queue" and not self._unfinished <= set(map(_run, listing.jobs))
        self._unfinished = {_run(job) for job in listing.jobs if job.state in UNFINISHED}
        if has_lost_one or not 0 <= now - self._whole_at < REFRESH_SECONDS:
            self._whole_at = 0 if listing.faults else now
            return listing
        jobs = [job for job in listing.jobs if _is_using_time(job) or fingerprint(job) not in records]
        return replace(
            listing, kind="some jobs", jobs=jobs, nodes={k: n for k, n in listing.nodes.items() if n not in nodes}
        )


def _run(job: SlurmJob) -> tuple[str, int | None]:
    return job.id, job.submitted_at


def _is_using_time(job: SlurmJob) -> bool:
    return job.started_at is not None and job.ended_at is None
