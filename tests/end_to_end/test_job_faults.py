"""Files that were once misread. Each right value is from the README beside them, which gives its source."""

import json
import time

import pytest

from batchscope import api
from tests.support.reading import command, query

GIB, MIB = 2**30, 2**20
# By file and by the id that its owner knows: fields of the job's record, and the kinds of advice that it gets.
CASES = {
    "slurm-never-started.sacct.json": {
        "142": {"started_at": None, "queue_wait_seconds": None, "wall_seconds": None},
        "141": {"wall_seconds": 1800, "core_hours": 32},
    },
    "slurm-totalcpu-zero-in-steps.txt": {
        "101": {"cpu_seconds": 27360, "cpu_efficiency": 0.95, "wasted_core_hours": 0.4, "advice": []}
    },
    "slurm-smt-and-exclusive.txt": {"103": {"advice": []}, "104": {"advice": ["idle_cores"]}},
    "slurm-steps-side-by-side.txt": {"102": {"peak_memory_bytes": 24 * GIB, "memory_efficiency": 0.75, "advice": []}},
    "slurm-common-columns.txt": {
        "105": {"wall_seconds": 3600, "cpu_efficiency": 0.9, "peak_memory_bytes": 14400 * MIB, "advice": []},
        "106": {"core_hours": 4, "cpu_efficiency": 0.75, "request_memory_bytes": 16000 * MIB, "memory_efficiency": 0.5},
        "107": {"cpu_efficiency": 0.5, "request_memory_bytes": 8 * GIB, "peak_memory_bytes": None},
    },
    "slurm-no-start-column.txt": {
        "108": {"wall_seconds": 10800, "core_hours": 96, "gpu_hours": 3, "cpu_efficiency": 0.25, "advice": []}
    },
    "slurm-running-job.sacct.txt": {"121": {"wall_seconds": 18000, "core_hours": 40, "gpu_hours": 10}},
    "slurm-running-job.scontrol.txt": {"120": {"wall_seconds": 18000, "core_hours": 40, "time_limit_used": 5 / 24}},
    "slurm-bar-in-other-column.txt": {job: {"name": "work", "cpu_efficiency": 0.75} for job in ("116", "117")},
    "slurm-heterogeneous.txt": {"125+0": {"core_hours": 4}, "125+1": {"core_hours": 32, "gpu_hours": 4}},
    "slurm-wait-includes-dependency.txt": {"140": {"queue_wait_seconds": 198400, "eligible_wait_seconds": 400}},
    "slurm-no-jobidraw.txt": {job: {"core_hours": 1} for job in ("109", "110_1", "110_2", "113+0", "113+1")},
    "slurm-fixed-width.txt": {"115": {"user": "alice", "core_hours": 4, "cpu_efficiency": 0.75}},
    "slurm-newline-in-name.txt": {"119": {"name": "first line\nsecond line", "peak_memory_bytes": 800 * MIB}},
    "slurm-text-before-json.txt": {job: {"status": "running"} for job in ("143", "144", "145")},
    "condor-whole-node.long": {
        "201.0": {"core_hours": 32, "gpu_hours": 4, "cpu_efficiency": 0.9, "memory_efficiency": 0.5, "advice": []}
    },
    "condor-routed-pair.long": {
        "202.0": {"core_hours": None, "badput_core_hours": None, "in_totals": False},
        "203.0": {"core_hours": 1, "badput_core_hours": 0, "in_totals": True},
    },
    "condor-startd-history.long": {"204.0": {"badput_core_hours": 0, "wasted_core_hours": 0.05}},
    "condor-gpu-usage.long": {"207.0": {"gpu_efficiency": 0.02, "wasted_gpu_hours": 0.98, "advice": ["idle_gpu"]}},
    "condor-held-after-run.long": {
        "206.0": {"wall_seconds": 3600, "core_hours": 4, "cpu_efficiency": 0.5, "badput_core_hours": 4}
    },
    "condor-no-wall-clock.long": {"205.0": {"wall_seconds": 3600}},
}


@pytest.fixture
def load(shared_data, tmp_path, monkeypatch):
    """Loads files in turn, and gives the flags that name the store."""

    def load(*names):
        for name in names:
            assert api.load(shared_data / "job-faults" / name, data=tmp_path) == []
        return ["--data", tmp_path]

    with monkeypatch.context() as patch:
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield load
    time.tzset()


def listed(store, *flags):
    return [json.loads(line) for line in command("jobs", "--all", "--format", "jsonl", *flags, *store).splitlines()]


@pytest.mark.parametrize("name", CASES)
def test_figures_and_advice(load, name):
    store = load(name)
    assert len(listed(store)) == len(CASES[name])
    for job, right in CASES[name].items():
        report = json.loads(command("job", job, "--format", "json", *store))
        found = report["run"] | {"advice": [each["kind"] for each in report["advice"]]}
        for field, value in right.items():
            is_number = type(value) in (int, float)
            assert found[field] == (pytest.approx(value, rel=0.002) if is_number else value), (job, field)


@pytest.mark.parametrize(
    ("name", "job", "said", "unsaid"),
    [
        ("slurm-smt-and-exclusive.txt", "103", "Requested   1 core, 4 GiB", "Next time"),
        ("slurm-smt-and-exclusive.txt", "104", "Leave out --exclusive", "Next time"),
        ("slurm-no-start-column.txt", "108", "It reached its time limit", "It has not run"),
        ("slurm-common-columns.txt", "105", "page cache", "Next time"),
        ("slurm-fixed-width.txt", "115", "lacks AllocTRES, TRESUsageInTot", "Nothing to change"),
        ("slurm-heterogeneous.txt", "125", "36 cores, 72 GiB, 4 GPUs, for 36 core-hours", "no such job"),
        ("slurm-wait-includes-dependency.txt", "140", "2 d 7 h, of which 6 min 40 s while eligible", "Why"),
        ("condor-gpu-usage.long", "207.0", "Its GPU was idle 98% of the time", "Nothing measured"),
        ("condor-held-after-run.long", "206.0", "request_memory = 32GB", "It has not run"),
    ],
)
def test_what_the_report_says(load, name, job, said, unsaid, monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")
    text = command("job", job, *load(name))
    assert " ".join(said.split()) in " ".join(text.split())
    assert unsaid not in text


@pytest.mark.parametrize(("state", "has_run"), [("RUNNING", True), ("TIMEOUT", True), ("PENDING", False)])
def test_without_times_the_state_tells_whether_a_job_has_run(tmp_path, state, has_run):
    (file := tmp_path / "sacct.txt").write_text(f"JobID|JobName|AllocCPUS|State|ExitCode\n7|fit|4|{state}|0:0\n")
    assert api.load(file, data=tmp_path) == []
    assert ("It has not run" in command("job", "7", "--data", tmp_path)) != has_run


@pytest.mark.parametrize("second", ["slurm-one-job.2-scontrol.json", "slurm-empty-slurmdbd.json"])
def test_one_job_or_none_is_not_taken_for_the_whole_queue(load, second):
    store = load("slurm-one-job.1-squeue.json", second)
    assert [job["status"] for job in listed(store)] == ["running"] * 3
    assert {row["total"] for row in query(store, "queue.jobs")} == {3}


def test_a_job_waits_in_each_of_its_partitions_and_once_in_all(load):
    store = load("slurm-several-partitions.squeue.txt")
    by_partition = {row["partition"]: row["total"] for row in query(store, "queue.jobs", "--by", "partition")}
    assert by_partition == {"short": 2, "long": 3}
    assert [row["total"] for row in query(store, "queue.jobs", "--where", "partition=short")] == [2]
    assert [row["total"] for row in query(store, "queue.jobs")] == [3]


def test_a_routed_job_counts_once(load):
    store = load("condor-routed-pair.long")
    metrics = ("history.core_seconds", "history.completed_jobs", "history.badput_core_seconds")
    assert [sum(row["sum"] for row in query(store, metric)) for metric in metrics] == [3600, 1, 0]


def test_a_run_whose_end_was_never_seen_is_not_active_for_ever(load):
    store = load("slurm-running-job.sacct.txt")
    assert len(listed(store, "--since", "2026-01-01T04:00:00Z")) == 1
    assert listed(store, "--since", "2026-01-02T00:00:00Z") == []


def test_a_row_with_two_readings_is_never_given_to_the_wrong_user(shared_data, tmp_path):
    refused = api.load(shared_data / "job-faults/slurm-bar-in-constraints.txt", data=tmp_path)
    found = [(job["user"], job["account"], job["cores"]) for job in listed(["--data", tmp_path])]
    assert found == ([] if refused else [("alice", "lab", 4)])


def test_an_event_log_is_named(shared_data, tmp_path):
    [refusal] = api.load(shared_data / "job-faults/condor-event-log.log", data=tmp_path)
    assert "event log" in refusal
    assert "condor_history -long" in refusal
