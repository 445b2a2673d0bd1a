"""Two analyses side by side, whatever tool versions and architectures they come from."""

from batchscope.processors.gpu.analysis.times import plain_name
from batchscope.schemas.gpu_analysis import Analysis, Change, Comparison, Doubt, Metric, TableChange


def compare(current: Analysis, baseline: Analysis, fail_over: float | None = None) -> Comparison:
    """`fail_over` is the percentage by which a kernel's time per call must grow to be a regression."""
    if (current.average, current.normalise) != (baseline.average, baseline.normalise):
        raise ValueError("Both sides must be analysed with the same averaging and normalisation")
    now, before = _time_per_call(current), _time_per_call(baseline)
    kernels = [_change(name, "ns", now.get(name), before.get(name)) for name in now | before]
    regressions = [
        kernel
        for kernel in kernels
        if fail_over is not None and kernel.percent is not None and kernel.percent > fail_over
    ]
    regressions.sort(key=lambda kernel: -(kernel.percent or 0))

    warnings = current.warnings + [Doubt(f"Baseline: {doubt.cause}", doubt.fix) for doubt in baseline.warnings]
    if not any(kernel.current and kernel.baseline for kernel in kernels):
        warnings.append(
            Doubt(
                "No kernel has a time in both workloads, so no regression can be found",
                "Compare with a profile of the same program.",
            )
        )
    return Comparison(current.average, current.normalise, kernels, _tables(current, baseline), regressions, warnings)


def _time_per_call(analysis: Analysis) -> dict[str, float]:
    sums: dict[str, tuple[float, int]] = {}
    for kernel in analysis.kernels:
        name = plain_name(kernel.name)
        total, count = sums.get(name, (0, 0))
        sums[name] = total + kernel.total_ns, count + kernel.count
    return {name: total / count for name, (total, count) in sums.items()}


def _tables(current: Analysis, baseline: Analysis) -> list[TableChange]:
    titles = {table.id: table.title for table in current.tables + baseline.tables}
    changes = []
    for number, title in titles.items():
        now, before = _metrics(current, number), _metrics(baseline, number)
        metrics = [
            _change(name, metric.unit, *(side[name].value if name in side else None for side in (now, before)))
            for name, metric in (now | before).items()
        ]
        changes.append(TableChange(number, title, metrics))
    return changes


def _metrics(analysis: Analysis, number: str) -> dict[str, Metric]:
    return {metric.name: metric for table in analysis.tables if table.id == number for metric in table.metrics}


def _change(name: str, unit: str, current: float | None, baseline: float | None) -> Change:
    if current is None or baseline is None:
        percent = None
    elif baseline:
        percent = 100 * (current - baseline) / abs(baseline)
    else:
        percent = None if current else 0.0
    return Change(name, unit, current, baseline, percent)
