"""Jobs of each kind on a real pool, from its queue, its history and its epochs."""

import pytest

from batchscope.processors.jobs import condor
from batchscope.producers.condor import pool
from batchscope.producers.condor.history import schedds
from batchscope.runtime.settings import Settings
from batchscope.schemas.ads import JobAd, PollEvent
from batchscope.schemas.history import HistoryBatch
from deploy.local import CondorPool
from tests.conftest import running
from tests.support.condor import ads_in, drain, new_fold, only, rows_in
from tests.support.processes import eventually

pytestmark = pytest.mark.slow

CONFIG = [
    'DedicatedScheduler = "DedicatedScheduler@$(POOL_ACCOUNT)@pool.example.org"',
    "STARTD_ATTRS = $(STARTD_ATTRS) DedicatedScheduler",
    "DAGMAN_USER_LOG_SCAN_INTERVAL = 1",
    "NEGOTIATOR_INTERVAL = 2",
]
# Clusters 1 to 4. The static slots have two cores each.
JOBS = {
    "ann": "arguments = 600\nqueue 2",
    "ben": "arguments = 600\nhold = true\nmax_materialize = 2\nrequest_cpus = 3\nqueue 5",
    "cat": "arguments = 1\nuniverse = parallel\n+WantSlotType = 3\naccounting_group = group_nova\n"
    "machine_count = 1\nqueue\nmachine_count = 2\nqueue",
}


@pytest.fixture(scope="module")
def live():
    with running(CondorPool(CONFIG)) as server, pytest.MonkeyPatch.context() as patch:
        for name, value in server.env().items():
            patch.setenv(name, value)
        for user, job in JOBS.items():
            server.run("condor_submit", user=user, stdin=f"executable = /bin/sleep\n{job}\n")
        (server.work / "node.sub").write_text("executable = /bin/sleep\narguments = 600\nqueue\n")
        (server.work / "one.dag").write_text("JOB first node.sub\n")
        server.submit_dag("one.dag", user="dan")
        yield server


def wait_for(live, tool, constraint, count):
    def check():
        assert len(live.run(*tool.split(), "-constraint", constraint, "-af", "ProcId").stdout.split()) == count

    eventually(check, 60)


def poll(live, **settings):
    settings = Settings(pool=live.address, pool_sections=("jobs",), **settings)
    return drain(pool.poll(settings, lambda _: None, once=True))


def queue(items):
    return {ad.id.partition("@")[0]: condor.of_queue("c", ad) for ad in only(JobAd, ads_in(items))}


def rows(items, metric):
    results = new_fold().apply(only(PollEvent, items)).results
    return {key[2:]: value for key, value in rows_in(results, metric).items()}


def history(live):
    items = drain(schedds.follow(Settings(pool=live.address), lambda _: None, once=True))
    facts = [condor.of_history("c", ad) for batch in only(HistoryBatch, items) for ad in batch.ads]
    return {(fact.job.partition("@")[0], fact.run): fact for fact in facts}


def test_a_factorys_jobs_wait_until_they_are_made(live):
    wait_for(live, "condor_q -all", "ClusterId == 2", 2)
    unmade = queue(items := poll(live))["2.4"]
    assert (unmade.status, unmade.elements, unmade.pending_reason, unmade.cores) == (
        "idle",
        3,
        "JobMaterializeLimit",
        3,
    )
    for polled in (items, poll(live, whole_ads=False)):
        assert rows(polled, "jobs.request_cpus")["ben", "idle"] == 9

    live.run("condor_rm", "2.0", "2.1", user="ben")
    wait_for(live, "condor_q -all", "ClusterId == 2 && ProcId == 3", 1)
    assert queue(poll(live))["2.4"].elements == 1
    live.run("condor_rm", "2.2", user="ben")
    wait_for(live, "condor_q -all", "ClusterId == 2 && ProcId == 4", 1)
    last = queue(poll(live))["2.4"]
    assert (last.elements, last.pending_reason, last.submitted_at) == (None, None, unmade.submitted_at)


def test_dagman_holds_nothing_and_its_node_names_it(live):
    wait_for(live, "condor_q -all", 'Owner == "dan" && JobStatus == 2', 2)
    jobs = queue(items := poll(live))
    assert (jobs["4.0"].universe, jobs["4.0"].cores, jobs["4.0"].memory_bytes) == ("scheduler", None, None)
    assert (jobs["5.0"].dag, jobs["5.0"].dag_node, jobs["5.0"].cores) == (jobs["4.0"].job, "first", 1)
    for polled in (items, poll(live, whole_ads=False)):
        assert rows(polled, "jobs.count")["dan", "running"] == 2
        assert rows(polled, "jobs.request_cpus")["dan", "running"] == 1


def test_a_removed_run_is_no_badput_but_a_held_one_is(live):
    wait_for(live, "condor_q -all", "ClusterId == 1 && NumJobStarts == 1 && time() - JobStartDate > 2", 2)
    live.run("condor_rm", "1.0", user="ann")
    live.run("condor_hold", "1.1", user="ann")
    wait_for(live, "condor_q -all", "ClusterId == 1 && JobStatus == 5 && RemoteWallClockTime > 0", 1)
    held = queue(poll(live))["1.1"]
    assert held.badput_seconds == held.wall_seconds >= 2
    live.run("condor_rm", "1.1", user="ann")
    wait_for(live, "condor_history", "ClusterId == 1", 2)

    ended = history(live)
    removed, was_held = ended["1.0", None], ended["1.1", None]
    assert removed.wall_seconds >= 2 and (removed.badput_seconds, removed.hold_code) == (0, None)
    assert not ended["1.0", 0].badput_seconds
    assert (was_held.badput_seconds, was_held.hold_code) == (held.wall_seconds, 1)
    assert "condor_hold" in was_held.hold_reason
    assert (removed.request_memory_bytes, removed.memory_bytes) == (None, 128 * 2**20)


def test_a_parallel_job_of_two_procs_holds_the_nodes_of_both(live):
    wait_for(live, "condor_history", "ClusterId == 3", 1)
    job = history(live)["3.0", None]
    assert (job.node_count, job.cores, job.account) == (3, 6, "nova")
