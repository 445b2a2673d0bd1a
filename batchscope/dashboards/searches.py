"""Saved objects for Kibana and OpenSearch Dashboards: data views, searches, and tables that total a search."""

import json
from typing import Any, NamedTuple

from batchscope.dashboards import views

Json = dict[str, Any]

# OpenSearch Dashboards refuses Kibana's stamps, and Kibana promises nothing for those of two majors ago.
_KIBANA_STAMP = {"coreMigrationVersion": "8.8.0", "typeMigrationVersion": "8.0.0"}
_OPENSEARCH_VERSIONS = {"index-pattern": "7.6.0", "search": "7.9.3", "visualization": "7.10.0"}
_VIEW_REFERENCE = "kibanaSavedObjectMeta.searchSourceJSON.index"
_JOB_FORMATS = {
    **{field: {"id": "bytes"} for field in ("request_memory_bytes", "peak_memory_bytes")},
    **{field: {"id": "percent"} for field in ("cpu_efficiency", "memory_efficiency", "gpu_efficiency")},
}
_THIS_WEEK = "ended_at:[now-7d TO *]"


class Search(NamedTuple):
    name: str
    title: str
    view: views.View
    # Lucene's syntax, which both products read.
    query: str
    columns: str
    # "-name" sorts downward.
    sort: str


class Totals(NamedTuple):
    """Discover lists documents and cannot add them up, so these are table visualisations."""

    name: str
    title: str
    search: str
    by: str
    # The first orders the rows. With none, the number of documents does.
    sums: str = ""


SEARCHES = (
    Search(
        "held-jobs",
        "Held jobs",
        views.JOBS,
        "status:held",
        "cluster job user hold_code hold_reason status_since",
        "hold_code",
    ),
    Search(
        "wasteful-jobs",
        "Most wasteful jobs this week",
        views.JOBS,
        f"{_THIS_WEEK} AND wasted_core_hours:>0",
        "cluster job user status wasted_core_hours core_hours request_cpus cpu_efficiency",
        "-wasted_core_hours",
    ),
    Search(
        "killed-for-memory",
        "Jobs killed for memory",
        views.JOBS,
        # HTCondor's code 34 also stands for disk, and a site's own policy has other codes, so the words decide.
        "status:out_of_memory OR (status:(held OR removed) AND (hold_reason:*memory* OR remove_reason:*memory*))",
        "cluster job user status request_memory_bytes peak_memory_bytes hold_reason remove_reason",
        "-submitted_at",
    ),
    Search(
        "unused-memory",
        "Jobs that used under a quarter of their memory this week",
        views.JOBS,
        f"{_THIS_WEEK} AND status:completed AND memory_efficiency:<0.25",
        "cluster job user request_memory_bytes peak_memory_bytes memory_efficiency",
        "-request_memory_bytes",
    ),
    Search(
        "waiting-jobs",
        "Waiting jobs",
        views.LEDGER,
        "listed:true AND status:(pending OR idle)",
        "cluster job user partition pending_reason submitted_at",
        "submitted_at",
    ),
    Search(
        "ended-runs",
        "Runs that ended this week",
        views.LEDGER,
        f"in_totals:true AND {_THIS_WEEK}",
        "cluster job user account status core_hours gpu_hours energy_joules",
        "-core_hours",
    ),
    Search(
        "idle-gpus",
        "Jobs with idle GPUs this week",
        views.LEDGER,
        f"in_totals:true AND {_THIS_WEEK} AND wasted_gpu_hours:>0",
        "cluster job user gpu_model gpu_efficiency wasted_gpu_hours idle_energy_joules",
        "-wasted_gpu_hours",
    ),
    Search(
        "slowest-kernels",
        "Slowest kernels",
        views.KERNELS,
        "mean_ns:>0",
        "workload version kernel_label mean_ns count total_ns percent gpu_model",
        "-mean_ns",
    ),
)
TOTALS = (
    Totals("held-by-reason", "Held jobs by reason", "held-jobs", "hold_code user"),
    Totals("wasteful-users", "Most wasteful users this week", "wasteful-jobs", "user", "wasted_core_hours core_hours"),
    Totals("usage", "Usage by account this week", "ended-runs", "account", "core_hours gpu_hours energy_joules"),
)


def saved_objects(prefix: str, opensearch: bool) -> list[Json]:
    """Ids start with the prefix, so installing again replaces them, and two prefixes can share a server."""
    objects = [_view(prefix, view) for view in views.ALL]
    objects += [_search(prefix, search) for search in SEARCHES]
    objects += [_totals(prefix, totals) for totals in TOTALS]
    for saved in objects:
        kind = saved["type"]
        saved.update({"migrationVersion": {kind: _OPENSEARCH_VERSIONS[kind]}} if opensearch else _KIBANA_STAMP)
        if kind == "index-pattern" and opensearch:
            del saved["attributes"]["name"]  # its mapping has no such attribute
    return objects


def ndjson(objects: list[Json]) -> str:
    return "".join(json.dumps(saved) + "\n" for saved in objects)


def _view(prefix: str, view: views.View) -> Json:
    attributes = {"title": view.pattern(prefix), "name": f"{prefix} {view.name}"}
    if view.time_field:
        attributes["timeFieldName"] = view.time_field
    if view in (views.JOBS, views.ENDED_JOBS, views.RUNS, views.LEDGER, views.ENDED_RUNS):
        attributes["fieldFormatMap"] = json.dumps(_JOB_FORMATS)
    return {"type": "index-pattern", "id": f"{prefix}-{view.name}", "attributes": attributes, "references": []}


def _search(prefix: str, search: Search) -> Json:
    source = {"query": {"language": "lucene", "query": search.query}, "filter": [], "indexRefName": _VIEW_REFERENCE}
    attributes = {
        "title": f"{search.title} ({prefix})",
        "description": "",
        "columns": search.columns.split(),
        "sort": [[search.sort.removeprefix("-"), "desc" if search.sort.startswith("-") else "asc"]],
        "kibanaSavedObjectMeta": {"searchSourceJSON": json.dumps(source)},
    }
    view = {"name": _VIEW_REFERENCE, "type": "index-pattern", "id": f"{prefix}-{search.view.name}"}
    return {"type": "search", "id": f"{prefix}-{search.name}", "attributes": attributes, "references": [view]}


def _totals(prefix: str, totals: Totals) -> Json:
    terms = {"size": 50, "order": "desc", "orderBy": "1"}
    parts: list[Json] = [{"schema": "metric", "type": "sum", "params": {"field": name}} for name in totals.sums.split()]
    parts += [{"schema": "metric", "type": "count", "params": {"customLabel": "Jobs"}}]
    parts += [{"schema": "bucket", "type": "terms", "params": {"field": name, **terms}} for name in totals.by.split()]
    title = f"{totals.title} ({prefix})"
    aggregations = [{"id": str(number), "enabled": True, **part} for number, part in enumerate(parts, 1)]
    source = {"query": {"language": "lucene", "query": ""}, "filter": []}
    attributes = {
        "title": title,
        "description": "",
        "visState": json.dumps({"title": title, "type": "table", "params": {"perPage": 25}, "aggs": aggregations}),
        "uiStateJSON": "{}",
        "savedSearchRefName": "search_0",
        "kibanaSavedObjectMeta": {"searchSourceJSON": json.dumps(source)},
    }
    search = {"name": "search_0", "type": "search", "id": f"{prefix}-{totals.search}"}
    return {"type": "visualization", "id": f"{prefix}-{totals.name}", "attributes": attributes, "references": [search]}
