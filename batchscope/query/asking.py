"""The questions that the commands and the Python interface ask, of a store or of a server in front of one."""

import time
from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING, NamedTuple, Protocol

from batchscope.query.viewer import ADMIN

if TYPE_CHECKING:
    from batchscope.query.jobs.listing import JobFilter
    from batchscope.query.jobs.report import Report
    from batchscope.query.jobs.sizing import Sizing
    from batchscope.query.statistics import Result
    from batchscope.query.usage import Usage, UsageQuestion
    from batchscope.runtime.settings import Settings
    from batchscope.schemas.job import Job


class StatisticsQuestion(NamedTuple):
    metric: str
    where: dict[str, list[str]]
    by: list[str]
    period: int
    start: float | None
    end: float | None


class Answers(Protocol):
    # For messages.
    place: str

    def jobs(self, wanted: "JobFilter", most: int | None) -> Iterator["Job"]:
        """The first so many in the list's order, or all."""

    def gaps(self, cluster: str | None) -> list[str]:
        """A sentence for each kind of job that is known to be missing."""

    def sampled_ids(self) -> list[str]:
        """Jobs that have a report and are not listed."""

    def report(self, job: str, cluster: str | None, run: int | None, submitted: float | None) -> "Report": ...

    def size(self, job: str, cluster: str | None) -> "Sizing": ...

    def usage(self, question: "UsageQuestion") -> "Usage": ...

    def statistics(self, question: StatisticsQuestion) -> Iterator["Result"]: ...

    def minutes_since(self) -> int:
        """Before this time the store has only hours."""

    def close(self) -> None: ...


def answers(settings: "Settings") -> closing[Answers]:
    """From the server if one is set, otherwise from the store."""
    if settings.server:
        from batchscope.query.remote import ServerAnswers

        return closing(ServerAnswers(settings))
    return closing(StoreAnswers(settings))


class StoreAnswers:
    """Whoever can open the store sees everything. Each question imports only what it needs."""

    def __init__(self, settings: "Settings") -> None:
        from batchscope.stores.opening import open_store

        self._store, self._settings = open_store(settings), settings
        self.place = f"the {settings.prefix}-* indices" if settings.elasticsearch else str(settings.data)

    def jobs(self, wanted: "JobFilter", most: int | None) -> Iterator["Job"]:
        from batchscope.query.jobs import listing

        return listing.every(self._store, ADMIN, wanted, most)

    def gaps(self, cluster: str | None) -> list[str]:
        from batchscope.query.jobs import ledger

        return ledger.gaps(self._store, cluster)

    def sampled_ids(self) -> list[str]:
        from batchscope.query.jobs import listing

        return listing.sampled_ids(self._store, ADMIN)

    def report(self, job: str, cluster: str | None, run: int | None, submitted: float | None) -> "Report":
        from batchscope.query.jobs import report

        return report.report(self._store, ADMIN, job, cluster, run, submitted, self._settings.co2_grams_per_kwh)

    def size(self, job: str, cluster: str | None) -> "Sizing":
        from batchscope.query.jobs import sizing

        return sizing.size(self._store, ADMIN, job, cluster)

    def usage(self, question: "UsageQuestion") -> "Usage":
        from batchscope.query import usage

        return usage.usage(self._store, ADMIN, question, time.time(), self._settings)

    def statistics(self, question: StatisticsQuestion) -> Iterator["Result"]:
        from batchscope.query import statistics

        return statistics.query(self._store, **question._asdict())

    def minutes_since(self) -> int:
        return self._store.minutes_since()

    def close(self) -> None:
        self._store.close()
