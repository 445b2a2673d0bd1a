import json

import pytest

from batchscope.producers.slurm.jobs import files
from batchscope.schemas.dead_letters import DeadLetter
from batchscope.schemas.slurm_jobs import SlurmJobBatch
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
