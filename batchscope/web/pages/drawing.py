"""Turns a cluster's or a node's lines into charts, in which a name has one colour."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import tzinfo

from batchscope.query import overview
from batchscope.query.jobs import views
from batchscope.query.overview import Lines, Scope
from batchscope.schemas.statistics import MINUTE
from batchscope.web.pages import charts
from batchscope.web.pages.charts import PALETTE, Chart

RANGES = {"1h": "1 hour", "6h": "6 hours", "1d": "1 day", "7d": "7 days", "30d": "30 days", "365d": "1 year"}
# A state has one colour in every chart, and this is also their order from the bottom up.
_GREEN, _BLUE, _RED, _AMBER, _GREY = "#009e73", "#56b4e9", "#d55e00", "#e69f00", "#b6bcc6"
_STATES = {
    **dict.fromkeys(("running", "claimed", "allocated"), _GREEN),
    "mixed": "#7fcfb5",
    **dict.fromkeys(("idle", "pending", "unclaimed"), _BLUE),
    **dict.fromkeys(("suspended", "drained"), _AMBER),
    **dict.fromkeys(("held", "down"), _RED),
}
_TRAFFIC = {
    "Network in": "network_received",
    "Network out": "network_sent",
    "Disk read": "disk_read",
    "Disk write": "disk_write",
}


@dataclass
class Drawing:
    """Of one page."""

    scope: Scope
    zone: tzinfo
    # By what is named, such as "user", the colour of each name so far.
    _colours: defaultdict[str, dict[str, str]] = field(default_factory=lambda: defaultdict(dict))

    def chart(
        self,
        title: str,
        lines: Lines,
        unit: str,
        *,
        stacked: bool = True,
        names_of: str = "",
        link: Callable[[str], str | None] | None = None,
    ) -> list[Chart]:
        """None if all is 0: a pool that has no GPUs needs no chart of them."""
        if not (used := [name for name, points in lines.values.items() if any(points.values())]):
            return []
        # An idle GPU is worth its line.
        used = used if stacked else list(lines.values)
        period = overview.period_for(self.scope, lines)
        order = {} if names_of else {name: place for place, name in enumerate(_STATES)}
        names = sorted(used, key=lambda name: (name == overview.OTHERS, order.get(name.lower(), len(order))))
        means, partial = lines.averaged(period), {minute // period * period for minute in lines.partial}
        notes = [f"Means over {views.length(period)}{', from the stored hours' * (self.scope.period > MINUTE)}."]
        notes = notes if period > MINUTE else []
        notes += ["Shaded: a daemon did not answer, so the numbers are too low."] if partial else []
        made = charts.over_time(
            title,
            {name: means[name] for name in names},
            unit,
            (self.scope.start, self.scope.end),
            period,
            self.zone,
            stacked=stacked,
            colours=self._colours_of(names_of, names),
            shaded=partial,
            note=" ".join(notes),
            links={name: href for name in names if link and (href := link(name))},
        )
        return [made]

    def traffic(self, title: str, where: dict[str, str]) -> list[Chart]:
        lines = Lines()
        for name, rate in _TRAFFIC.items():
            lines.values |= overview.totals(self.scope, f"host.{rate}_bytes_per_second", None, where, name).values
        return self.chart(title, lines, "bytes per second", stacked=False)

    def _colours_of(self, kind: str, names: Iterable[str]) -> dict[str, str]:
        if not kind:
            return {name: _STATES[name.lower()] for name in names if name.lower() in _STATES}
        known = self._colours[kind]
        for name in (name for name in names if name != overview.OTHERS):
            known.setdefault(name, PALETTE[len(known) % len(PALETTE)])
        return known | {overview.OTHERS: _GREY}
