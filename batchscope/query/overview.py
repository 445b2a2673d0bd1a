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
from batchscope.schemas.documents import Store
from batchscope.schemas.errors import Forbidden
from batchscope.schemas.statistics import HOUR, MINUTE

OTHERS = "(others)"
LEADERS = 6
BUSIEST_NODES = 10
NODE_METRICS = ("cpu_used_percent", "memory_used_percent", "system_disk_used_percent", "data_disk_used_percent")

# A cluster has data when it has one of these.
_SIGNS = ("jobs.count", "slots.cpus", "daemon.up", "queue.jobs", "sinfo.nodes", "host.cpu_used_percent")
# These stand in for a cluster that is only known by what its jobs left behind.
_TRACES = ("history.core_seconds", "task.cpu_cores")
_PERIODS = (60, 120, 300, 600, 1800, 3600)
_MOST_PERIODS = 340
_LEADER_SAMPLES = 8


@dataclass(frozen=True)
class Scope:
    store: Store
    viewer: Viewer
    cluster: str
    start: int
    end: int

    def results(self, metric: str, by: Sequence[str] = (), where: Wanted | None = None) -> list[statistics.Result]:
        """By minute. Nothing, where the viewer may not see them."""
        filters = {"cluster": self.cluster, **(where or {})}
        try:
            return list(
                statistics.query(
                    self.store, metric, where=filters, by=by, start=self.start, end=self.end, viewer=self.viewer
                )
            )
        except Forbidden:
            return []

    def minute(self, start: int) -> "Scope":
        return replace(self, start=start, end=start + MINUTE)


@dataclass
class Lines:
    """Values by name and minute."""

    values: defaultdict[str, dict[int, float]] = field(default_factory=lambda: defaultdict(dict))
    partial: set[int] = field(default_factory=set)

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


def spans(store: Store) -> dict[str, Span]:
    """By cluster, from the start of its first minute to the end of its last."""
    found: dict[str, Span] = {}
    for metrics in (_SIGNS, _TRACES):
        minutes: defaultdict[str, list[int]] = defaultdict(list)
        for metric in metrics:
            for cluster in statistics.dimension_values(store, metric, "cluster"):
                if cluster not in found:
                    minutes[cluster] += statistics.data_span(store, metric, {"cluster": cluster}, period=HOUR) or ()
        found |= {cluster: Span(min(ends), max(ends) + MINUTE) for cluster, ends in minutes.items() if ends}
    return dict(sorted(found.items()))


def period_for(scope: Scope, lines: Lines) -> int:
    """Few enough periods to draw, and none of them empty only because polls are further apart."""
    shortest = max((scope.end - scope.start) / _MOST_PERIODS, lines.spacing())
    return next((period for period in _PERIODS if period >= shortest), _PERIODS[-1])


def totals(scope: Scope, metric: str, by: str | None = None, where: Wanted | None = None, name: str = "") -> Lines:
    """A gauge's sum over the cluster, or a delta's amount: a line for each value of `by`, or one with this name."""
    lines = Lines()
    for result in scope.results(metric, [by] if by else [], where):
        lines.values[result.keys[by] if by else name][result.time] = (
            result.sum if result.total is None else result.total
        )
        if result.partial:
            lines.partial.add(result.time)
    return lines


def averages(scope: Scope, metrics: Mapping[str, str]) -> Lines:
    """A line for each name, of its metric's average over the cluster."""
    lines = Lines()
    for name, metric in metrics.items():
        for result in scope.results(metric):
            lines.values[name][result.time] = result.avg
    return lines


def leaders(scope: Scope, metric: str, by: str, where: Wanted, whole: Mapping[int, float]) -> Lines:
    """The largest few values of `by`, and the rest of `whole` as one line.

    They are chosen from some of the minutes, since a line for each of a thousand users would take seconds to read.
    """
    busy = [minute for minute in sorted(whole) if whole[minute]]
    if not busy:
        return Lines()
    sampled = {*busy[:: -max(1, len(busy) // _LEADER_SAMPLES)], max(busy, key=whole.__getitem__)}
    sizes: defaultdict[str, float] = defaultdict(float)
    for minute in sampled:
        for name, points in totals(scope.minute(minute), metric, by, where).values.items():
            sizes[name] += points[minute]
    names = sorted((name for name in sizes if sizes[name]), key=lambda name: (-sizes[name], name))[:LEADERS]
    if not names:
        return Lines()
    lines = totals(scope, metric, by, {**where, by: names})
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
    last = scope.minute(polled[-1].time)
    up, duty = (
        {(result.keys["type"], result.keys["name"]): result.min for result in last.results(metric, ("type", "name"))}
        for metric in ("daemon.up", "daemon_ad.RecentDaemonCoreDutyCycle")
    )
    found = [Daemon(*key, bool(up[key]) if key in up else None, duty.get(key)) for key in up | duty]
    return sorted(found, key=lambda daemon: (daemon.is_up is not False, daemon.type, daemon.name))


def busiest_nodes(scope: Scope, last_minute: int) -> tuple[int, list[Node]]:
    """How many nodes report, and those with the most CPU in use."""
    # Some nodes have yet to report the last minute.
    recent = replace(scope, start=last_minute - MINUTE, end=last_minute + MINUTE)
    cpu = {each.keys["instance"]: each for each in recent.results("host.cpu_used_percent", ("instance", "group"))}
    names = sorted(cpu, key=lambda name: (-cpu[name].avg, name))[:BUSIEST_NODES]
    nodes = {name: Node(name, cpu[name].keys["group"], {}) for name in names}
    for metric in NODE_METRICS if nodes else ():
        for result in recent.results(f"host.{metric}", ("instance",), {"instance": names}):
            nodes[result.keys["instance"]].percents[metric] = result.avg
    return len(cpu), list(nodes.values())
