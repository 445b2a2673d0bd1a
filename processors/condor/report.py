"""Decides what a section of a poll publishes, what it withholds and what it sets to zero."""

from msgspec import Struct

from batchscope.processors.condor import metrics
from batchscope.processors.condor.figures import Figures, Series
from batchscope.processors.condor.job_metrics import RATIOS
from batchscope.processors.condor.tally import Tally, merge
from batchscope.schemas.ads import Section


class Names(Struct):
    rows: list[Series] = []
    points: list[str] = []


class Published(Struct):
    """The series that have a value out, and so are owed a zero when they vanish."""

    by_daemon: dict[str, Names] = {}
    of_pool: Names | None = None


class Report(Struct):
    figures: Figures
    partial: bool
    published: Published


def report(
    view: metrics.View, section: Section, tallies: dict[str, Tally], failed: set[str], before: Published
) -> Report:
    """`tallies` has the daemons whose whole answer is at hand, and `failed` those that failed any query of the poll."""
    partial = section.failure is not None or len(tallies) < len(section.replies)
    current, zeros = Figures(), Figures()
    after = Published(dict(before.by_daemon), before.of_pool)

    for reply in section.replies:
        daemon, tally = reply.daemon, tallies.get(reply.daemon)
        own = Figures() if tally is None else view.of_daemon(daemon, tally)
        if daemon and view.has_up:
            own.update(metrics.up(section.name, daemon, answered=daemon not in failed))
        current.update(own)
        earlier = before.by_daemon.get(daemon)
        if tally is not None and section.failure is None:
            zeros.update(_zeros(earlier))
            after.by_daemon[daemon] = _names(own)
        else:
            still_owed = _zeros(earlier)
            still_owed.update(own)
            after.by_daemon[daemon] = _names(still_owed)

    if section.failure is None:
        for departed in before.by_daemon.keys() - {reply.daemon for reply in section.replies}:
            zeros.update(_zeros(after.by_daemon.pop(departed)))

    if tallies or not partial:
        totals = view.of_pool(merge(tallies.values()))
        if partial:
            # Rows can say that they are partial, and points cannot.
            totals.points = {}
        current.update(totals)
        owed = _zeros(before.of_pool)
        (totals if partial else zeros).update(owed)
        after.of_pool = _names(totals)

    zeros.update(current)
    return Report(zeros, partial, after if view.is_sum else Published())


def _zeros(names: Names | None) -> Figures:
    return Figures(dict.fromkeys(names.rows, 0), dict.fromkeys(names.points, 0)) if names else Figures()


def _names(figures: Figures) -> Names:
    return Names(sorted(figures.rows), sorted(path for path in figures.points if not path.endswith(RATIOS)))
