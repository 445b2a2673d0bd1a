"""Every built-in number against what ROCm Compute Profiler 3.3.0 computed from the same files."""

import json
from functools import cache

import pytest

from batchscope.processors.gpu.analysis.api import Options, analyse, by_kernel, counters_needed
from batchscope.producers.rocm.workload import load

WORKLOADS = [
    "mi100-mixbench",
    "mi100-vcopy",
    "mi200-mixbench",
    "mi200-vcopy",
    "mi200-vcopy-roof-only",
    "mi200-vcopy-sq-only",
    "mi300a-vcopy",
    "mi300x-vcopy",
    "mi300x-vcopy-rocpd",
    "mi300x-vcopy-rounded-times",
    "mi325x-fp8-gemm",
    "mi325x-torch-matmul",
    "mi350-vcopy",
]
FIELDS = {"Avg": "value", "Min": "min", "Max": "max", "Peak": "peak", "Pct of Peak": "percent_of_peak"}
# Of these two we define the summary rows only.
PARTIAL_TABLES = {"16.3", "17.3"}
MEAN = Options(average="mean")


@cache
def read(folder):
    return load(folder, counters_needed(MEAN)), json.loads((folder / "expected.json").read_text())


def close(expected):
    return None if expected is None else pytest.approx(expected, rel=1e-6, abs=1e-12)


def known_difference(name, field, ours, theirs):
    upstream_divides_by_zero = theirs == "inf" and ours is None
    upstream_has_peaks_of_a_zero_clock = name == "mi350-vcopy" and field == "Peak" and theirs == 0 and ours is None
    return upstream_divides_by_zero or upstream_has_peaks_of_a_zero_clock


def differences(name, analysis, expected):
    ours = {table.id: {metric.name: metric for metric in table.metrics} for table in analysis.tables}
    found, compared = [], 0
    for title, rows in expected.items():
        number = title.split()[0]
        if number not in ours:
            continue
        assert ours[number].keys() <= rows.keys() if number in PARTIAL_TABLES else ours[number].keys() == rows.keys()
        for metric in ours[number].values():
            for field in FIELDS.keys() & rows[metric.name].keys():
                value, theirs = getattr(metric, FIELDS[field]), rows[metric.name][field]
                compared += 1
                if not known_difference(name, field, value, theirs) and value != close(theirs):
                    found.append((number, metric.name, field, value, theirs))
    assert compared > 50
    return found


@pytest.mark.parametrize("name", WORKLOADS)
def test_every_metric_equals_upstream(shared_data, name):
    workload, expected = read(shared_data / "rocm" / name)
    analysis = analyse(workload, MEAN)
    assert {table.id for table in analysis.tables} <= {title.split()[0] for title in expected["tables"]}
    assert differences(name, analysis, expected["tables"]) == []
    if "per_wave" in expected:
        per_wave = analyse(workload, Options(average="mean", normalise="wave"))
        assert differences(name, per_wave, expected["per_wave"]) == []
    if "per_kernel" in expected:
        kernels = by_kernel(workload, MEAN, 3)
        assert list(kernels) == list(expected["per_kernel"])
        for kernel, tables in expected["per_kernel"].items():
            assert differences(name, kernels[kernel], tables) == []


@pytest.mark.parametrize("name", WORKLOADS)
def test_top_kernels_equal_upstream(shared_data, name):
    workload, expected = read(shared_data / "rocm" / name)
    kernels = analyse(workload, MEAN).kernels
    assert [kernel.total_ns for kernel in kernels] == [close(row["Sum(ns)"]) for row in expected["top_kernels"]]
    assert {each.name: [each.count, each.mean_ns, each.median_ns, each.percent] for each in kernels} == {
        row["Kernel_Name"]: [close(row[column]) for column in ("Count", "Mean(ns)", "Median(ns)", "Pct")]
        for row in expected["top_kernels"]
    }


@pytest.mark.parametrize("name", WORKLOADS)
def test_roofline_equals_upstream_with_its_later_line_size(shared_data, name):
    workload, expected = read(shared_data / "rocm" / name)
    points = {point.kernel: point for point in analyse(workload, MEAN).roofline.points}
    if workload.system["gpu_arch"] == "gfx908":
        assert not points and not expected.get("roofline")
        return
    # Upstream 3.7 corrected the L1 and L2 line from 64 to 128 bytes on these.
    line = 2 if workload.system["gpu_arch"] in ("gfx942", "gfx950") else 1
    assert points.keys() == {row["kernel"] for row in expected["roofline"]}
    for row in expected["roofline"]:
        point = points[row["kernel"]]
        # Upstream writes 0 where we leave a blank: for no time, no bytes or no counter.
        assert (point.gflops or 0) == close(row["gflops"])
        for level, factor in (("l1", line), ("l2", line), ("hbm", 1)):
            assert (point.intensity[level] or 0) * factor == close(row[f"ai_{level}"])


@pytest.mark.parametrize("name", ["mi325x-fp8-gemm", "mi325x-torch-matmul"])
def test_report_8_a_wrong_die_count_warns_and_the_offered_flags_correct_it(shared_data, name):
    folder = shared_data / "rocm" / name
    workload, _ = read(folder)
    [warning] = analyse(workload, MEAN).warnings
    assert "die count" in warning.cause
    overrides = dict(word.rstrip(".").split("=") for word in warning.fix.split() if "=" in word)
    corrected = analyse(workload, Options(average="mean", overrides=overrides))
    expected = json.loads((folder / "expected-corrected-sysinfo.json").read_text())
    assert differences(name, corrected, expected["tables"]) == []
    assert corrected.warnings == []

    [remaining] = analyse(workload, Options(overrides={"num_xcd": "8"})).warnings
    assert remaining.fix == "Add --override total_l2_chan=128 --override num_hbm_channels=128."
