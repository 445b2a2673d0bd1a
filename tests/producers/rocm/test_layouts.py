import csv
import gzip
import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import asdict

import numpy as np
import pytest

from batchscope.producers.files import paths
from batchscope.producers.rocm.workload import load
from batchscope.runtime.settings import Settings
from batchscope.schemas import workloads
from tests.support.rocm import WIDE_CAPTURES, events_of, refusal_of, write_workload

LONG_HEADER = "Dispatch_ID,GPU_ID,Kernel_Name,Start_Timestamp,End_Timestamp,Counter_Name,Counter_Value\n"


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def names_of(workload):
    return [workload.kernel_names[kernel] for kernel in workload.kernel]


@pytest.mark.parametrize("capture", [*WIDE_CAPTURES, "mi100-mixbench", "mi200-mixbench", "mi300x-vcopy-rocpd"])
def test_kernel_times_are_those_of_upstream(shared_data, capture):
    folder = shared_data / "rocm" / capture
    workload = load(folder, counters=())
    expected = json.loads((folder / "expected.json").read_text())["top_kernels"]
    assert expected
    for kernel in expected:
        durations = workload.duration_ns[workload.kernel == workload.kernel_names.index(kernel["Kernel_Name"])]
        assert (len(durations), durations.sum()) == (kernel["Count"], pytest.approx(kernel["Sum(ns)"], rel=1e-9))
    assert workload.counters == {}


def test_version_1_takes_the_names_of_version_3(shared_data):
    folder = shared_data / "rocm/mi200-mixbench"
    workload = load(folder, {"Arch_VGPR", "Grid_Size", "SQ_LEVEL_WAVES/SQ_ACCUM_PREV_HIRES", "NOT_RECORDED"})
    rows, levels = rows_of(folder / "pmc_perf.csv"), rows_of(folder / "SQ_LEVEL_WAVES.csv")
    assert {name: values.tolist() for name, values in workload.counters.items()} == {
        "Arch_VGPR": [int(row["vgpr"]) for row in rows],
        "Grid_Size": [int(row["grd"]) for row in rows],
        "SQ_LEVEL_WAVES/SQ_ACCUM_PREV_HIRES": [int(row["SQ_ACCUM_PREV_HIRES"]) for row in levels],
    }
    assert workload.system.items() >= {"gpu_arch": "gfx90a", "cu_per_gpu": "104", "max_sclk": "1700"}.items()


def test_row_per_counter_becomes_a_column_per_counter(shared_data):
    folder = shared_data / "rocm/mi300x-vcopy-rocpd"
    workload = load(folder)
    expected = {(row["Counter_Name"], row["Dispatch_ID"]): row for row in rows_of(folder / "pmc_perf.csv")}
    assert workload.dispatch.tolist() == [1, 2, 3]
    for (counter, dispatch), row in expected.items():
        name = counter.replace("TCC_EA0_", "TCC_EA_").replace("_ACCUM", "/SQ_ACCUM_PREV_HIRES")
        assert workload.counters[name][int(dispatch) - 1] == float(row["Counter_Value"])
    assert "max_mclk" not in workload.system


@pytest.mark.parametrize(
    ("capture", "file", "dispatches", "kernels", "system"),
    [
        ("rocprofv3-counters", "hit_rate_counter_collection.csv", 241, 30, {"gpu_arch": "gfx950", "max_sclk": "2200"}),
        ("rocprofv3-kernel-trace", "66960_kernel_trace.csv", 70, 16, {"cu_per_gpu": "304", "num_xcd": "8"}),
        ("mi350-per-pass-sample", "results_pmc_perf_12.csv", 3, 1, {"gpu_arch": "gfx950", "num_hbm_channels": "128"}),
    ],
)
def test_format_samples_are_read(shared_data, capture, file, dispatches, kernels, system):
    folder = shared_data / "rocm" / capture
    workload = workloads.joined(events_of(folder))
    rows = sorted(rows_of(folder / file), key=lambda row: int(row.get("Dispatch_Id") or row["Dispatch_ID"]))
    assert (len(workload.kernel), len(workload.kernel_names), set(workload.gpu)) == (dispatches, kernels, {2})
    assert names_of(workload) == [row["Kernel_Name"] for row in rows]
    assert workload.duration_ns.tolist() == [int(row["End_Timestamp"]) - int(row["Start_Timestamp"]) for row in rows]
    assert workload.system.items() >= system.items()
    for number, row in enumerate(rows):
        grid = row.get("Grid_Size") or np.prod([int(row[f"Grid_Size_{axis}"]) for axis in "XYZ"])
        assert workload.counters["Grid_Size"][number] == int(grid)
        if "Counter_Name" in row:
            assert workload.counters[row["Counter_Name"]][number] == float(row["Counter_Value"])


def test_passes_are_merged_and_a_counter_that_a_dispatch_lacks_is_nan(tmp_path):
    (write_workload(tmp_path, []) / "pmc_perf.csv").unlink()
    (tmp_path / "results_0.csv").write_text(LONG_HEADER + "0,2,a,100,110,X,9\n0,2,a,100,110,X,1\n1,2,b,200,220,X,2\n")
    (tmp_path / "results_1.csv.gz").write_bytes(gzip.compress(f"{LONG_HEADER}0,2,a,900,990,Y,3\n".encode()))
    (tmp_path / "results_2.csv").write_text(LONG_HEADER)
    workload = load(tmp_path)
    np.testing.assert_equal(workload.counters, {"X": [1, 2], "Y": [3, np.nan]})
    assert (workload.start_ns.tolist(), workload.duration_ns.tolist()) == ([100, 200], [10, 20])
    (tmp_path / "results_2.csv").write_text(LONG_HEADER.replace(",Counter_Value", ""))
    assert "results_2.csv: it has no column Counter_Value" in refusal_of(tmp_path)


def test_gzip_changes_nothing_and_a_cut_file_is_refused(tmp_path):
    folder = write_workload(tmp_path, [("a", 0, n, n + 1, n) for n in range(500)], ["SQ_WAVES"])
    plain, content_hash = asdict(load(folder)), events_of(folder)[0].content_hash
    for path in list(folder.iterdir()):
        path.with_suffix(".csv.gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    np.testing.assert_equal(asdict(load(folder)), plain)
    assert events_of(folder)[0].content_hash == content_hash
    (folder / "pmc_perf.csv.gz").write_bytes((folder / "pmc_perf.csv.gz").read_bytes()[:-200])
    assert "pmc_perf.csv.gz: " in refusal_of(folder)


def test_rocpd_database_is_refused_with_the_way_to_convert_it(tmp_path):
    with closing(sqlite3.connect(tmp_path / "7_results.db")) as database:
        database.execute("CREATE TABLE rocpd_info_node_1 (hostname)")
    command = f"rocpd convert -i {tmp_path}/7_results.db --output-format csv"
    assert command in refusal_of(tmp_path)
    for path in (tmp_path, tmp_path / "7_results.db"):
        (letter,) = paths.read([path], Settings())
        assert command in letter.fix


def test_either_spelling_of_the_gpu_column_is_read(shared_data, tmp_path):
    """https://github.com/ROCm/rocprofiler-compute/issues/230"""
    folder = shared_data / "rocm/mi300a-vcopy"
    shutil.copy(folder / "sysinfo.csv", tmp_path)
    (tmp_path / "pmc_perf.csv").write_text((folder / "pmc_perf.csv").read_text().replace("GPU_ID", "gpu-id"))
    assert load(folder, ()).gpu.tolist() == load(tmp_path, ()).gpu.tolist() == [11995] * 3


def test_timestamp_file_without_its_column_is_named(tmp_path, caplog):
    """https://github.com/ROCm/rocprofiler-compute/issues/32"""
    (write_workload(tmp_path, [("a", 0, 1, 2)]) / "timestamps.csv").write_text("Index,KernelName,EndNs\n0,a,30\n")
    assert load(tmp_path).duration_ns.tolist() == [1]
    assert "timestamps.csv: it has no column BeginNs" in caplog.text
    (tmp_path / "pmc_perf.csv").write_text("Index,KernelName,gpu-id\n0,a,0\n")
    assert "timestamps.csv: it has no column BeginNs." in refusal_of(tmp_path)
    (tmp_path / "timestamps.csv").write_text("Index,KernelName,BeginNs,EndNs\n0,a,10,30\n")
    assert load(tmp_path).duration_ns.tolist() == [20]


def test_filter_that_matched_nothing_gives_no_dispatches(shared_data):
    """https://github.com/ROCm/rocprofiler-compute/issues/294"""
    assert "the workload has no dispatches" in refusal_of(shared_data / "rocm/mi200-no-dispatches")


def test_long_names_stay_whole_and_the_input_is_untouched(shared_data, tmp_path):
    """https://github.com/ROCm/rocprofiler-compute/issues/193"""
    folder = shutil.copytree(shared_data / "rocm/mi325x-torch-matmul", tmp_path / "copy")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    names = names_of(workloads.joined(events_of(folder)))
    assert names == [row["Kernel_Name"] for row in rows_of(folder / "pmc_perf.csv")]
    assert max(map(len, names)) == 5172
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_no_roofline_file_is_no_cause_for_a_warning(shared_data, caplog):
    """https://github.com/ROCm/rocprofiler-compute/issues/313"""
    assert events_of(shared_data / "rocm/mi300x-vcopy")[-1].manifest.ceilings == []
    assert not caplog.records


@pytest.mark.parametrize("file", ["pmc_perf.csv", "sysinfo.csv"])
@pytest.mark.parametrize(
    "saved",
    [lambda text: text.replace(",", ";").encode(), lambda text: text.encode("utf-16"), lambda t: f"A,,\n{t}".encode()],
    ids=["semicolons", "utf-16", "title"],
)
def test_spreadsheet_forms_are_refused_and_not_misread(tmp_path, file, saved):
    path = write_workload(tmp_path, [("a", 0, 1, 2)]) / file
    path.write_bytes(saved(path.read_text()))
    assert refusal_of(tmp_path).startswith(f"{path}: ")
