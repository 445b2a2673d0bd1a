import csv
import fcntl
import shutil
from collections import defaultdict
from pathlib import Path

import h5py
import numpy as np
import pytest

import batchscope
from batchscope.producers.slurm import files
from batchscope.runtime.settings import Settings
from batchscope.schemas.dead_letters import DeadLetter

BUNDLED = Path(batchscope.__file__).parent / "samples/slurm/alice"
GOOD = BUNDLED / "102_0_node01.h5"


def series_in(*paths):
    return [series for path in paths for batch in files.read(path, Settings()) for series in batch.series]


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


def test_step_with_only_node_series_is_no_fault():
    assert series_in(BUNDLED / "102_2_node01.h5") == []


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
        ("merged/job_102.h5", "merged by sh5util"),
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
