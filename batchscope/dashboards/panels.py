"""The parts of a Grafana dashboard, as JSON."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from string import ascii_uppercase
from typing import Any, Literal, NamedTuple

from batchscope.dashboards import views
from batchscope.dashboards.views import View

Json = dict[str, Any]

GRID_WIDTH = 24
PANEL_HEIGHT = 9
MAX_CHOICES = 1000
# Grafana's codes for the order of a dropdown, whose first entry is the one selected.
_ORDERS = {"alphabetical": 1, "lowest": 3, "highest": 4}
_AGGREGATION_NAMES = {"count": "Count", "sum": "Sum", "avg": "Average", "max": "Max"}


class Column(NamedTuple):
    title: str
    aggregation: Literal["count", "sum", "avg", "max"]
    field: str = ""
    unit: str = "short"


def time_field(view: View) -> str:
    """Grafana always filters by time, and every document has `written_at`."""
    return view.time_field or "written_at"


@dataclass(frozen=True)
class Site:
    """Makes the parts that depend on a site's names."""

    prefix: str
    namespace: str

    def uid(self, name: str) -> str:
        # Grafana allows 40 characters, so a long prefix gives way to its hash.
        stem = self.prefix if len(self.prefix) <= 24 else sha256(self.prefix.encode()).hexdigest()[:24]
        return f"{stem}-{name}"

    def source(self, view: View | None = None) -> Json:
        """The data source of a view, or else Graphite's."""
        if view is None:
            return {"type": "graphite", "uid": self.uid("graphite")}
        return {"type": "elasticsearch", "uid": self.uid(view.name)}

    def dashboard(self, name: str, title: str, variables: list[Json], panels: list[Json], since: str = "24h") -> Json:
        x = y = 0
        placed = []
        for number, panel in enumerate(panels, 1):
            width = panel["gridPos"]["w"]
            if x + width > GRID_WIDTH:
                x, y = 0, y + PANEL_HEIGHT
            placed.append({**panel, "id": number, "gridPos": {"x": x, "y": y, "w": width, "h": PANEL_HEIGHT}})
            x += width
        return {
            "uid": self.uid(name),
            "title": title,
            "tags": [self.prefix],
            "schemaVersion": 39,
            "graphTooltip": 1,
            "time": {"from": f"now-{since}", "to": "now"},
            "links": [{"type": "dashboards", "title": "Dashboards", "tags": [self.prefix], "asDropdown": True}],
            "templating": {"list": variables},
            "panels": placed,
        }

    def graphite_clusters(self) -> list[Json]:
        """The dropdown of clusters, if the namespace has a place for one."""
        before, placeholder, after = self.namespace.partition("{cluster}")
        if not placeholder:
            return []
        start, end = before.rpartition(".")[2], after.partition(".")[0]
        dropdown = _variable("cluster", self.source(), f"{before}*{end}".replace("{cluster}", "*"))
        name_in_node = f"/^{re.escape(start)}(.+){re.escape(end)}$/".replace(re.escape("{cluster}"), r"\1")
        return [{**dropdown, "regex": name_in_node}]

    def graphite_choice(self, name: str, path: str) -> Json:
        return _variable(name, self.source(), self._paths(path), many=True)

    def graphite(self, title: str, unit: str, *targets: str, stacked: bool = False) -> Json:
        """In a target, `~` stands for the cluster's namespace."""
        queries = [{"target": self._paths(target)} for target in targets]
        return _graph(title, unit, self.source(), queries, stacked)

    def choice(
        self, name: str, view: View, field: str, query: str = "*", *, many: bool = False, order: str = "alphabetical"
    ) -> Json:
        terms = {"find": "terms", "field": field, "query": query, "size": MAX_CHOICES}
        if order == "highest":
            terms["order"] = "desc"  # so that the limit cuts off the oldest
        return _variable(name, self.source(view), json.dumps(terms), many=many, order=order)

    def minutes(self, title: str, unit: str, metric: str, query: str, by: str = "", *, delta: bool = False) -> Json:
        """A statistic, added up over the rows that match. A delta is shown per second."""
        # Dividing by the minutes in a bucket keeps the level the same at every zoom.
        metrics: list[Json] = [
            {"id": "1", "type": "sum", "field": f"metrics.{metric}.{'sum' if delta else 'total'}", "hide": True},
            {"id": "2", "type": "cardinality", "field": "@timestamp", "hide": True},
            {
                "id": "3",
                "type": "bucket_script",
                "pipelineVariables": [{"name": "amount", "pipelineAgg": "1"}, {"name": "minutes", "pipelineAgg": "2"}],
                "settings": {"script": "params.amount / params.minutes" + (" / 60" if delta else "")},
            },
        ]
        rows = f"family:{metric.partition('.')[0]} AND {query}"
        return self._over_time(title, unit, views.STATISTICS, rows, metrics, by)

    def hourly(self, column: Column, view: View, query: str, by: str) -> Json:
        panel = self._over_time(column.title, column.unit, view, query, _metrics([column]), by)
        panel["fieldConfig"]["defaults"]["custom"].update(drawStyle="bars", fillOpacity=80)
        return {**panel, "interval": "1h"}

    def table(
        self, title: str, view: View, query: str, by: Sequence[str], *columns: Column, width: int = 12, rows: int = 20
    ) -> Json:
        """A row for each of the values that are highest in the first column."""
        metrics = _metrics(columns)
        target = _search(view, query, metrics, [_terms(field, n, rows) for n, field in enumerate(by)])
        panel = _panel("table", title, self.source(view), [target], width)
        overrides = [
            {
                "matcher": {"id": "byName", "options": _name_in_grafana(column, columns)},
                "properties": [{"id": "displayName", "value": column.title}, {"id": "unit", "value": column.unit}],
            }
            for column in columns
        ]
        return {**panel, "fieldConfig": {"defaults": {}, "overrides": overrides}}

    def percent_bars(self, title: str, view: View, query: str, by: str, *columns: Column) -> Json:
        panel = self.table(title, view, query, [by], *columns)
        panel["fieldConfig"]["defaults"] = {"min": 0, "max": 100, "color": {"mode": "fixed", "fixedColor": "blue"}}
        options = {"orientation": "horizontal", "displayMode": "basic", "reduceOptions": {"calcs": ["lastNotNull"]}}
        return {**panel, "type": "bargauge", "options": options}

    def _over_time(self, title: str, unit: str, view: View, query: str, metrics: list[Json], by: str) -> Json:
        settings = {"interval": "auto", "min_doc_count": "0"}
        histogram = {"id": "99", "type": "date_histogram", "field": time_field(view), "settings": settings}
        target = _search(view, query, metrics, [_terms(by, 0, 20), histogram] if by else [histogram])
        target["alias"] = f"{{{{term {by}}}}}" if by else title
        return _graph(title, unit, self.source(view), [target], stacked=bool(by))

    def _paths(self, target: str) -> str:
        return target.replace("~", self.namespace.replace("{cluster}", "${cluster}"))


def _variable(name: str, source: Json, query: str, *, many: bool = False, order: str = "alphabetical") -> Json:
    variable = {
        "type": "query",
        "name": name,
        "label": name.replace("_", " ").capitalize(),
        "datasource": source,
        "query": query,
        # Asks again when the time range changes.
        "refresh": 2,
        "sort": _ORDERS[order],
    }
    everything = {"multi": True, "includeAll": True, "allValue": "*", "current": {"text": "All", "value": "$__all"}}
    return {**variable, **everything} if many else variable


def _panel(kind: str, title: str, source: Json, queries: list[Json], width: int = 12) -> Json:
    targets = [{"refId": ascii_uppercase[n], "datasource": source, **query} for n, query in enumerate(queries)]
    return {"type": kind, "title": title, "datasource": source, "targets": targets, "gridPos": {"w": width}}


def _graph(title: str, unit: str, source: Json, queries: list[Json], stacked: bool) -> Json:
    style = {"fillOpacity": 30 if stacked else 0, "stacking": {"mode": "normal" if stacked else "none"}}
    return {
        **_panel("timeseries", title, source, queries),
        "interval": "1m",
        "fieldConfig": {"defaults": {"unit": unit, "min": 0, "custom": style}, "overrides": []},
        "options": {"tooltip": {"mode": "multi", "sort": "desc"}},
    }


def _search(view: View, query: str, metrics: list[Json], buckets: list[Json]) -> Json:
    return {"query": query, "timeField": time_field(view), "metrics": metrics, "bucketAggs": buckets}


def _metrics(columns: Sequence[Column]) -> list[Json]:
    return [
        {"id": str(number), "type": column.aggregation, **({"field": column.field} if column.field else {})}
        for number, column in enumerate(columns, 1)
    ]


def _terms(field: str, depth: int, size: int) -> Json:
    settings = {"size": str(size), "order": "desc", "orderBy": "1", "min_doc_count": "1"}
    return {"id": str(50 + depth), "type": "terms", "field": field, "settings": settings}


def _name_in_grafana(column: Column, columns: Sequence[Column]) -> str:
    """Grafana adds the field to a column's name only if another column has the same aggregation."""
    name = _AGGREGATION_NAMES[column.aggregation]
    shared = sum(other.aggregation == column.aggregation for other in columns) > 1
    return f"{name} {column.field}" if shared else name
