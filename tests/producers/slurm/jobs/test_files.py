import gzip
import json
import os
import sqlite3
from pathlib import Path

import pytest

from batchscope.producers.files import paths
from batchscope.producers.slurm.jobs import files, json_stream, spool
from batchscope.runtime.settings import Settings
from batchscope.schemas.dead_letters import DeadLetter
from batchscope.schemas.slurm_jobs import SlurmJobBatch
from batchscope.schemas.stream import Idle
from tests.support.condor import only
from tests.support.slurm_jobs import LISTINGS, MIB, counts_in, jobs_in, read


@pytest.mark.parametrize("name", ["squeue.running.txt", "squeue.running.json"])
def test_the_queue_gives_what_was_submitted(name):
    jobs = jobs_in(read(name))
    job = jobs["501"]
    assert (job.name, job.user, job.account, job.partition) == ("with|mem", "alice", "physics", "batch")
    assert (job.state, job.cpus, job.memory_bytes, job.ended_at) == ("running", 2, 500 * MIB, None)
    assert (jobs["502"].memory_bytes, jobs["502"].nodes) == (0, "a-node-with-a-very-long-name-02")
    assert (jobs["508"].array_job, jobs["508"].array_tasks) == ("503", "0")
    assert (jobs["504"].state, jobs["504"].exit_code) == ("failed", 3)


@pytest.mark.parametrize("name", ["squeue.running.txt", "squeue.running.json"])
def test_only_running_jobs_count_as_allocated(name):
    items = read(name)
    jobs = counts_in(items, "queue.jobs", "user", "state")
    assert jobs == {("alice", "running"): 4, ("alice", "pending"): 5, ("bob", "running"): 1, ("bob", "pending"): 1}
    cpus = counts_in(items, "queue.allocated_cpus", "user", "state")
    assert (cpus["alice", "running"], cpus["alice", "pending"]) == (5, 0)
    assert counts_in(items, "queue.pending_cpus", "user", "state")["alice", "pending"] == 20


@pytest.mark.parametrize("name", ["sacct.finished.txt", "sacct.finished.json"])
def test_sacct_recovers_the_known_load(name):
    jobs = jobs_in(read(name))
    assert jobs["501"].cpu_seconds == pytest.approx(3, abs=0.1)
    assert 200 * MIB < jobs["501"].peak_memory_bytes < 215 * MIB
    assert jobs["504"].state == "failed"
    assert jobs["504"].exit_code != 0


@pytest.mark.parametrize(
    ("name", "element"),
    [
        ("cli/squeue.json", "111"),
        ("cli/squeue-format.txt", "111"),
        ("cli/scontrol-show-job.running.txt", "111"),
        ("cli/scontrol-o-show-job.running.txt", "111"),
        ("slurm-26.05/cli/squeue.json", "305"),
        ("slurm-26.05/cli/squeue-format.txt", "305"),
        ("slurm-26.05/cli/scontrol-show-job.json", "305"),
        ("slurm-26.05/cli/scontrol-show-job.txt", "305"),
    ],
)
def test_every_shape_of_both_releases_agrees(shared_data, name, element):
    path = shared_data / "slurm" / name
    assert files.recognises(path.read_bytes()[:4096])
    items = read(path)
    assert only(DeadLetter, items) == []
    job = jobs_in(items)[element]
    assert (job.user, job.name, job.state, job.array_tasks, job.cpus) == ("alice", "array", "running", "0", 1)
    assert (job.account, job.memory_bytes, job.ended_at, job.gpus) == (None, 0, None, None)
    if "26.05/cli/squeue" in name:
        assert counts_in(items, "queue.jobs", "state") == {("running",): 3, ("pending",): 5}


@pytest.mark.parametrize(
    "name",
    [
        "cli/sinfo.json",
        "cli/scontrol-show-node.txt",
        "slurm-26.05/cli/sinfo.json",
        "slurm-26.05/cli/scontrol-show-node.json",
    ],
)
def test_nodes_of_both_releases(shared_data, name):
    path = shared_data / "slurm" / name
    assert files.recognises(path.read_bytes()[:4096])
    assert counts_in(read(path), "sinfo.cpus", "state") == {("mixed",): 32}


def test_long_names_stay_apart_and_a_node_in_two_partitions_counts_once(tmp_path):
    path = tmp_path / "sinfo"
    path.write_text((LISTINGS / "sinfo.finished.txt").read_text() + "a-node-with-a-very-long-name-03|drained*|16\n")
    assert counts_in(read(path), "sinfo.nodes", "state") == {("idle",): 1, ("drained",): 2}


@pytest.mark.parametrize("name", ["cli/sstat.txt", "cli/scontrol-show-config.txt", "config/slurm.conf"])
def test_other_files_are_not_claimed(shared_data, name):
    assert not files.recognises((shared_data / "slurm" / name).read_bytes())


def test_the_cluster_setting_replaces_slurms_own_name():
    assert {batch.cluster for batch in only(SlurmJobBatch, read("squeue.running.json", "north"))} == {"north"}


def test_gpus_by_model_are_not_counted_twice(tmp_path):
    path = tmp_path / "squeue"
    queue = (LISTINGS / "squeue.running.txt").read_text()
    path.write_text(queue.replace("billing=2", "gres/gpu=3,gres/gpu:a100=3").replace("billing=4", "gres/gpu:a100=2"))
    jobs = jobs_in(read(path))
    assert (jobs["501"].gpus, jobs["506"].gpus) == (3, 2)


def test_a_bad_line_is_named_and_the_rest_flows(tmp_path):
    path = tmp_path / "squeue"
    path.write_text((LISTINGS / "squeue.running.txt").read_text().replace("|FAILED|1798194976", "|FAILED|soon"))
    items = read(path)
    [letter] = only(DeadLetter, items)
    assert letter.reason.startswith("line 2: ")
    assert len(jobs_in(items)) == 7
    assert not any(batch.ends_queue for batch in only(SlurmJobBatch, items))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ((LISTINGS / "sacct.default.txt").read_text(), "neither a submit time"),
        ((LISTINGS / "squeue.running.json").read_text()[:3000], "cut short"),
        (json.dumps({"jobs": [], "errors": [{"error": "Unable to contact"}]}), "Unable to contact"),
    ],
    ids=["columns", "cut", "error"],
)
def test_an_unusable_file_gets_one_message(tmp_path, content, cause):
    (tmp_path / "saved").write_text(content)
    [letter] = read(tmp_path / "saved")
    assert cause in letter.reason


def test_a_long_queue_comes_in_batches_with_one_time_and_one_end(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "RECORDS_PER_TURN", 1000)
    rows = (f"{n}|PENDING|{1_700_000_000 + n}\n" for n in range(1, 2501))
    (tmp_path / "squeue").write_text("JOBID|STATE|SUBMIT_TIME\n" + "".join(rows))
    items = read(tmp_path / "squeue")
    batches = only(SlurmJobBatch, items)
    assert items[:2] == [Idle(0), Idle(0)]
    assert [(len(batch.jobs), batch.ends_queue) for batch in batches] == [(500, False)] * 4 + [(500, True)]
    assert {batch.seen_at for batch in batches} == {1_700_002_500}
    assert list(jobs_in(items)) == [str(n) for n in range(1, 2501)]
    assert counts_in(items, "queue.jobs", "state") == {("pending",): 2500}


def test_an_empty_queue_still_ends(tmp_path):
    (tmp_path / "squeue").write_text("JOBID|STATE|SUBMIT_TIME\n")
    [batch] = only(SlurmJobBatch, read(tmp_path / "squeue"))
    assert (batch.jobs, batch.ends_queue) == ([], True)


def test_a_step_joins_the_last_run_of_its_job_however_far_before(tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "JOBS_IN_MEMORY", 2)
    rows = [(n, "") for n in (1, 1, 2, 3, 4, 5)] + [("1.0", 7), ("2.0", 9), ("3.0", 1), ("1.1", 5)]
    lines = (f"{job}|COMPLETED|1700000000|1700000060|mem={memory}\n" for job, memory in rows)
    (tmp_path / "sacct").write_text("JobIDRaw|State|Start|End|TRESUsageInTot\n" + "".join(lines))
    [batch] = read(tmp_path / "sacct")
    assert [job.peak_memory_bytes for job in batch.jobs] == [None, 7 + 5, 9, 1, None, None]


def test_waiting_elements_far_apart_are_one_record(tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "JOBS_IN_MEMORY", 2)
    lines = (f"{job}|{task}|PENDING|1700000000\n" for task in (1, 2, 3) for job in (7, 8, 9))
    (tmp_path / "squeue").write_text("JOBID|ARRAY_TASK_ID|STATE|SUBMIT_TIME\n" + "".join(lines))
    [batch] = only(SlurmJobBatch, read(tmp_path / "squeue"))
    assert [(job.id, job.array_tasks) for job in batch.jobs] == [(job, "1,2,3") for job in "789"]


@pytest.mark.parametrize("name", ["squeue.running.json", "sacct.finished.json"])
@pytest.mark.parametrize("block", [1, 7, 1000])
def test_json_gives_the_same_in_any_blocks_and_with_its_list_first(tmp_path, monkeypatch, name, block):
    whole = json.loads((LISTINGS / name).read_text())
    expected = [(batch.jobs, batch.ends_queue) for batch in only(SlurmJobBatch, read(name))]
    monkeypatch.setattr(json_stream, "BLOCK_CHARACTERS", block)
    (tmp_path / name).write_text(json.dumps({"jobs": whole.pop("jobs"), "last_update": 1_800_000_000, **whole}))
    batches = only(SlurmJobBatch, read(tmp_path / name))
    assert [(batch.jobs, batch.ends_queue) for batch in batches] == expected
    assert batches[0].seen_at == 1_800_000_000


@pytest.mark.parametrize(
    "ending", ["", "]", ",]}", "],}", "] 1}", '], "a" 1}', "], 1: 1}", '], "a": NaN}', ', "\\ud800"]}']
)
def test_json_that_goes_wrong_after_its_jobs_sends_none(tmp_path, ending):
    jobs = json.loads((LISTINGS / "squeue.running.json").read_text())["jobs"]
    (tmp_path / "squeue").write_text(json.dumps({"jobs": jobs}).removesuffix("]}") + ending)
    [letter] = read(tmp_path / "squeue")
    assert "cut short or garbled after character" in letter.reason


def test_cut_gzip_is_named_rather_than_the_json_in_it(tmp_path):
    (tmp_path / "squeue").write_bytes(gzip.compress((LISTINGS / "squeue.running.json").read_bytes())[:-200])
    [letter] = read(tmp_path / "squeue")
    assert letter.reason == "its gzip data is cut short"


def test_a_pipe_gives_what_the_file_gives():
    reading, writing = os.pipe()
    os.write(writing, (LISTINGS / "sacct.finished.txt").read_bytes())
    os.close(writing)
    piped = list(paths.read([Path(f"/dev/fd/{reading}")], Settings(cluster="mypool")))
    os.close(reading)
    assert piped == read("sacct.finished.txt")


def test_a_full_temporary_folder_is_one_refusal(tmp_path, monkeypatch):
    small = sqlite3.connect("")
    small.execute("PRAGMA max_page_count = 3")
    monkeypatch.setattr(sqlite3, "connect", lambda *_, **__: small)
    (tmp_path / "squeue").write_text("JOBID|STATE|SUBMIT_TIME\n" + "1|PENDING|1700000000\n" * 900)
    [letter] = read(tmp_path / "squeue")
    assert "full" in letter.reason and "TMPDIR" in letter.fix
