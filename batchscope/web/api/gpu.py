"""GPU workloads and their analysis."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from batchscope.processors.gpu.analysis.api import Options
from batchscope.query import access
from batchscope.query.gpu import reports as gpu_reports
from batchscope.query.gpu import workloads
from batchscope.query.viewer import Viewer
from batchscope.schemas.documents import Store
from batchscope.schemas.errors import NotFound
from batchscope.schemas.gpu_analysis import Average, Normalise
from batchscope.web.api import paging, replies
from batchscope.web.context import CurrentStore, CurrentViewer

router = APIRouter(tags=["GPU workloads"])

Number = Annotated[list[int] | None, Query(description="Only those with these numbers.")]


@router.get("/workloads")
def list_workloads(
    viewer: CurrentViewer,
    store: CurrentStore,
    team: str | None = None,
    job: str | None = None,
    limit: paging.Limit = 1000,
    token: paging.Token = None,
) -> Response:
    """`workloads`, the newest version of each that you may see, by team and name; and `next_token`."""
    paging.check_page(limit)
    where = dict(access.workloads(viewer))
    if team:
        access.check_team(viewer, team)
        where["team"] = [team]
    if job:
        where["job"] = [job]
    after = paging.read_token(token, where, str) if token else ""
    found = [version for version in workloads.latest_versions(store, where) if version.workload > after]
    next_token = paging.write_token(where, found[limit - 1].workload) if len(found) > limit else None
    return replies.as_json({"workloads": found[:limit], "next_token": next_token})


@router.get("/workloads/{team}/{name:path}/versions")
def list_versions(viewer: CurrentViewer, store: CurrentStore, team: str, name: str) -> Response:
    """`versions`, the oldest first."""
    return replies.as_json({"versions": _versions(store, viewer, team, name)})


@router.get("/workloads/{team}/{name:path}/analysis")
def get_analysis(
    viewer: CurrentViewer,
    store: CurrentStore,
    team: str,
    name: str,
    version: Annotated[int | None, Query(description="By default the newest.")] = None,
    kernel: Annotated[list[str] | None, Query(description="A kernel's name, or a part of some names.")] = None,
    dispatch: Number = None,
    gpu: Number = None,
    rank: Number = None,
    normalise: Normalise = "kernel",
    average: Average = "sums",
    top: Annotated[int, Query(ge=1, description="How many kernels to list.")] = 100,
) -> Response:
    """Top kernels, Speed-of-Light, the other tables and the roofline, as the `gpu` commands give them in JSON."""
    versions = _versions(store, viewer, team, name)
    chosen = [each for each in versions if version in (None, each.version)]
    if not chosen:
        raise NotFound(f"{team}/{name}@{version}", "there is no such version", f"The newest is {versions[-1].version}.")
    options = Options(
        tuple(kernel or ()), tuple(dispatch or ()), tuple(gpu or ()), tuple(rank or ()), normalise, average
    )
    return replies.as_json(gpu_reports.as_json(gpu_reports.of_version(store, chosen[-1], options), top))


def _versions(store: Store, viewer: Viewer, team: str, name: str) -> list[workloads.Version]:
    # No name is suggested: the closest could be another team's.
    access.check_team(viewer, team)
    if versions := workloads.all_versions(store, {"workload": f"{team}/{name}"}):
        return versions
    raise NotFound(f"{team}/{name}", "no workload has this name", "/api/v1/workloads lists the stored ones.")
