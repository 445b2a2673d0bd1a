"""Who may see what. Every route, page and query asks here.

An administrator sees everything. Anyone else sees cluster totals, the jobs that the ledger has under their name or
under an account that they lead, those jobs' samples for the time in which they ran, and their teams' GPU workloads.
A question about statistics is answered whole or refused, and never narrowed in silence.
"""

from collections.abc import Sequence

from msgspec import structs

from batchscope.query.jobs import filters as job_filters
from batchscope.query.jobs import ledger
from batchscope.query.jobs.filters import Filters, Selected
from batchscope.query.viewer import Viewer
from batchscope.schemas.catalogue import Family
from batchscope.schemas.catalogue.slurm import TASK
from batchscope.schemas.documents import Between, Either, MinuteSelection, Store, Where
from batchscope.schemas.errors import Forbidden
from batchscope.schemas.job import HOUR, Job
from batchscope.schemas.job_facts import checksum

# A total split by these is still a total: none names a person, a group, a job or a node.
_OF_TOTALS = frozenset(
    {"cluster", "schedd", "partition", "status", "state", "type", "age", "reason", "usage_model", "site", "resource"}
)


def jobs(viewer: Viewer, user: str | None = None) -> Where:
    """Selects the records that the viewer may see, and of those the user's, if one is named."""
    if viewer.is_admin:
        return {"user": user} if user else {}
    own: Where = {"user": viewer.user if viewer.user and user in (None, "", viewer.user) else []}
    if not viewer.accounts or user == viewer.user:
        return own
    return {"seen": Either(own, {"account": sorted(viewer.accounts)}), **({"user": user} if user else {})}


def sees_jobs_without_record(viewer: Viewer) -> bool:
    """Only a record says whose a job is."""
    return viewer.is_admin


def sees_nodes(viewer: Viewer) -> bool:
    """A node's state and its figures tell of all the jobs on it."""
    return viewer.is_admin


def shown(viewer: Viewer, job: Job) -> Job:
    """The record as a list may show it. A file in a user's folder does not prove that the job's samples are theirs."""
    if job.source != "samples" or viewer.is_admin:
        return job
    return structs.replace(job, **dict.fromkeys(job.from_samples), from_samples=(), revision=0)


def sees_samples_read(store: Store, viewer: Viewer, job: Job) -> bool:
    """Without a scheduler's record, only if the files in their folder account for every sample under the job's id.

    Ask after reading them, so that none can arrive in between.
    """
    if job.source != "samples" or viewer.is_admin:
        return True
    where = {"cluster": [job.cluster], "job": [job.job]}
    count, memory = 0, 0.0
    for metric in TASK.metrics:
        for row in store.minutes(MinuteSelection(metric, TASK.dimensions, where, (), Between(), HOUR)):
            count += row.statistic.count
            memory += row.statistic.sum if metric == "task.rss_bytes" else 0
    # A sum that is too large to be exact could hide another's samples.
    return memory < 2**62 and checksum(count, memory) == job.profile_checksum


def workloads(viewer: Viewer) -> Where:
    """Selects the workloads that the viewer may see."""
    return {} if viewer.is_admin else {"team": sorted(viewer.teams)}


def sees_team(viewer: Viewer, team: str) -> bool:
    return viewer.is_admin or team in viewer.teams


def check_team(viewer: Viewer, team: str) -> None:
    if not sees_team(viewer, team):
        raise Forbidden(f"team {team}", "you are not in it", "Ask an administrator to add you.")


def sees_whole(viewer: Viewer, family: Family, filters: Filters, by: Sequence[str]) -> bool:
    """Whether the viewer may see all that this question selects, whatever the ledger holds."""
    if viewer.is_admin or family.name == "daemon" or {*filters, *by} <= _OF_TOTALS:
        return True
    if "workload" in family.dimensions and "workload" in filters:
        return _sees_workloads(viewer, filters["workload"])
    # A site's counter may have an attribute called user, with any meaning, and has no such dimension.
    return any(name in family.dimensions for name in _own_filters(viewer, filters))


def statistics(
    store: Store, viewer: Viewer, family: Family, filters: Filters, by: Sequence[str], span: Between
) -> Selected | None:
    """The rows that answer a question, or None if there are none. Raises Forbidden unless the viewer may see them."""
    if sees_whole(viewer, family, filters, by):
        return job_filters.resolve(store, family, filters, span)
    scope = "job" in family.dimensions and (_own_filters(viewer, filters) or _scope_of_ids(store, viewer, filters))
    if not scope:
        raise refusal(viewer, family)
    has_workloads = "workload" in family.dimensions
    # A workload's clock can be an estimate, and it is its team that protects it.
    selected = job_filters.resolve(store, family, {**filters, **scope}, span, timed=not has_workloads)
    if selected and has_workloads:
        # Anyone can import a workload with any job's id.
        names = store.dimension_values(family.name, "workload", selected.where, jobs=selected.jobs)
        if not _sees_workloads(viewer, [*names, *filters.get("workload", ())]):
            cause = "they include a workload of a team that you are not in"
            raise Forbidden(f"{family.name} metrics", cause, "Filter by workload=TEAM/NAME, with one of your teams.")
        return selected._replace(where={**selected.where, "workload": names}) if names else None
    return selected


def refusal(viewer: Viewer, family: Family) -> Forbidden:
    cause = "you may see only your own jobs, your teams' workloads and cluster totals"
    return Forbidden(f"{family.name} metrics", cause, f"Filter by user={viewer.user}, or ask an administrator.")


def _sees_workloads(viewer: Viewer, names: Sequence[str]) -> bool:
    return all(sees_team(viewer, name.partition("/")[0]) for name in names)


def _scopes(viewer: Viewer) -> Filters:
    """Each of these filters alone selects only jobs that the viewer may see."""
    scopes = {"user": [viewer.user] if viewer.user else [], "account": sorted(viewer.accounts)}
    return {name: values for name, values in scopes.items() if values}


def _own_filters(viewer: Viewer, filters: Filters) -> Filters:
    scopes = _scopes(viewer).items()
    return {name: filters[name] for name, own in scopes if filters.get(name) and set(filters[name]) <= set(own)}


def _scope_of_ids(store: Store, viewer: Viewer, filters: Filters) -> Filters:
    """A scope that has a job with each of the ids, if there is one. Another job of the same id is then left out."""
    typed, clusters = filters.get("job", ()), filters.get("cluster")
    for name, own in _scopes(viewer).items():
        found = (job_filters.recorded(ledger.of(store), {name: own}, clusters, [job], Between()) for job in typed)
        if typed and name not in filters and all(found):
            return {name: own}
    return {}
