from random import Random

import pytest

from tests.support.slurm_jobs import MIB, jobs_in, read, read_text

T0 = 1_700_000_000


def job_with(folder, columns, *steps, state="COMPLETED"):
    """Each step is its name, its state and then the cells of `columns`."""
    own = "|".join({"Start": f"{T0}", "End": f"{T0 + 999}"}.get(name, "") for name in columns.split("|"))
    rows = [f"Submit|JobIDRaw|State|{columns}", f"{T0}|1|{state}|{own}", *(f"{T0}|1.{step}" for step in steps)]
    return jobs_in(read_text(folder, "\n".join(rows) + "\n"))["1"]


def peaks(job):
    return job.peak_memory_low_bytes, job.peak_memory_bytes, job.peak_memory_high_bytes


def test_real_steps_in_turn_and_side_by_side():
    jobs = jobs_in(read("sacct.24.11.txt"))
    assert jobs["101"].peak_memory_bytes == pytest.approx(400 * MIB, rel=0.03)
    assert jobs["110"].peak_memory_bytes == pytest.approx(3 * 288 * MIB, rel=0.01)
    assert [jobs[job].failed_step for job in ("101", "103", "105")] == [None, "batch", None]
    assert jobs["108"].peak_memory_bytes == 59652 * 1024


def test_a_window_that_hides_a_step_gives_no_peak():
    job = jobs_in(read("sacct.24.11-late-window.txt"))["101"]
    assert (job.peak_memory_bytes, job.cpu_is_partial) == (None, True)


@pytest.mark.parametrize("seed", range(20))
def test_the_peak_is_the_most_that_any_second_held(tmp_path, seed):
    random = Random(seed)
    steps = [(at := T0 + random.randrange(9), at + random.randint(1, 4), random.randint(2, 99)) for _ in range(6)]
    rows = [f"{n}|COMPLETED|{start}|{end}|mem={memory}" for n, (start, end, memory) in enumerate(steps)]
    job = job_with(tmp_path, "Start|End|TRESUsageInTot", f"batch|COMPLETED|{T0}|{T0 + 999}|mem=1", *rows)
    most = max(sum(memory for start, end, memory in steps if start <= at < end) for at in range(T0, T0 + 20))
    assert (job.peak_memory_bytes, job.peak_memory_high_bytes) == (most, most + 1)


def test_without_times_the_steps_may_have_run_in_turn_or_together(tmp_path):
    job = job_with(tmp_path, "TRESUsageInTot", "batch|COMPLETED|mem=1", "0|COMPLETED|mem=5", "1|COMPLETED|mem=7")
    assert peaks(job) == (None, 7, 13)


def test_one_tasks_memory_is_not_taken_for_the_steps(tmp_path):
    job = job_with(tmp_path, "MaxRSS", "batch|COMPLETED|1M", "0|COMPLETED|5M")
    assert peaks(job) == (None, None, None)
    assert "NTasks" in job.missing_columns
    assert peaks(job_with(tmp_path, "MaxRSS", "batch|COMPLETED|9M", "extern|COMPLETED|0")) == (None, 9 * MIB, None)


@pytest.mark.parametrize(
    ("step", "seconds", "is_partial"),
    [
        ("0|COMPLETED|00:10|", 11, False),
        ("0|CANCELLED by 0|00:10|", 11, True),
        ("0|OUT_OF_MEMORY|00:10|cpu=00:00:30", 31, False),
        ("0|COMPLETED|00:00:00|mem=1G", 1, True),
        ("0|TIMEOUT|00:10|cpu=213503982334-14:25:51", 11, True),
        ("extern|CANCELLED|00:00:00|", 1, False),
    ],
)
def test_cpu_time_is_partial_unless_something_vouches_for_it(tmp_path, step, seconds, is_partial):
    job = job_with(tmp_path, "TotalCPU|TRESUsageInTot", "batch|COMPLETED|00:01|", step)
    assert (job.cpu_seconds, job.cpu_is_partial) == (seconds, is_partial)


def test_a_killed_job_without_its_steps_may_have_lost_time(tmp_path):
    rows = (f"{n}|{state}|{T0}|10:00\n" for n, state in enumerate(("COMPLETED", "TIMEOUT"), 1))
    jobs = jobs_in(read_text(tmp_path, "JobID|State|Start|TotalCPU\n" + "".join(rows)))
    assert [job.cpu_is_partial for job in jobs.values()] == [False, True]


@pytest.mark.parametrize(
    ("ending", "failed"), [("FAILED|1:0", "1"), ("CANCELLED|0:11", "1"), ("CANCELLED|0:15", "batch")]
)
def test_the_batch_script_has_failed_only_if_no_step_has(tmp_path, ending, failed):
    job = job_with(tmp_path, "ExitCode", "batch|FAILED|1:0", "0|COMPLETED|0:0", f"1|{ending}", state="FAILED")
    assert job.failed_step == failed
