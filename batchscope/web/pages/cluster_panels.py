"""The cluster page's tiles and charts, by the source of their data. A source with no data adds nothing."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from batchscope.processors.condor.job_metrics import hold_code
from batchscope.query import overview
from batchscope.query.overview import Lines, Node, Scope
from batchscope.schemas.statistics import MINUTE
from batchscope.web.pages.charts import Chart
from batchscope.web.pages.drawing import Drawing

_ACTIVITIES = {"idle": "waiting", "pending": "waiting", "running": "running"}
# What the statistics call a job that has no such name.
_NAMELESS = {"user": ("none", "unknown"), "group": ("none",), "account": ("none",)}


class Tile(NamedTuple):
    name: str
    value: float
    unit: str = ""
    href: str | None = None


@dataclass
class Section:
    title: str
    # What its tiles are as of.
    last_minute: int
    # The usual seconds from one value to the next.
    spacing: int
    is_partial: bool
    tiles: list[Tile] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    # The busiest, and the CPU use of all.
    nodes: list[Node] = field(default_factory=list)
    cpu_percents: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Panels:
    drawing: Drawing
    # Makes the address of the cluster's list of jobs with these filters.
    jobs: Callable[..., str]
    # Whether the page ends with the newest data, so that its tiles tell of the jobs as they are.
    is_present: bool

    @property
    def scope(self) -> Scope:
        return self.drawing.scope

    def sections(self) -> list[Section]:
        found = [*filter(None, (self._pool(), self._slurm(), self._hosts()))]
        return found or [*filter(None, [self._profiled_jobs()])]

    def _pool(self) -> Section | None:
        (jobs, jobs_now), (cores, cores_now) = self._read("jobs.count", "status"), self._read("slots.cpus", "state")
        if not (section := _section("HTCondor", jobs_now or cores_now, jobs or cores)):
            return None
        tile, chart, ran = (
            partial(self._tile, section, "htcondor"),
            self.drawing.chart,
            self._list("htcondor", "running"),
        )
        for state in ("running", "idle", "held") if jobs_now else ():
            tile(f"{state.title()} jobs", jobs_now.latest().get(state, 0), state)
        for state, status in (("Claimed", "running"), ("Unclaimed", None)) if cores_now else ():
            tile(f"{state} cores", cores_now.latest().get(state, 0), status)
        section.charts += chart("Jobs by state", jobs, "jobs", link=partial(self._list, "htcondor"))
        section.charts += chart("Slots: cores by state", cores, "cores", link={"Claimed": ran}.get)
        for by in ("user", "group"):
            lines = overview.leaders(self.scope, "jobs.count", by, {"status": "running"}, jobs, "running")
            section.charts += self._leaders(f"Running jobs by {by}", lines, "jobs", "htcondor", by)
        gpus, holds = (
            overview.totals(self.scope, "slots.gpus", "state"),
            overview.totals(self.scope, "holds.count", "reason"),
        )
        section.charts += chart("Slots: GPUs by state", gpus, "GPUs", link={"Claimed": f"{ran}&has=gpus"}.get)
        section.charts += chart("Held jobs by reason", holds, "jobs", link=self._held)
        return section

    def _slurm(self) -> Section | None:
        (jobs, jobs_now), (nodes, nodes_now) = self._read("queue.jobs", "state"), self._read("sinfo.nodes", "state")
        if not (section := _section("Slurm", jobs_now or nodes_now, jobs or nodes)):
            return None
        tile, (cpus, cpus_now) = partial(self._tile, section, "slurm"), self._read("queue.allocated_cpus")
        if jobs_now:
            latest = {state.lower(): count for state, count in jobs_now.latest().items()}
            for state in ("running", "pending"):
                tile(f"{state.title()} jobs", latest.get(state, 0), state)
            tile("Allocated CPUs", cpus_now.values.get("", {}).get(section.last_minute, 0), "running")
        if nodes_now:
            tile("Nodes", sum(nodes_now.latest().values()), None)
        section.charts += self.drawing.chart("Jobs by state", jobs, "jobs", link=partial(self._list, "slurm"))
        section.charts += self.drawing.chart("Nodes by state", nodes, "nodes")
        for by in ("user", "account"):
            lines = overview.leaders(self.scope, "queue.allocated_cpus", by, {}, cpus, "")
            section.charts += self._leaders(f"Allocated CPUs by {by}", lines, "CPUs", "slurm", by)
        return section

    def _hosts(self) -> Section | None:
        metrics = {"CPU": "host.cpu_used_percent", "Memory": "host.memory_used_percent"}
        use, recent = overview.averages(self.scope, metrics), self.scope.last_minutes()
        now = use if recent is self.scope else overview.averages(recent, metrics)
        if not (section := _section("Nodes", now, use)):
            return None
        if now:
            section.cpu_percents, section.nodes = overview.busiest_nodes(recent, section.last_minute)
            section.tiles += [Tile("Nodes reporting", len(section.cpu_percents))] if section.cpu_percents else []
            section.tiles += [Tile(f"{name} in use", percent, "%") for name, percent in now.latest().items()]
        section.charts += self.drawing.chart(
            "CPU and memory in use, averaged over nodes", use, "percent", stacked=False
        )
        section.charts += self.drawing.traffic("Network and disks, all nodes", {})
        return section

    def _profiled_jobs(self) -> Section | None:
        """For a cluster that is not polled, and whose nodes run no agent."""
        cores = overview.totals(self.scope, "task.cpu_cores", name="In use")
        if section := _section("Profiled jobs", cores, cores):
            memory = overview.totals(self.scope, "task.rss_bytes", name="In use")
            section.charts += self.drawing.chart("CPU", cores, "cores", stacked=False)
            section.charts += self.drawing.chart("Memory", memory, "bytes", stacked=False)
        return section

    def _read(self, metric: str, by: str | None = None) -> tuple[Lines, Lines]:
        """For a chart, and by the minute for tiles."""
        lines = overview.totals(self.scope, metric, by)
        return lines, overview.totals(
            self.scope.last_minutes(), metric, by
        ) if lines and self.scope.period > MINUTE else lines

    def _tile(self, section: Section, scheduler: str, name: str, value: float, status: str | None) -> None:
        href = status and self.jobs(scheduler=scheduler, status=status)
        if status and not self.is_present:
            href = self._list(scheduler, status, since=section.last_minute, until=section.last_minute + MINUTE)
        section.tiles.append(Tile(name, value, href=href))

    def _list(self, scheduler: str, state: str, **more: Any) -> str:
        """The ledger knows when a job waited and ran, and otherwise only its latest state."""
        state = state.lower()
        if state in _ACTIVITIES:
            return self.jobs(scheduler=scheduler, was=_ACTIVITIES[state], **more)
        return self.jobs(scheduler=scheduler, status=state, **more)

    def _held(self, reason: str) -> str:
        return self._list("htcondor", "held", hold_code=hold_code(reason))

    def _leaders(self, title: str, lines: Lines, unit: str, scheduler: str, by: str) -> list[Chart]:
        def link(name: str) -> str:
            named = [each for each in lines.values if each != overview.OTHERS]
            filters = {f"not_{by}": named} if name == overview.OTHERS else {by: name}
            return self._list(scheduler, "running", **({"lacks": by} if name in _NAMELESS[by] else filters))

        # An HTCondor job's group is its account.
        return self.drawing.chart(title, lines, unit, names_of="user" if by == "user" else "account", link=link)


def _section(title: str, recent: Lines, whole: Lines) -> Section | None:
    if not (lines := recent or whole):
        return None
    last = lines.minutes()[-1]
    return Section(title, last, lines.spacing(), last in lines.partial)
