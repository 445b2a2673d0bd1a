"""The filters that lists and totals of jobs share."""

from msgspec import Struct

from batchscope.query import access
from batchscope.query.jobs import ids
from batchscope.query.viewer import Viewer
from batchscope.schemas.documents import Either, Where
from batchscope.schemas.errors import WrongUsage
from batchscope.schemas.job import SCHEDULERS

MAX_FILTER_LENGTH = 1000


class Selection(Struct, kw_only=True, frozen=True, omit_defaults=True):
    user: str | None = None
    status: str | None = None
    cluster: str | None = None
    scheduler: str | None = None
    account: str | None = None
    group: str | None = None
    # A job that waits for several partitions is in each.
    partition: str | None = None
    qos: str | None = None
    node: str | None = None
    # Words of the reason for which it waits or was held.
    reason: str | None = None
    # The id of a Slurm array or an HTCondor cluster.
    array: str | None = None
    # The id of a DAGMan job.
    dag: str | None = None


def where(viewer: Viewer, wanted: Selection) -> Where:
    """The records that match, of those that the viewer may see."""
    for name in Selection.__struct_fields__:
        if len(getattr(wanted, name) or "") > MAX_FILTER_LENGTH:
            raise WrongUsage(name, f"it is past the limit of {MAX_FILTER_LENGTH:,} characters", "Shorten it.")
    if wanted.scheduler and wanted.scheduler not in SCHEDULERS:
        raise WrongUsage("scheduler", f"{wanted.scheduler!r} is not known", "Use htcondor or slurm.")
    given: Where = {
        **{name: getattr(wanted, name) for name in ("cluster", "scheduler", "account", "group", "qos", "reason")},
        "status": (wanted.status or "").lower(),
        "partitions": wanted.partition,
        # HTCondor's nodes are known by their short names.
        "node_names": wanted.node and [wanted.node, wanted.node.partition(".")[0]],
        "array": wanted.array and Either(*ids.of_array(wanted.array)),
        "dag": wanted.dag and ids.of_dag(wanted.dag),
    }
    return {**{name: value for name, value in given.items() if value}, **access.jobs(viewer, wanted.user)}
