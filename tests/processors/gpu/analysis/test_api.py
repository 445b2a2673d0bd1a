import csv
from dataclasses import replace
from functools import cache

import msgspec
import numpy as np
import pytest

from batchscope.processors.gpu.analysis.api import Options, analyse, by_kernel, compare, counters_needed, rates
from batchscope.producers.rocm.workload import load
from batchscope.schemas.dispatches import Workload
from batchscope.schemas.errors import BadInput, WrongUsage
from batchscope.schemas.gpu_analysis import Analysis, Total


@pytest.fixture
def sample(shared_data):
    return lambda name: _load(shared_data / "rocm" / name)


@cache
def _load(folder):
    return load(folder, counters_needed(Options()))


def made(durations, names=("a",), kernel=None, gpu=None, rank=None, **counters):
    count = len(durations)
    kernel, gpu, rank = (np.array(column or [0] * count, dtype=np.int64) for column in (kernel, gpu, rank))
    counters = {name: np.array(values, dtype=float) for name, values in counters.items()}
    ids, system = np.arange(count), {"gpu_arch": "gfx90a", "num_xcd": "1"}
    return Workload(list(names), kernel, ids, gpu, rank, ids, np.array(durations, dtype=float), counters, system)


def metrics(result, number="2.1"):
    return {metric.name: metric for table in result.tables if table.id == number for metric in table.metrics}


def column(folder, name):
    with (folder / "pmc_perf.csv").open() as file:
        return [row[name] for row in csv.DictReader(file)]


def test_report_2_across_tool_versions_common_metrics_are_compared_and_others_blank(sample):
    comparison = compare(analyse(sample("mi300x-vcopy"), Options()), analyse(sample("mi100-mixbench"), Options()), 5)
    rows = metrics(comparison)
    hits = rows["L2 Cache Hit Rate"]
    assert hits.percent == pytest.approx(100 * (hits.current / hits.baseline - 1))
    assert rows["VALU IOPs"].current > 0
    assert (rows["VALU IOPs"].baseline, rows["VALU IOPs"].percent) == (None, None)
    assert comparison.regressions == []
    assert "No kernel has a time in both" in comparison.warnings[-1].cause

    mean = Options(average="mean")
    same_gpu = metrics(compare(analyse(sample("mi200-vcopy"), mean), analyse(sample("mi200-mixbench"), mean)))
    assert same_gpu["VALU IOPs"].current == pytest.approx(427.03236)
    assert same_gpu["VALU FLOPs"].baseline == pytest.approx(7446.02413)


def test_regressions_go_by_time_per_call_across_spellings():
    before = made([100, 100, 100, 100], ["f(int) [clone .kd]", "g.kd", "gone"], [0, 1, 1, 2])
    now = made([104, 104, 150, 900], ["f(int) (.kd)", "g", "new"], [0, 0, 1, 2])
    sides = analyse(now, Options()), analyse(before, Options())
    assert [(each.name, each.percent) for each in compare(*sides, 3).regressions] == [("g", 50), ("f(int)", 4)]
    assert [each.name for each in compare(*sides, 4).regressions] == ["g"]
    assert {each.name for each in compare(*sides).kernels if each.percent is None} == {"gone", "new"}


def test_report_3_stored_results_are_those_of_the_command_line(sample):
    workload = sample("mi325x-fp8-gemm")
    stored = by_kernel(workload, Options(), 3)
    assert len(stored) == 3
    for kernel, analysis in stored.items():
        read_back = msgspec.json.decode(msgspec.json.encode(analysis), type=Analysis)
        assert read_back == analyse(workload, Options(kernels=(kernel,)))


def test_report_7_zero_cycles_blank_only_the_metrics_that_divide_by_them(sample):
    workload = sample("mi200-vcopy")
    broken = replace(workload, counters=workload.counters | {"GRBM_GUI_ACTIVE": np.zeros(3)})
    whole, rows = metrics(analyse(workload, Options())), metrics(analyse(broken, Options()))
    utilisations = {f"{unit} Utilization" for unit in ("SALU", "VALU", "MFMA", "VMEM", "Branch")}
    changed = {name for name in rows if rows[name] != whole[name]}
    assert changed == {"Active CUs", "Wavefront Occupancy", *utilisations}
    assert all(rows[name].value is None for name in changed)


@pytest.mark.parametrize("name", ["mi300x-vcopy-rocpd", "mi350-vcopy"])
def test_report_9_without_a_memory_clock_the_value_is_given_and_the_peak_blank(sample, name):
    analysis = analyse(sample(name), Options())
    reads = metrics(analysis)["L2-Fabric Read BW"]
    assert reads.value > 0 and (reads.peak, reads.percent_of_peak) == (None, None)
    assert any("max_mclk" in warning.fix for warning in analysis.warnings)
    assert any("max_sclk" in warning.fix for warning in analysis.warnings) == (name == "mi350-vcopy")

    corrected = analyse(sample(name), Options(overrides={"max_mclk": "1300", "max_sclk": "2100"}))
    assert metrics(corrected)["L2-Fabric Read BW"].peak == pytest.approx(5324.8)
    assert corrected.warnings == []


def test_report_11_every_dispatch_can_be_selected_by_its_id(sample, shared_data):
    folder = shared_data / "rocm/mi200-vcopy"
    rows = zip(*(column(folder, name) for name in ("Dispatch_ID", "Start_Timestamp", "End_Timestamp")), strict=True)
    for dispatch, start, end in rows:
        analysis = analyse(sample(folder.name), Options(dispatches=(int(dispatch),)))
        assert (analysis.dispatches, analysis.total_ns) == (1, int(end) - int(start))
    with pytest.raises(WrongUsage, match=r"dispatch 3: .* Choose from 0, 1, 2\."):
        analyse(sample(folder.name), Options(dispatches=(3,)))


def test_report_12_the_averaging_is_stated_and_the_spread_visible(sample, shared_data):
    folder = shared_data / "rocm/mi325x-torch-matmul"
    hits, misses = (np.array(column(folder, name), dtype=float) for name in ("TCC_HIT_sum", "TCC_MISS_sum"))
    each = 100 * hits / (hits + misses)
    for options, average, value in ((Options(), "sums", 76.5), (Options(average="mean"), "mean", 54.1)):
        analysis = analyse(sample(folder.name), options)
        rate = metrics(analysis)["L2 Cache Hit Rate"]
        assert (analysis.average, round(rate.value, 1)) == (average, value)
        assert (rate.min, rate.max) == pytest.approx((each.min(), each.max()))


@pytest.mark.parametrize(
    ("normalise", "sums", "mean"),
    [("kernel", 50, 50), ("wave", 20, 16.25), ("cycle", 2.5, 2.5 / 5 + 3 / 2), ("second", 25e6, 20e6)],
)
def test_normalisations(normalise, sums, mean):
    workload = made([1000, 3000], SQ_INSTS_SALU=[10, 90], SQ_WAVES=[1, 4], GRBM_GUI_ACTIVE=[10, 30])
    for average, expected in (("sums", sums), ("mean", mean)):
        salu = metrics(analyse(workload, Options(normalise=normalise, average=average)), "10.1")["SALU"]
        assert (salu.value, salu.unit) == (pytest.approx(expected), f"instructions per {normalise}")


def test_a_dispatch_that_lacks_a_counter_is_left_out_of_both_sums():
    workload = made([1, 1, 1], TCC_HIT_sum=[1, 5, 0], TCC_MISS_sum=[3, np.nan, 0])
    assert metrics(analyse(workload, Options()))["L2 Cache Hit Rate"].value == 25


def test_ranks_and_gpus_are_kept_apart_summed_and_filtered():
    workload = made([1, 2, 4, 8], ["copy", "copy_back"], [0, 1, 0, 1], gpu=[0, 1, 0, 0], rank=[0, 0, 1, 1])
    analysis = analyse(workload, Options())
    assert analysis.gpus == [Total(0, 0, 1, 1), Total(0, 1, 1, 2), Total(1, 0, 2, 12)]
    assert analysis.ranks == [Total(0, None, 2, 3), Total(1, None, 2, 12)]
    assert [each.dispatch for each in analysis.top_dispatches] == [3, 2, 1, 0]
    filters = Options(gpus=(0,)), Options(ranks=(0,)), Options(kernels=("copy",)), Options(kernels=("cop",))
    assert [analyse(workload, options).total_ns for options in filters] == [13, 3, 5, 15]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (Options(kernels=("z",)), "no kernel's name contains"),
        (Options(gpus=(1,), dispatches=(0,)), "no dispatches pass"),
        (Options(overrides={"dies": "8"}), "no metric uses that field"),
        (Options(overrides={"max_sclk": "2GHz"}), "not a number above 0"),
    ],
)
def test_wrong_options_are_named(options, message):
    with pytest.raises(WrongUsage, match=message):
        analyse(made([1, 1], gpu=[0, 1]), options)


def test_an_empty_workload_says_no_dispatches():
    with pytest.raises(BadInput, match="no dispatches"):
        analyse(made([]), Options())


def test_only_doubtful_workloads_get_warnings(sample):
    for name in ("mi200-mixbench", "mi100-mixbench", "mi300a-vcopy", "mi300x-vcopy", "rocprofv3-kernel-trace"):
        assert analyse(sample(name), Options()).warnings == []
    [rounded] = analyse(sample("mi300x-vcopy-rounded-times"), Options()).warnings
    assert "3 of 3 dispatches" in rounded.cause
    [beyond] = analyse(sample("mi200-vcopy"), Options(average="mean", overrides={"hbm_bw": "100"})).warnings
    assert "L2-Fabric Read BW is at 488% of peak" in beyond.cause


def test_ceilings_are_those_of_roofline_csv(sample):
    roofline = analyse(sample("mi200-vcopy"), Options()).roofline
    assert roofline.bandwidth == {"hbm": 1388.9302, "l2": 5018.2891, "l1": 9226.7266, "lds": 17717.834}
    assert (len(roofline.compute), roofline.compute["FP32"], roofline.compute["MFMA I8"]) == (7, 20941.971, 166402.27)


def test_rates_are_blank_where_a_counter_is_missing():
    amounts = rates(made([1, 1], TCC_EA_WRREQ_sum=[3, np.nan], TCC_EA_WRREQ_64B_sum=[1, 1]))
    np.testing.assert_equal(amounts["written_bytes"], [128, np.nan])
    np.testing.assert_equal(amounts["flops"], [np.nan, np.nan])
