"""A cluster at a glance: its metrics as a few lines each, however many users and nodes it has."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

from batchscope.query import statistics
from batchscope.query.statistics import Wanted
from batchscope.query.viewer import Viewer
from batchscope.schemas.documents import Between, MergedMinute, Store
from batchscope.schemas.errors import Forbidden
from batchscope.schemas.statistics import HOUR, MINUTE

OTHERS = "(others)"
LEADERS = 6
DAY = 86400
BUSIEST_NODES = 10
NODE_METRICS = ("cpu_used_percent", "memory_used_percent", "system_disk_used_percent", "data_disk_used_percent")

# A cluster has data when it has one of these.
_SIGNS = ("jobs.count", "slots.cpus", "daemon.up", "queue.jobs", "sinfo.nodes", "host.cpu_used_percent")
# These stand in for a cluster that is only known by what its jobs left behind.
_TRACES = ("history.core_seconds", "task.cpu_cores")
_PERIODS = (60, 120, 300, 600, 1800, HOUR, 3 * HOUR, 6 * HOUR, DAY)
_MOST_PERIODS = 366
_LEADER_SAMPLES = 8


@dataclass(frozen=True)
class Scope:
    store: Store
    viewer: Viewer
    cluster: str
    start: int
    end: int
    # Of the rows that are read.
    period: int = MINUTE
    # As in MinuteSelection.
    counts_minutes: bool = True

    def results(self, metric: str, by: Sequence[str] = (), where: Wanted | None = None) -> list[MergedMinute]:
        """Nothing, where the viewer may not see them."""
        filters, time = {"cluster": self.cluster, **(where or {})}, Between(self.start, self.end)
        try:
            asked = (self.store, metric, filters, tuple(by), self.period, time, self.viewer)
            return list(statistics.merged(*asked, counts_minutes=self.counts_minutes))
        except Forbidden:
            return []

    def one_period(self, start: int) -> "Scope":
        return replace(self, start=start, end=start + self.period)

    def last_minutes(self) -> "Scope":
        """For what is shown as of the end."""
        return self if self.period == MINUTE else replace(self, start=self.end - HOUR, period=MINUTE)


def scope_of(store: Store, viewer: Viewer, cluster: str, start: int, end: int) -> Scope:
    """It reads hours for a long time, and for one whose minutes have been dropped."""
    if end - start <= 2 * DAY and start >= store.minutes_since():
        return Scope(store, viewer, cluster, start, end)
    period = DAY if end - start > 100 * DAY else HOUR
    return Scope(store, viewer, cluster, start // period * period, end, period)


@dataclass
class Lines:
    """Values by name and the start of their period."""

    values: defaultdict[str, dict[int, float]] = field(default_factory=lambda: defaultdict(dict))
    partial: set[int] = field(default_factory=set)
    # How many minutes of each period have data.
    covered: dict[int, int] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.values)

    def minutes(self) -> list[int]:
        return sorted({minute for points in self.values.values() for minute in points})

    def latest(self) -> dict[str, float]:
        last = self.minutes()[-1]
        return {name: points[last] for name, points in self.values.items() if last in points}

    def spacing(self) -> int:
        """The usual seconds from one value to the next, which is more than a minute for a slow poll."""
        return median_low([after - before for before, after in pairwise(self.minutes())] or [MINUTE])

    def averaged(self, period: int) -> dict[str, dict[int, float]]:
        """Over the minutes in which any line has a value, so that the lines still add up to the whole."""
        minutes = Counter(minute // period * period for minute in self.minutes())
        means: dict[str, dict[int, float]] = {}
        for name, points in self.values.items():
            means[name] = defaultdict(float)
            for minute, value in points.items():
                start = minute // period * period
                means[name][start] += value / minutes[start]
        return means


class Daemon(NamedTuple):
    type: str
    name: str
    # None for one that is known by its ad, and is not itself asked.
    is_up: bool | None
    duty_cycle: float | None


class Node(NamedTuple):
    name: str
    group: str
    # By the names in NODE_METRICS.
    percents: dict[str, float]


class Span(NamedTuple):
    start: int
    end: int


def spans(store: Store, only: str | None = None) -> dict[str, Span]:
    """By cluster, from the start of its first minute to the end of its last."""
    found: dict[str, Span] = {}
    for metrics in (_SIGNS, _TRACES):
        minutes: defaultdict[str, list[int]] = defaultdict(list)
        for metric in metrics:
            for cluster in [only] if only else store.clusters(metric.partition(".")[0]):
                if cluster not in found:
                    minutes[cluster] += statistics.data_span(store, metric, {"cluster": cluster}, period=HOUR) or ()
        found |= {cluster: Span(min(ends), max(ends) + MINUTE) for cluster, ends in minutes.items() if ends}
    return dict(sorted(found.items()))


def period_for(scope: Scope, lines: Lines) -> int:
    """Few enough periods to draw, and none of them empty only because polls are further apart."""
    shortest = max((scope.end - scope.start) / _MOST_PERIODS, lines.spacing(), scope.period)
    return next((period for period in _PERIODS if period >= shortest), _PERIODS[-1])


def totals(
    scope: Scope,
    metric: str,
    by: str | None = None,
    where: Wanted | None = None,
    name: str = "",
    covered: Mapping[int, int] | None = None,
) -> Lines:
    """A gauge's sum over the cluster, or a delta's amount: a line for each value of `by`, or one with this name.

    A line that has only some of the minutes of the others, or of `covered`, counts for that part of its period.
    """
    rows = replace(scope, counts_minutes=covered is None).results(metric, [by] if by else [], where)
    lines = Lines(covered=dict(covered or {}))
    for row in rows if covered is None else ():
        lines.covered[row.minute] = max(lines.covered.get(row.minute, 0), row.minutes)
    for time, keys, statistic, is_partial, minutes in (row for row in rows if row.minute in lines.covered):
        value = statistic.sum if statistic.total is None else statistic.total * minutes / lines.covered[time]
        lines.values[keys[0] if by else name][time] = value
        if is_partial:
            lines.partial.add(time)
    return lines


def averages(scope: Scope, metrics: Mapping[str, str], where: Wanted | None = None) -> Lines:
    """A line for each name, of its metric's average."""
    lines = Lines()
    for name, metric in metrics.items():
        for row in scope.results(metric, (), where):
            lines.values[name][row.minute] = _average(row)
    return lines


def _average(row: MergedMinute) -> float:
    return row.statistic.sum / row.statistic.count


def leaders(scope: Scope, metric: str, by: str, where: Wanted, lines_of_all: Lines, line: str) -> Lines:
    """The largest few values of `by`, and the rest of that line of all as another.

    They are chosen from some of the minutes, since a line for each of a thousand users would take seconds to read.
    """
    whole = lines_of_all.values.get(line, {})
    busy = [minute for minute in sorted(whole) if whole[minute]]
    if not busy:
        return Lines()
    sampled = {*busy[:: -max(1, len(busy) // _LEADER_SAMPLES)], max(busy, key=whole.__getitem__)}
    sizes: defaultdict[str, float] = defaultdict(float)
    for minute in sampled:
        for name, points in totals(scope.one_period(minute), metric, by, where).values.items():
            sizes[name] += points[minute]
    names = sorted((name for name in sizes if sizes[name]), key=lambda name: (-sizes[name], name))[:LEADERS]
    if not names:
        return Lines()
    covered = lines_of_all.covered
    if scope.period == MINUTE:
        # Read in the chart's own periods, and stop where `lines_of_all` does, since a newer minute may have come.
        scope = replace(scope, end=max(covered) + MINUTE, period=period_for(scope, lines_of_all))
        whole = lines_of_all.averaged(scope.period)[line]
        covered = Counter(minute // scope.period * scope.period for minute in covered)
    lines = totals(scope, metric, by, {**where, by: names}, covered=covered)
    lines.values = defaultdict(dict, {name: lines.values[name] for name in names})
    rest = {minute: whole[minute] - sum(lines.values[name].get(minute, 0) for name in names) for minute in whole}
    if any(value > 1e-6 for value in rest.values()):
        lines.values[OTHERS] = {minute: max(value, 0) for minute, value in rest.items()}
    return lines


def daemons(scope: Scope) -> list[Daemon]:
    """As of the last poll, those that are down first."""
    polled = scope.results("daemon.up")
    if not polled:
        return []
    last = scope.one_period(polled[-1].minute)
    up, duty = (
        {(row.keys[0], row.keys[1]): row.statistic.min for row in last.results(metric, ("type", "name"))}
        for metric in ("daemon.up", "daemon_ad.RecentDaemonCoreDutyCycle")
    )
    found = [Daemon(*key, bool(up[key]) if key in up else None, duty.get(key)) for key in up | duty]
    return sorted(found, key=lambda daemon: (daemon.is_up is not False, daemon.type, daemon.name))


def busiest_nodes(scope: Scope, last_minute: int) -> tuple[dict[str, float], list[Node]]:
    """The CPU use of each node that reports, and those with the most."""
    # Some nodes have yet to report the last minute.
    recent = replace(scope, start=last_minute - MINUTE, end=last_minute + MINUTE)
    rows = {row.keys[0]: row for row in recent.results("host.cpu_used_percent", ("instance", "group"))}
    cpu = {name: _average(row) for name, row in rows.items()}
    names = sorted(cpu, key=lambda name: (-cpu[name], name))[:BUSIEST_NODES]
    nodes = {name: Node(name, rows[name].keys[1], {}) for name in names}
    for metric in NODE_METRICS if nodes else ():
        for row in recent.results(f"host.{metric}", ("instance",), {"instance": names}):
            nodes[row.keys[0]].percents[metric] = _average(row)
    return cpu, list(nodes.values())
