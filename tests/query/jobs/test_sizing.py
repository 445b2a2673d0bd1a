import random

import pytest

from batchscope.query.jobs.report import SeveralJobs, UnknownJob, report
from batchscope.query.jobs.sizing import size
from batchscope.query.viewer import ADMIN, Viewer
from batchscope.schemas.errors import WrongUsage
from batchscope.schemas.slurm_jobs import SlurmJob, SlurmJobBatch
from tests.support.jobs import GIB, condor_job, queued_condor_job, slurm_job
from tests.support.ledger import feed
from tests.support.stores import T0, sqlite_store

HOUR, MIB = 3600, 2**20
ARRAY = {"array_job": "100", "submitted_at": T0 - 60, "time_limit_seconds": 8 * HOUR}


@pytest.fixture
def store():
    with sqlite_store() as opened:
        yield opened


def members(store, *gibs, first=0, **fields):
    """Each asks for 8 cores and 16 GiB, and keeps 7 cores busy for an hour."""
    for index, gib in enumerate(gibs, first):
        usual = ARRAY | {"peak_memory_bytes": gib * GIB, "cpu_seconds": 7 * HOUR}
        slurm_job(store, str(101 + index), array_tasks=str(index), **(usual | fields))


def waiting(store, tasks, **fields):
    usual = ARRAY | {"user": "ana", "cpus": 8, "memory_bytes": 16 * GIB, "task_count": 1}
    feed(
        store, [SlurmJobBatch("alpha", T0, [SlurmJob(id="100", state="pending", array_tasks=tasks, **usual | fields)])]
    )


def kind(store, typed="100"):
    [only] = size(store, ADMIN, typed).kinds
    return only


def test_the_line_names_the_waiting_members_and_says_what_it_saves(each_store):
    members(each_store, 2, 2, 2, 2, 2)
    members(each_store, 1, first=7, state="running", start=T0 + 60)
    # The queue was listed before 3, 4 and 7 started.
    waiting(each_store, "3-20,30%4")
    found = kind(each_store)
    assert (found.completed, found.running, found.waiting) == (5, 1, 16)
    assert found.command == "scontrol update 'JobId=100_[5-6,8-20,30]' MinMemoryNode=3072"
    assert found.request_lines == ["#SBATCH --mem=3G"]
    assert found.saved_memory_gb_hours == 16 * 13
    assert size(each_store, ADMIN, "100_2") == size(each_store, ADMIN, "100") == report(each_store, ADMIN, "100").sizing
    assert report(each_store, ADMIN, "100_2").sizing is None


def test_an_outlier_is_named_and_the_request_covers_it(store):
    members(store, *[1] * 19, 6)
    found = kind(store)
    assert [(each.job, each.what, each.value) for each in found.outliers] == [("100_19", "memory", 6 * GIB)]
    assert (found.peak_memory_bytes.median, found.peak_memory_bytes.most) == (GIB, 6 * GIB)
    assert 7.5 * GIB <= found.advised.memory_bytes <= 12 * GIB
    assert found.advised.time_limit_seconds == 2 * HOUR
    assert found.command is None


@pytest.mark.parametrize(
    ("others", "said"),
    [
        ([{"state": "failed"}] * 9, "Sizing needs 5 members that completed. There are 4"),
        ([{}, *[{"state": "running"}] * 6], "may be the short ones, since 6 others still run"),
        ([{}, {"state": "running", "minutes": 180}], "may be the short ones"),
        ([{"nodes": "n[1-2]"}], "several nodes"),
    ],
)
def test_too_little_evidence_gives_no_advice_and_says_why(store, others, said):
    members(store, 1, 1, 1, 1)
    for index, fields in enumerate(others, 4):
        members(store, 1, first=index, **fields)
    waiting(store, "50-60")
    found = kind(store)
    assert (found.advised, found.command, found.request_lines) == (None, None, [])
    assert said in found.notes[0]


def test_a_member_that_was_killed_asks_for_more_and_never_for_less(store):
    members(store, *[1] * 12)
    members(store, 3, first=12, state="out_of_memory")
    members(store, 1, first=13, state="timeout", minutes=480)
    waiting(store, "20-29")
    found = kind(store)
    assert found.command == "scontrol update 'JobId=100_[20-29]' MinMemoryNode=32768 TimeLimit=960"
    assert found.saved_memory_gb_hours is None


def test_a_peak_at_the_limit_may_be_cache_and_changes_nothing(store):
    members(store, *[16] * 5)
    assert kind(store).advised is None


@pytest.mark.parametrize(
    ("fields", "changes"),
    [
        ({}, " MinMemoryNode=16384 CPUsPerTask=2 MinCPUsNode=2 NumCPUs=2"),
        ({"task_count": 8}, None),
        ({"task_count": None}, None),
        ({"time_limit_seconds": 1.5 * HOUR}, None),
    ],
)
def test_cores_are_cut_only_for_one_task_that_stays_within_its_time(store, fields, changes):
    members(store, *[13] * 5, cpu_seconds=1.5 * HOUR)
    waiting(store, "5-9", **fields)
    assert kind(store).command == (changes and f"scontrol update 'JobId=100_[5-9]'{changes}")


@pytest.mark.parametrize("seed", range(25))
def test_no_advice_is_below_what_any_member_may_have_used(store, seed):
    chance, highest, longest = random.Random(seed), 0, 0
    for index in range(chance.randrange(5, 20)):
        peak, minutes = chance.lognormvariate(0, 0.7), chance.randrange(1, 200)
        state = chance.choice(["completed"] * 8 + ["failed", "cancelled", "running"])
        high = peak * GIB * chance.choice([1, 1, 1.5])
        members(store, peak, first=index, state=state, minutes=minutes, peak_memory_high_bytes=high, cpu_seconds=None)
        highest, longest = max(highest, high), max(longest, 60 * minutes)
    if advised := kind(store).advised:
        assert (advised.memory_bytes or 16 * GIB) > highest
        assert (advised.time_limit_seconds or 8 * HOUR) > longest


def test_an_array_whose_id_was_used_again_is_not_mixed_with_the_earlier_one(store):
    members(store, *[1] * 6)
    members(store, 9, 9, start=T0 + 10 * HOUR, submitted_at=T0 + 9 * HOUR)
    assert (kind(store).completed, kind(store).peak_memory_bytes.least) == (2, 9 * GIB)


def test_a_requeued_member_counts_once(store):
    members(store, *[1] * 5, state="requeued")
    members(store, 2, start=T0 + 2 * HOUR, submitted_at=T0 + HOUR)
    assert (kind(store).completed, kind(store).cut_short) == (1, 4)


def test_a_cluster_is_edited_by_a_constraint_and_its_id_has_a_report(each_store):
    for proc in range(5):
        condor_job(each_store, f"2.{proc}@s", memory_bytes=GIB, cpu_seconds=4 * HOUR)
    queued_condor_job(each_store, "2.5@s", status="idle", started_at=None)
    line = "condor_qedit -name s -constraint 'ClusterId == 2 && JobStatus == 1' RequestMemory 1280"
    assert kind(each_store, "2").command == kind(each_store, "2.3@s").command == line
    shown = report(each_store, ADMIN, "2")
    assert (shown.job.job, shown.sizing.form, shown.sizing.kinds[0].command) == ("2.0@s", "cluster", line)

    condor_job(each_store, "2.0@t")
    with pytest.raises(SeveralJobs):
        size(each_store, ADMIN, "2")
    assert kind(each_store, "2@s").command == line


def test_a_dag_is_sized_for_each_kind_of_node(each_store):
    condor_job(each_store, "1.0@s", universe=7)
    for number in range(10, 16):
        ad = {"DAGManJobId": 1, "DAGNodeName": f"align{number}"}
        condor_job(each_store, f"{number}.0@s", memory_bytes=GIB, cpu_seconds=4 * HOUR, ad=ad)
    for number, name in ((20, "align20"), (21, "merge1")):
        ad = {"DAGManJobId": 1, "DAGNodeName": name}
        queued_condor_job(each_store, f"{number}.0@s", status="idle", started_at=None, ad=ad)
    align, merge = report(each_store, ADMIN, "1.0").sizing.kinds
    assert (align.name, align.request_lines) == ("align*", ["request_memory = 1280MB"])
    assert "'DAGManJobId == 1 && member(ClusterId, {20}) && JobStatus == 1'" in align.command
    assert (merge.name, merge.advised) == ("merge*", None)
    assert size(each_store, ADMIN, "1").kinds == [align, merge]


def test_another_persons_array_is_unknown_and_a_vast_one_is_refused(store):
    waiting(store, "0-3999999999")
    with pytest.raises(UnknownJob, match="you have no such array"):
        size(store, Viewer("ben"), "100")
    with pytest.raises(WrongUsage, match="limit of 200,000 members"):
        size(store, ADMIN, "100")
    assert report(store, ADMIN, "100").sizing is None
