import csv
import shutil

import numpy as np
import pytest

from batchscope.producers.rocm import workload
from batchscope.schemas import codec, topics
from tests.support.rocm import DATE_SECONDS, events_of, refusal_of, write_workload

ONE_DISPATCH = [("copy", 0, 100, 200)]


def test_every_counter_and_name_survives_encoding(shared_data):
    folder = shared_data / "rocm/mi325x-torch-matmul"
    event, last = (codec.decode(topics.WORKLOADS, codec.encode(event), "test") for event in events_of(folder))
    for file, prefix in (("pmc_perf.csv", ""), ("SQ_LEVEL_WAVES.csv", "SQ_LEVEL_WAVES/")):
        rows = list(csv.DictReader((folder / file).read_text().splitlines()))
        assert [event.chunk.kernel_names[kernel] for kernel in event.chunk.kernel] == [r["Kernel_Name"] for r in rows]
        counters = [name for name in rows[0] if name.startswith(("SQ", "TC", "TA_", "TD_", "GRBM", "CP", "SPI"))]
        if not prefix:
            counters.remove("SQ_ACCUM_PREV_HIRES")
        assert counters
        for name in counters:
            assert event.counters[prefix + name.replace("TCC_EA0_", "TCC_EA_")].tolist() == [
                float(row[name]) for row in rows
            ]
    assert (last.key, last.manifest.dispatches) == ("default/mi325x-torch-matmul", 70)
    assert last.manifest.system["gpu_arch"] == "gfx942"


def test_ceilings_are_kept(shared_data):
    folder = shared_data / "rocm/mi200-vcopy"
    devices = csv.DictReader((folder / "roofline.csv").read_text().splitlines())
    ceilings = events_of(folder)[-1].manifest.ceilings
    assert [device["HBMBw"] for device in ceilings] == [float(device["HBMBw"]) for device in devices]


def test_wide_rows_and_long_names_are_cut_into_messages_that_fit(tmp_path):
    counters = [f"TCC_EA_RDREQ_IO_CREDIT_STALL[{channel}]" for channel in range(2700)]
    dispatches = [(f"{row}" + "é" * 5000, 0, row, row + 1, *[2**62 + row] * 2700) for row in range(50)]
    *chunks, last = events_of(write_workload(tmp_path, dispatches, counters))
    assert max(len(codec.encode(event)) for event in chunks) < 700_000
    assert [event.chunk.index for event in chunks] == list(range(last.manifest.chunks))
    assert np.concatenate([event.counters[counters[-1]] for event in chunks]).tolist() == [d[-1] for d in dispatches]
    names = [event.chunk.kernel_names[kernel] for event in chunks for kernel in event.chunk.kernel]
    assert names == [dispatch[0] for dispatch in dispatches]


def test_durations_are_exact_above_2_to_the_53(tmp_path):
    start = 13_000_000_000_000_001
    dispatches = [("a", 0, start, start + 1001), ("a", 0, f"{start + 2}.0", f"{start + 9}.5")]
    chunk = events_of(write_workload(tmp_path, dispatches))[0].chunk
    assert chunk.start_ns.tolist() == [start, start + 2]
    assert chunk.duration_ns.tolist() == [1001, 7.5]
    assert start + chunk.wall_offset_ns == DATE_SECONDS * 10**9


def test_counters_with_fractions_or_gaps_are_kept_apart(tmp_path):
    dispatches = [("a", 0, 1, 2, "3.0", 0.5, 1), ("a", 0, 3, 4, "4.0", 1, "")]
    event = events_of(write_workload(tmp_path, dispatches, ["WHOLE", "HALF", "GAP"]))[0]
    np.testing.assert_equal(event.counters, {"WHOLE": [3, 4]})
    np.testing.assert_equal(event.fractional_counters, {"HALF": [0.5, 1], "GAP": [1, np.nan]})


def test_level_file_of_another_length_is_left_out_with_a_warning(tmp_path, caplog):
    (write_workload(tmp_path, ONE_DISPATCH) / "SQ_LEVEL_WAVES.csv").write_text("SQ_ACCUM_PREV_HIRES\n1\n2\n")
    assert events_of(tmp_path)[0].counters == {}
    assert "SQ_LEVEL_WAVES.csv: it has 2 rows for 1 dispatches" in caplog.text


def test_hash_follows_the_content_alone(tmp_path):
    first = write_workload(tmp_path / "a", ONE_DISPATCH)
    copy = shutil.copytree(first, tmp_path / "b")
    (copy / "pmc_kernel_top.csv").write_text("left by analyze")
    other = write_workload(tmp_path / "c", [("copy", 0, 100, 201)])
    first_hash, copy_hash, other_hash = (events_of(folder)[0].content_hash for folder in (first, copy, other))
    assert first_hash == copy_hash != other_hash


@pytest.mark.parametrize(
    ("path", "name"), [("vcopy/MI300X_A1", "vcopy-MI300X_A1"), ("vcopy/3", "vcopy-3"), ("x/mi200-run", "mi200-run")]
)
def test_default_name_comes_from_the_path(tmp_path, path, name):
    assert events_of(write_workload(tmp_path / path, ONE_DISPATCH))[0].name == name


def test_other_folders_are_not_recognised(tmp_path):
    (tmp_path / "results_2026.csv").touch()
    assert not workload.recognises(tmp_path)


@pytest.mark.parametrize(
    ("dispatches", "reason"),
    [
        ([], "no dispatches"),
        ([("a", 0, 1, 2, 5), ("a", 0, 3)], "pmc_perf.csv: it is cut short"),
        ([("a", 0, 1, 2, 5), ("a", 0, 3, "", 5)], "End_Timestamp on line 3"),
        ([("a", 0, 1, 2, 5), (" ", 0, 3, 4, 5)], "Kernel_Name on line 3 is empty"),
        ([("a", 0, "nan", 2, 5)], "Start_Timestamp on line 2"),
        ([("a", 0, 1, 2, 5), ("a", 0, 3, 4, "5x")], "SQ_WAVES on line 3"),
        ([("a", 0, 2, 1, 5)], "line 2 ends before it starts"),
        ([("a" * 200_001, 0, 1, 2, 5)], "name is longer"),
    ],
)
def test_bad_rows_are_refused(tmp_path, dispatches, reason):
    assert reason in refusal_of(write_workload(tmp_path, dispatches, ["SQ_WAVES"]))


def test_missing_parts_are_named(tmp_path):
    folder = write_workload(tmp_path, ONE_DISPATCH)
    assert "slash" in refusal_of(folder, team="a/b")
    (folder / "sysinfo.csv").unlink()
    assert "sysinfo.csv: cannot read it" in refusal_of(folder)
    (folder / "pmc_perf.csv").write_text("Dispatch_ID,Kernel_Name,GPU_ID,End_Timestamp\n")
    assert "pmc_perf.csv: it has no column Start_Timestamp" in refusal_of(folder)
    (folder / "pmc_perf.csv").write_bytes(bytes(range(128, 256)))
    assert "not valid CSV" in refusal_of(folder)


def test_overrides_are_stored_and_count_as_content(tmp_path):
    folder = write_workload(tmp_path, ONE_DISPATCH)
    plain, corrected = events_of(folder)[-1], events_of(folder, overrides={"num_xcd": "8", "max_sclk": "2100"})[-1]
    assert corrected.manifest.overrides == {"num_xcd": "8", "max_sclk": "2100"}
    assert corrected.manifest.system == plain.manifest.system
    reordered = events_of(folder, overrides={"max_sclk": "2100", "num_xcd": "8"})[-1]
    assert plain.content_hash != corrected.content_hash == reordered.content_hash
    assert "xcd, which is not a field" in refusal_of(folder, overrides={"xcd": "8"})
    assert "number above 0" in refusal_of(folder, overrides={"num_xcd": "eight"})


def test_job_comes_from_the_setting_then_htcondor_then_slurm(tmp_path, monkeypatch, caplog):
    folder = write_workload(tmp_path, ONE_DISPATCH)
    monkeypatch.delenv("_CONDOR_JOB_AD", raising=False)
    monkeypatch.setenv("SLURM_JOB_ID", "103")
    assert events_of(folder)[0].job == "103"
    monkeypatch.setenv("_CONDOR_JOB_AD", str(tmp_path / ".job.ad"))
    assert events_of(folder)[0].job == "103"
    assert ".job.ad: cannot read a GlobalJobId" in caplog.text
    (tmp_path / ".job.ad").write_text('ClusterId = 2\nGlobalJobId = "ap.example.org#2.0#1743201837"\n')
    assert events_of(folder)[0].job == "2.0@ap.example.org"
    assert events_of(folder, job="7")[0].job == "7"
