import csv
import fcntl
import shutil
import sqlite3
from collections import defaultdict
from pathlib import Path

import h5py
import numpy as np
import pytest

import batchscope
from batchscope.processors.minutes.fold import MinuteFold
from batchscope.producers.files.paths import read
from batchscope.producers.slurm import files
from batchscope.runtime.settings import Settings
from batchscope.schemas.dead_letters import DeadLetter
from batchscope.schemas.statistics import StatBatch
from tests.support.condor import only
from tests.support.minutes import assert_same, latest

BUNDLED = Path(batchscope.__file__).parent / "samples/slurm/alice"
GOOD = BUNDLED / "102_0_node01.h5"


def series_in(*paths, family="task"):
    batches = [batch for path in paths for batch in files.read(path, Settings())]
    return [series for batch in batches if batch.family == family for series in batch.series]


def statistics_of(*paths):
    fold = MinuteFold(sqlite3.connect(":memory:"), Settings(), logged=False)
    results = [result for path in paths for result in fold.apply(list(read([path], Settings()))).results]
    results = only(StatBatch, results)
    return latest(r for r in results if r.family == "task") | latest(r for r in results if r.family == "node")


def values_of(all_series, metric):
    values = np.concatenate([series.values[metric] for series in all_series if metric in series.values])
    return values[np.isfinite(values)]


def refusal_of(path):
    (letter,) = files.read(path, Settings())
    assert isinstance(letter, DeadLetter)
    assert str(letter).startswith(f"{path}: ")
    assert "\n" not in str(letter)
    return letter.reason


def test_recognises_hdf5_alone():
    assert files.recognises(GOOD.read_bytes()[:4096])
    assert not files.recognises(b"Step,Node,Series")
    assert not files.recognises(b"")


def test_known_loads_are_recovered():
    # For 130 s, task 0 used a tenth of a core, task 1 grew by 1 MiB/s and task 2 wrote 2 MiB/s.
    cpu, memory, io = series_in(GOOD)
    assert cpu.dimensions == {"cluster": "mypool", "job": "102", "step": "0", "instance": "node01", "task": "0"}
    assert np.nansum(cpu.values["task.cpu_seconds"]) == pytest.approx(13.03, rel=0.03)
    assert np.nanmean(cpu.values["task.cpu_cores"]) == pytest.approx(0.1, rel=0.03)
    assert np.median(np.diff(memory.values["task.rss_bytes"]) / np.diff(memory.seconds)) == pytest.approx(2**20, 0.01)
    assert np.nansum(io.values["task.write_bytes"]) == pytest.approx(260 * 2**20, rel=0.03)


@pytest.mark.parametrize(("release", "job"), [(".", "101"), (".", "111"), ("slurm-26.05", "302")])
def test_samples_equal_the_extract_of_sh5util(shared_data, release, job):
    folder = shared_data / "slurm" / release
    extract = defaultdict(list)
    with (folder / f"csv/{job}-E-series-Tasks.csv").open() as lines:
        for row in csv.DictReader(lines):
            extract[row["Step"], row["Node"], row["Series"], int(row["EpochTime"])].append(row)
    seen = []
    for series in series_in(*folder.glob(f"profile/*/{job}_*.h5")):
        for index, second in enumerate(series.seconds):
            seen.append((*(series.dimensions[name] for name in ("step", "instance", "task")), second))
            rows = extract[seen[-1]]
            cpu = sum(float(row["CPUTime"]) for row in rows) if index else np.nan
            assert series.values["task.cpu_seconds"][index] == pytest.approx(cpu, abs=1e-5, nan_ok=True)
            assert series.values["task.rss_bytes"][index] == 1024 * max(int(row["RSS"]) for row in rows)
    assert sorted(seen) == sorted(extract)


def test_very_short_step_gives_its_power_and_no_rates():
    assert series_in(BUNDLED / "102_2_node01.h5") == []
    assert [list(series.values) for series in series_in(BUNDLED / "102_2_node01.h5", family="node")] == [
        ["node.power_watts"]
    ]


@pytest.mark.parametrize("release", [".", "slurm-26.05"])
def test_known_node_loads_are_recovered_and_no_gpu_values(shared_data, release):
    paths = list((shared_data / "slurm" / release).glob("profile/*/?02_*.h5"))
    nodes = series_in(*paths, family="node")
    watts = values_of(nodes, "node.power_watts")
    assert 200 <= watts.min() < 205 < 255 < watts.max() <= 259
    loads = {"reads": 4, "writes": 2, "read_bytes": 4 * 2**20, "write_bytes": 2**20}
    for name, load in loads.items():
        rates = values_of(nodes, f"node.lustre_{name}_per_second")
        assert np.median(rates) == load
        assert rates.mean() == pytest.approx(load, rel=0.05)
        assert rates.max() <= 2 * load
    assert not [metric for series in series_in(*paths) + nodes for metric in series.values if "gpu" in metric]


def test_known_task_loads_of_the_later_release(shared_data):
    cpu, memory, io = series_in(shared_data / "slurm/slurm-26.05/profile/alice/302_0_node01.h5")
    # Each lacks the first of its 35 intervals.
    assert np.nansum(cpu.values["task.cpu_seconds"]) == pytest.approx(3.57, rel=0.05)
    assert np.median(np.diff(memory.values["task.rss_bytes"]) / np.diff(memory.seconds)) == pytest.approx(2**20, 0.01)
    assert np.nansum(io.values["task.write_bytes"]) == pytest.approx(140 * 2**20, rel=0.05)
    assert np.nansum(io.values["task.read_bytes"]) == pytest.approx(70 * 2**20, rel=0.05)


def test_swapped_network_fields_give_the_datagrams_that_were_sent():
    # Two tasks each sent 32 datagrams of 32 KiB a second over one loopback interface.
    nodes = series_in(BUNDLED / "102_1_node01.h5", family="node")
    assert np.median(values_of(nodes, "node.network_sent_bytes_per_second")) == pytest.approx(2 * 2**20, rel=0.01)
    assert values_of(nodes, "node.network_sent_packets_per_second").min() == 64


@pytest.mark.parametrize(("release", "job"), [(".", 102), ("slurm-26.05", 302)])
def test_merged_file_and_extracts_give_the_same_and_count_once(shared_data, release, job):
    folder = shared_data / "slurm" / release
    steps, merged = sorted(folder.glob(f"profile/*/{job}_*.h5")), folder / f"merged/job_{job}.h5"
    extracts = sorted(folder.glob(f"csv/{job}-E-series-*.csv"))
    expected = statistics_of(*steps)
    assert_same(statistics_of(merged), expected)
    assert_same(statistics_of(*steps, merged, *extracts), expected)
    from_extracts = statistics_of(*extracts)
    assert len({metric for _, _, metric in from_extracts}) >= 9
    for key, found in from_extracts.items():
        assert found[:4] == pytest.approx(expected[key][:4], rel=1e-4, abs=100 if "bytes" in key[2] else 1e-4), key


def test_jobs_that_share_a_node_keep_their_own_memory_and_do_not_add_up_its_power(shared_data):
    rows = statistics_of(*shared_data.glob("slurm/profile/alice/*.h5"))
    power = {key: row for key, row in rows.items() if key[2] == "node.power_watts"}
    # Two slurmd on one host are two nodes, and no job is charged with either.
    assert {key[0] for key in power} == {("mypool",), ("mypool", "node01"), ("mypool", "node02")}
    assert all(200 <= row[4] <= 259 for key, row in power.items() if len(key[0]) == 2)
    # For 70 s, these elements of an array grew by 0.2, 0.3 and 0.4 MiB a second.
    for job, growth in {"111": 0.2, "112": 0.3, "103": 0.4}.items():
        memory = [row for key, row in rows.items() if key[::2] == (("mypool", job), "task.rss_bytes")]
        grown = max(row[2] for row in memory) - min(row[1] for row in memory)
        assert grown == pytest.approx(70 * growth * 2**20, rel=0.15)


def test_each_run_of_a_requeued_job_is_kept_with_no_rate_across_the_gap(tmp_path):
    again = shutil.copy(GOOD, tmp_path / GOOD.name)
    with h5py.File(again, "r+") as file:
        for name in ("Tasks/0", "Tasks/1", "Tasks/2", "Energy", "Filesystem", "Network"):
            file["node01"][name]["EpochTime"] -= 3600
    one = statistics_of(GOOD)
    earlier = {(entity, minute - 3600, metric): row for (entity, minute, metric), row in one.items()}
    assert_same(statistics_of(again, GOOD), one | earlier)


def test_merged_file_takes_its_job_from_the_name_or_the_setting(shared_data, tmp_path):
    path = shutil.copy(shared_data / "slurm/merged/job_101.h5", tmp_path / "profile.h5")
    assert "name does not give the job" in refusal_of(path)
    assert next(files.read(path, Settings(job="9"))).series[0].dimensions["job"] == "9"


@pytest.mark.parametrize("group", ["Node_node01/Time Series/Task_0", "Step_0/Nodes"])
def test_layout_before_15_08_is_named(tmp_path, group):
    with h5py.File(tmp_path / GOOD.name, "w") as file:
        file.create_group(group)
    assert "before 15.08" in refusal_of(tmp_path / GOOD.name)


def test_lustre_table_named_network_is_told_by_its_fields(tmp_path):
    path = shutil.copy(GOOD, tmp_path / GOOD.name)
    with h5py.File(path, "r+") as file:
        del file["node01/Network"]
        file.move("node01/Filesystem", "node01/Network")
    assert np.median(values_of(series_in(path, family="node"), "node.lustre_reads_per_second")) == 4


def test_numbered_batch_step_and_underscored_node(tmp_path):
    path = shutil.copy(GOOD, tmp_path / "7_4294967291_gpu_a.rack_2.h5")
    with h5py.File(path, "r+") as file:
        file.move("node01", "gpu_a.rack_2")
    dimensions = series_in(path)[0].dimensions
    assert (dimensions["job"], dimensions["step"], dimensions["instance"]) == ("7", "batch", "gpu_a.rack_2")


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("damaged/live-copy_102_0_node01.h5", "truncated"),
        ("slurm-26.05/damaged/live-copy_302_batch_node01.h5", "truncated"),
        ("damaged/live-copy_104_0_node01.h5", "no tables"),
        ("profile/bob/106_0_node01.h5", "no tables"),
        ("profile/1_0_absent.h5", "No such file"),
    ],
)
def test_unusable_capture_is_refused_for_its_own_reason(shared_data, name, reason):
    assert reason in refusal_of(shared_data / "slurm" / name)


def test_locked_file_is_refused(tmp_path):
    path = shutil.copy(GOOD, tmp_path / GOOD.name)
    with path.open("r+b") as writer:
        fcntl.flock(writer, fcntl.LOCK_EX)  # the lock that HDF5 holds for a writer
        assert "locked" in refusal_of(path)
    assert series_in(path)


def test_misnamed_file_is_refused(tmp_path):
    assert "name does not give" in refusal_of(shutil.copy(GOOD, tmp_path / "profile.h5"))


def test_other_hdf5_file_is_refused(tmp_path):
    with h5py.File(tmp_path / GOOD.name, "w") as file:
        file["weights"] = [1.0, 2.0]
    assert "not a profile" in refusal_of(tmp_path / GOOD.name)


def test_file_from_the_future_is_refused(tmp_path):
    path = shutil.copy(GOOD, tmp_path / GOOD.name)
    with h5py.File(path, "r+") as file:
        file["node01/Tasks/1"]["EpochTime"] += 2**32
    assert "future" in refusal_of(path)


def test_damage_anywhere_gives_no_exception(tmp_path):
    content, path, refused = GOOD.read_bytes(), tmp_path / GOOD.name, 0
    for start in range(8, len(content), 499):
        path.write_bytes(content[:start] + b"\xff" * 64 + content[start + 64 :])
        refused += any(isinstance(item, DeadLetter) for item in files.read(path, Settings()))
    assert refused
