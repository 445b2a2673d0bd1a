"""The store as it stood at one time. Rules read nothing else, so the service and a replay run the same code."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlencode

import msgspec

from batchscope.query.jobs import ledger
from batchscope.runtime.settings import Settings
from batchscope.schemas.collections.ledger import HOURS, LEDGER
from batchscope.schemas.documents import Between, Store
from batchscope.schemas.job import HOUR, Job, JobHour

Kept = TypeVar("Kept")

# Samples say nothing of the present once their last minute is older than this.
STALE_SECONDS = 600


class Sampled(NamedTuple):
    """A job that runs, and whose samples are fresh."""

    job: Job
    # The newest first, with no hour missing between them.
    hours: list[JobHour]


class Moment:
    """`memo` keeps what the next moment can use again. Samples are kept only if `is_past`, as some come late."""

    def __init__(
        self, store: Store, settings: Settings, time: int, memo: dict[Hashable, Any], *, is_past: bool = False
    ) -> None:
        self.store, self.ledger = store, ledger.of(store)
        self.settings, self.time, self._is_past = settings, time, is_past
        self._earlier, self._memo = dict(memo), memo
        memo.clear()
        # Why a rule keeps quiet.
        self.notes: list[str] = []

    def kept(self, key: Hashable, make: Callable[[], Kept]) -> Kept:
        """It is forgotten once a moment has not asked for it."""
        if key not in self._memo:
            self._memo[key] = self._earlier[key] if key in self._earlier else make()
        made: Kept = self._memo[key]
        return made

    def is_watched(self, job: Job) -> bool:
        settings = self.settings
        return not (
            job.user in settings.alert_skip_users
            or job.account in settings.alert_skip_accounts
            or job.partition in settings.alert_skip_partitions
            or job.qos in settings.alert_skip_qos
        )

    def ended(self, seconds: int, statuses: Iterable[str]) -> list[Job]:
        """The runs that ended so within that long before now."""
        where = {"held_until": Between(self.time - seconds, self.time), "status": list(statuses)}
        return [job for job in ledger.records(self.ledger, where) if job.ended_at and self.is_watched(job)]  # type: ignore[arg-type]

    @cached_property
    def sampled(self) -> list[Sampled]:
        newest = (self.time - 1) // HOUR * HOUR
        by_record: defaultdict[str, list[JobHour]] = defaultdict(list)
        for start in range(newest, newest - 60 * self.settings.alert_idle_minutes - HOUR - 1, -HOUR):
            for hour in self._hours(start):
                own = by_record[hour.record]
                if not own or own[-1].hour == start + HOUR:
                    own.append(hour)
        fresh = [name for name, own in by_record.items() if (own[0].last_minute or 0) >= self.time - STALE_SECONDS]
        found = [Sampled(job, by_record[job.id]) for job in self._records(fresh) if self._is_running(job)]
        if not found and not self._is_past and any(self.ledger.find(LEDGER, self._running(), fields=(), limit=1)):
            self.notes.append(
                f"No running job has a sample from the last {STALE_SECONDS // 60} minutes, so the rules on samples "
                "keep quiet. Either the pipeline lags, or no host agent or live profile feeds it."
            )
        return [each for each in found if self.is_watched(each.job)]

    def _running(self) -> dict[str, Any]:
        return {"status": "running", "open_until": Between(self.time)}

    def _is_running(self, job: Job) -> bool:
        if not job.in_totals or (job.first_started_at or job.started_at or self.time) >= self.time:
            return False
        if job.ended_at is not None:
            return self._is_past and job.ended_at >= self.time
        return job.status == "running" or (self._is_past and (job.seen_at or 0) >= self.time)

    def _hours(self, start: int) -> list[JobHour]:
        def read() -> list[JobHour]:
            found = self.ledger.find(HOURS, {"hour": Between(start, start + 1)})
            return [msgspec.convert(body, JobHour) for _, _, body in found if body["minutes"]]

        return self.kept(("hours", start), read) if self._is_past else read()

    def _records(self, ids: list[str]) -> Iterable[Job]:
        known: dict[str, Job] = self.kept("records", dict) if self._is_past else {}
        for gone in known.keys() - set(ids):
            del known[gone]
        found = self.ledger.get(LEDGER, [name for name in ids if name not in known])
        known.update((name, msgspec.convert(body, Job)) for name, _, body in found)
        return known.values()


def report_path(job: Job, typed: str | None = None) -> str:
    given = {"job": typed or job.job, "cluster": job.cluster, "submitted": job.submitted_at or job.started_at}
    return f"/jobs/report?{urlencode({name: value for name, value in given.items() if value})}"


def list_path(**filters: str) -> str:
    return f"/jobs?{urlencode(filters)}"


def node_path(cluster: str, node: str) -> str:
    return f"/node?{urlencode({'cluster': cluster, 'name': node})}"
