"""The GPU page: one workload, alone or beside a baseline."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from batchscope.processors.gpu.analysis import api
from batchscope.processors.gpu.analysis.times import plain_name
from batchscope.query import access
from batchscope.query.gpu import reports as gpu_reports
from batchscope.query.gpu import workloads
from batchscope.query.gpu.workloads import Version
from batchscope.schemas.documents import Store
from batchscope.schemas.errors import NotFound, WrongUsage
from batchscope.schemas.gpu_analysis import Analysis, Change, Comparison, KernelTime, Normalise
from batchscope.web.context import CurrentViewer
from batchscope.web.pages import gpu_charts
from batchscope.web.pages.optional_store import StoreIfAny
from batchscope.web.pages.render import page

TOP_KERNELS = 10
TOP_SLOWDOWNS = 5
# Less than this is within what two runs of one program differ by.
NOTABLE_PERCENT = 5

router = APIRouter(include_in_schema=False)


class KernelRow(NamedTuple):
    kernel: KernelTime
    change: Change | None


@router.get("/gpu")
def gpu_page(
    request: Request,
    viewer: CurrentViewer,
    store: StoreIfAny,
    workload: str = "",
    baseline: str = "",
    kernel: str = "",
    normalise: Normalise = "kernel",
) -> HTMLResponse:
    versions = workloads.all_versions(store, access.workloads(viewer)) if store else []
    if not store or not versions:
        return page(request, "no_workloads.html", 404 if workload else 200, viewer=viewer)
    current = _named(versions, workload) if workload else max(versions, key=lambda version: version.sent_us)
    before = _named(versions, baseline) if baseline else None

    options = api.Options(kernels=(kernel,) if kernel else (), normalise=normalise)
    analysis = _analysis(store, current, options)
    other = _analysis(store, before, options) if before and analysis else None
    choices = _choices(versions, [current, *filter(None, [before])])
    return page(
        request,
        "gpu.html",
        current=current,
        before=before,
        choices=[(reference, reference) for reference in choices.values()],
        workload=choices[current.label],
        baseline=choices[before.label] if before else "",
        kernel=kernel,
        normalise=normalise,
        analysis=analysis,
        other=other,
        **(_results(analysis, other) if analysis else {}),
    )


def _named(versions: Sequence[Version], reference: str) -> Version:
    """Looked up among the viewer's own, so that neither an answer nor a refusal tells of another team's."""
    name, number = workloads.split_version(reference)
    found = [each for each in versions if name in (each.workload, each.name) and number in (None, each.version)]
    if len({each.workload for each in found}) != 1:
        raise NotFound(reference, "it is not the TEAM/NAME of a workload that you can see", "The GPU page lists them.")
    return found[-1]


def _choices(versions: Sequence[Version], shown: Sequence[Version]) -> dict[str, str]:
    """By label, what a URL calls each workload's newest version, and the older ones of those that are shown."""
    newest = {version.workload: version.version for version in versions}
    return {
        version.label: version.workload if version.version == newest[version.workload] else version.label
        for version in sorted(versions, key=lambda version: (version.workload, -version.version))
        if version.version == newest[version.workload] or any(version.workload == each.workload for each in shown)
    }


def _analysis(store: Store, version: Version, options: api.Options) -> Analysis | None:
    """None if the filter matches no kernel."""
    try:
        return gpu_reports.of_version(store, version, options)
    except WrongUsage:
        if options.kernels:
            return None
        raise


def _results(analysis: Analysis, other: Analysis | None) -> dict[str, Any]:
    comparison = api.compare(analysis, other, NOTABLE_PERCENT) if other else None
    tables = comparison.tables if comparison else []
    return {
        "kernels": _kernel_rows(analysis, comparison),
        "changes": {(table.id, change.name): change for table in tables for change in table.metrics},
        "is_comparable": comparison and any(change.current and change.baseline for change in comparison.kernels),
        "warnings": (comparison or analysis).warnings,
        "charts": [*filter(None, (gpu_charts.speed_of_light(analysis, other), gpu_charts.roofline(analysis, other)))],
        "notable": NOTABLE_PERCENT,
    }


def _kernel_rows(analysis: Analysis, comparison: Comparison | None) -> list[KernelRow]:
    """The worst slowdowns are shown however little time their kernels take."""
    if comparison is None:
        return [KernelRow(kernel, None) for kernel in analysis.kernels[:TOP_KERNELS]]
    changes = {change.name: change for change in comparison.kernels}
    slower = {change.name for change in comparison.regressions[:TOP_SLOWDOWNS]}
    return [
        KernelRow(kernel, changes[plain_name(kernel.name)])
        for place, kernel in enumerate(analysis.kernels)
        if place < TOP_KERNELS or plain_name(kernel.name) in slower
    ]
