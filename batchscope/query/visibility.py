"""Which statistics a viewer may ask for. A question is answered whole or refused, and never narrowed in silence."""

from collections.abc import Sequence

from batchscope.query import job_filters
from batchscope.query.job_filters import Filters
from batchscope.query.viewer import Viewer
from batchscope.schemas.catalogue import Family
from batchscope.schemas.documents import Between, Store
from batchscope.schemas.errors import Forbidden

# A total split by these is still a total: none names a person, a group, a job or a node.
_OF_TOTALS = frozenset(
    {"cluster", "schedd", "partition", "status", "state", "type", "age", "reason", "usage_model", "site", "resource"}
)


def checked(store: Store, viewer: Viewer, family: Family, filters: Filters, by: Sequence[str]) -> Filters:
    """The filters to read with. Raises Forbidden unless they select only what the viewer may see."""
    if viewer.is_admin or family.name == "daemon" or {*filters, *by} <= _OF_TOTALS:
        return filters
    if "workload" in family.dimensions and _are_of_teams(filters.get("workload"), viewer):
        return filters
    # A site's counter may have an attribute called user, with any meaning.
    if viewer.user and {"user", "job"} & set(family.dimensions):
        if set(filters.get("user", ())) == {viewer.user}:
            return filters
        if "job" in filters and "user" not in filters and _owns(store, viewer.user, family, filters):
            # Another cluster may have someone else's job of the same id.
            return {**filters, "user": [viewer.user]}
    cause = "you may see only your own jobs, your teams' workloads and cluster totals"
    raise Forbidden(f"{family.name} metrics", cause, f"Filter by user={viewer.user}, or ask an administrator.")


def _are_of_teams(workloads: list[str] | None, viewer: Viewer) -> bool:
    return bool(workloads) and all(name.partition("/")[0] in viewer.teams for name in workloads or ())


def _owns(store: Store, user: str, family: Family, filters: Filters) -> bool:
    if "job" not in family.dimensions:
        return False
    named = {name: filters[name] for name in ("cluster", "job") if name in filters}
    asked = job_filters.resolve(store, family, named, Between())
    own = job_filters.resolve(store, family, {**named, "user": [user]}, Between())
    return asked is not None and own is not None and set(asked["job"]) <= set(own["job"])
