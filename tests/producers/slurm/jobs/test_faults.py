"""Real sites' listings that were once misread. The right values are those of the README beside the files."""

import pytest

from batchscope.producers.slurm.jobs import files
from batchscope.schemas.dead_letters import DeadLetter
from batchscope.schemas.samples import SampleBatch
from batchscope.schemas.slurm_jobs import SlurmJobBatch
from tests.support.condor import only
from tests.support.slurm_jobs import MIB, jobs_in, read

GIB = 2**30


@pytest.fixture
def case(shared_data):
    def items(name):
        path = shared_data / "job-faults" / f"slurm-{name}"
        assert files.recognises(path.read_bytes())
        found = read(path)
        assert only(DeadLetter, found) == []
        return found

    return items


@pytest.mark.parametrize(
    ("name", "job", "right"),
    [
        ("never-started.sacct.json", "141", {"wall_seconds": 1800, "cpus": 64}),
        ("never-started.sacct.json", "142", {"started_at": None, "wall_seconds": None, "node_count": None}),
        ("totalcpu-zero-in-steps.txt", "101", {"cpu_seconds": pytest.approx(27360, abs=1), "cpu_is_partial": False}),
        ("smt-and-exclusive.txt", "103", {"cpus": 2, "asked_cpus": 1, "asked_memory_bytes": None}),
        ("smt-and-exclusive.txt", "104", {"asked_cpus": 1, "memory_bytes": 180 * GIB, "asked_memory_bytes": 5 * GIB}),
        ("steps-side-by-side.txt", "102", {"peak_memory_bytes": 24 * GIB, "peak_memory_low_bytes": 6 * GIB}),
        ("common-columns.txt", "105", {"cpu_seconds": 0.9 * 8 * 3600, "memory_bytes": 16000 * MIB}),
        ("common-columns.txt", "105", {"peak_memory_bytes": 14400 * MIB, "peak_memory_low_bytes": 1800 * MIB}),
        ("common-columns.txt", "106", {"wall_seconds": 3600, "cpu_seconds": 3 * 3600, "missing_columns": ()}),
        ("common-columns.txt", "106", {"memory_bytes": 16000 * MIB, "peak_memory_bytes": 8000 * MIB}),
        ("common-columns.txt", "107", {"memory_bytes": 8 * GIB, "peak_memory_bytes": None, "node_count": 2}),
        ("no-start-column.txt", "108", {"wall_seconds": 10800, "cpu_seconds": 86400, "cpus": 32, "gpus": 1}),
        ("running-job.sacct.txt", "121", {"wall_seconds": 18000, "ended_at": None}),
        ("running-job.scontrol.txt", "120", {"wall_seconds": 18000, "time_limit_seconds": 86400, "qos": "normal"}),
        ("bar-in-constraints.txt", "118", {"user": "alice", "partition": "gpu", "cpus": 4, "name": "train"}),
        ("bar-in-other-column.txt", "116", {"name": "work", "user": "alice", "cpu_seconds": 10800}),
        ("heterogeneous.txt", "125", {"het_job": "125", "het_offset": 0, "peak_memory_bytes": 4 * GIB}),
        ("heterogeneous.txt", "126", {"het_job": "125", "het_offset": 1, "array_job": None, "gpus": 4}),
        ("wait-includes-dependency.txt", "140", {"eligible_at": 1767424000 - 400}),
        ("no-jobidraw.txt", "110_1", {"array_job": "110", "array_tasks": "1", "cpu_seconds": 3540}),
        ("no-jobidraw.txt", "114", {"het_job": "113", "het_offset": 1}),
        ("fixed-width.txt", "115", {"user": "alice", "cpus": 4, "cpu_seconds": 10800}),
        ("newline-in-name.txt", "119", {"name": "first line\nsecond line", "peak_memory_bytes": 800 * MIB}),
        ("text-before-json.txt", "145", {"state": "running", "cpus": 4}),
    ],
)
def test_a_job_has_the_right_values(case, name, job, right):
    found = jobs_in(case(name))[job]
    assert {field: getattr(found, field) for field in right} == right


@pytest.mark.parametrize(
    ("name", "seconds"),
    [("never-started.sacct.json", 1800), ("running-job.sacct.txt", 18000), ("running-job.scontrol.txt", 18000)],
)
def test_a_running_job_dates_its_listing(case, name, seconds):
    [batch] = case(name)
    assert batch.seen_at - batch.jobs[0].started_at == seconds


@pytest.mark.parametrize(
    ("name", "is_queue"),
    [("one-job.1-squeue.json", True), ("one-job.2-scontrol.json", False), ("empty-slurmdbd.json", False)],
)
def test_only_squeue_gives_the_whole_queue(case, name, is_queue):
    items = case(name)
    assert any(batch.ends_queue for batch in only(SlurmJobBatch, items)) == is_queue
    assert bool(only(SampleBatch, items)) == is_queue


def test_one_warning_names_the_missing_columns(case, caplog):
    assert jobs_in(case("fixed-width.txt"))["115"].missing_columns == ("AllocTRES", "TRESUsageInTot")
    [message] = caplog.messages
    assert "add AllocTRES, TRESUsageInTot" in message
    case("common-columns.txt")
    assert caplog.messages == [message]
