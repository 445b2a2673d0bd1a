"""The GPU page: one workload, alone or beside a baseline."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from fastapi import Request
from fastapi.responses import HTMLResponse

from batchscope.processors.gpu.analysis import api
from batchscope.processors.gpu.analysis.times import plain_name
from batchscope.query import access
from batchscope.query.gpu import reports as gpu_reports
from batchscope.query.gpu import workloads
from batchscope.query.gpu.workloads import Version
from batchscope.schemas.documents import Store
from batchscope.schemas.errors import NotFound, WrongUsage
from batchscope.schemas.gpu_analysis import Analysis, Change, Comparison, KernelTime, Normalise, Table
from batchscope.web.context import CurrentViewer
from batchscope.web.pages import gpu_charts
from batchscope.web.pages.optional_store import StoreIfAny
from batchscope.web.pages.render import page, pages

TOP_KERNELS = 10
TOP_SLOWDOWNS = 5
TOP_CHANGES = 8
# The tables under their names, by the first part of the profiler's number.
_GROUPS = {"2": "Speed-of-Light", "7": "Wavefronts", "10": "Instruction mix", "12": "Local data share"}
_GROUPS |= dict.fromkeys(("13", "14", "16", "17"), "Caches")
_OTHER_TABLES = "Other metrics"
# Less than this is within what two runs of one program differ by.
NOTABLE_PERCENT = 5

router = pages()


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
    dispatch: str = "",
    gpu: str = "",
    rank: str = "",
) -> HTMLResponse:
    versions = workloads.all_versions(store, access.workloads(viewer)) if store else []
    if not store or not versions:
        return page(request, "no_workloads.html", 404 if workload else 200, viewer=viewer)
    current = _named(versions, workload) if workload else max(versions, key=lambda version: version.sent_us)
    before = _named(versions, baseline) if baseline else None

    typed = {"dispatch": dispatch.strip(), "gpu": gpu.strip(), "rank": rank.strip()}
    dispatches, gpus, ranks = (gpu_reports.parse_ids(name, [text] if text else ()) for name, text in typed.items())
    options = api.Options((kernel,) if kernel else (), dispatches, gpus, ranks, normalise)
    analysis, problem = _analysis(store, current, options)
    other, its_problem = _analysis(store, before, options) if before and analysis else (None, None)
    choices = _choices(versions, [current, *filter(None, [before])])
    # A version that the address names stays in every link, even while it is the newest.
    for reference, version in ((workload, current), (baseline, before)):
        if version and workloads.split_version(reference)[1] is not None:
            choices[f"pinned {version.label}"] = version.label

    def chosen(reference: str, version: Version) -> str:
        return choices[version.label] if workloads.split_version(reference)[1] is None else version.label

    return page(
        request,
        "gpu.html",
        current=current,
        before=before,
        choices=[(reference, reference) for reference in sorted(set(choices.values()))],
        workload=chosen(workload, current),
        baseline=chosen(baseline, before) if before else "",
        typed=typed,
        problem=problem or its_problem,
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


def _analysis(store: Store, version: Version, options: api.Options) -> tuple[Analysis | None, WrongUsage | None]:
    """Or else why nothing passes the filters."""
    try:
        return gpu_reports.of_version(store, version, options), None
    except WrongUsage as error:
        if options.kernels or options.dispatches or options.gpus or options.ranks:
            return None, error
        raise


def _results(analysis: Analysis, other: Analysis | None) -> dict[str, Any]:
    comparison = api.compare(analysis, other, NOTABLE_PERCENT) if other else None
    tables = comparison.tables if comparison else []
    changes = {(table.id, change.name): change for table in tables for change in table.metrics}
    moved = sorted(
        (key for key, change in changes.items() if _is_notable(change)), key=lambda key: -_factor(changes[key])
    )
    groups: dict[str, list[Table]] = {name: [] for name in (*_GROUPS.values(), _OTHER_TABLES)}
    for table in analysis.tables:
        if any(metric.value is not None for metric in table.metrics):
            groups[_GROUPS.get(table.id.partition(".")[0], _OTHER_TABLES)].append(table)
    return {
        "groups": {name: own for name, own in groups.items() if own},
        "changed_most": moved[:TOP_CHANGES],
        "gone": [change for change in (comparison.kernels if comparison else ()) if change.current is None][
            :TOP_KERNELS
        ],
        "kernels": _kernel_rows(analysis, comparison),
        "changes": changes,
        "is_comparable": comparison and any(change.current and change.baseline for change in comparison.kernels),
        "warnings": (comparison or analysis).warnings,
        "charts": [*filter(None, (gpu_charts.speed_of_light(analysis, other), gpu_charts.roofline(analysis, other)))],
        "notable": NOTABLE_PERCENT,
    }


def _is_notable(change: Change) -> bool:
    return abs(change.percent or 0) > NOTABLE_PERCENT


def _factor(change: Change) -> float:
    """A half is as large a change as a double."""
    low, high = sorted((abs(change.current or 0), abs(change.baseline or 0)))
    return high / low if low else math.inf


def _kernel_rows(analysis: Analysis, comparison: Comparison | None) -> list[KernelRow]:
    """The worst slowdowns and some new kernels are shown however little time their kernels take."""
    if comparison is None:
        return [KernelRow(kernel, None) for kernel in analysis.kernels[:TOP_KERNELS]]
    changes = {change.name: change for change in comparison.kernels}
    slower = {change.name for change in comparison.regressions[:TOP_SLOWDOWNS]}
    slower.update([change.name for change in comparison.kernels if change.baseline is None][:TOP_KERNELS])
    return [
        KernelRow(kernel, changes[plain_name(kernel.name)])
        for place, kernel in enumerate(analysis.kernels)
        if place < TOP_KERNELS or plain_name(kernel.name) in slower
    ]
