"""Expected figures are worked out by hand from the loads that the tests make up."""

import json
import random
from itertools import pairwise

import pytest
from msgspec import structs

from batchscope.processors.jobs import facts
from batchscope.schemas.ads import JobAd
from batchscope.schemas.history import HistoryAd, HistoryBatch
from batchscope.schemas.job import Job, JobHour
from batchscope.schemas.job_facts import Fact, JobFacts, QueueEnd
from batchscope.schemas.jobs import FinishedJob
from batchscope.schemas.slurm_jobs import SlurmJob, SlurmJobBatch
from tests.support.condor import only
from tests.support.facts import DAY, GIB, HOUR, T0, sampled, slurm
from tests.support.ledger import Ledger


def poll(at, statuses, silent=()):
    ads = [
        JobAd(id=job, reported_at=at, status=status, user="ben", submitted_at=T0, request_cpus=2, classad="{}")
        for job, status in statuses.items()
    ]
    return [*facts.of_poll("c", ads, at), JobFacts("c", queue_end=QueueEnd("htcondor", at, list(silent)))]


def history(run, start, end, status="completed", **fields):
    usual = {"user": "ben", "submitted_at": T0, "cores": 2, "wall_seconds": end - start, "classad": json.dumps({})}
    ad = HistoryAd(id="1.0@s", run=run, status=status, started_at=start, ended_at=end, **usual | fields)
    return HistoryBatch("c", "s", [ad])


def states(ledger):
    return {job.job: job.status for job in ledger.jobs()}


# A Slurm job that is requeued, its id used again, a listing without submit times, and an HTCondor job of two runs.
STORY = [
    slurm(T0 + 10, "pending", memory_bytes=0),
    slurm(T0 + 600, "running", start=T0 + 60, memory_bytes=0),
    slurm(T0 + 700, "running", start=T0 + 60, submitted=None, name="fold"),
    slurm(T0 + DAY, "requeued", start=T0 + 60, end=T0 + 1260, accounted=True, memory_bytes=64 * GIB),
    slurm(T0 + DAY, "completed", submitted=T0 + 1260, start=T0 + 1800, end=T0 + 5400, accounted=True),
    slurm(T0 + DAY, "failed", submitted=T0 + 7200, start=T0 + 7200, end=T0 + 7800, accounted=True, user="ben"),
    slurm(T0 + 500, "running", job="8", start=T0 + 100),
    SlurmJobBatch("c", T0 + 900, [], ends_queue=True),
    sampled(T0 + 60, 20, 4),
    sampled(T0 + 1800, 30, 1),
    sampled(T0 + 3600, 30, 3),
    sampled(T0 + 7200, 10, 1),
    history(0, T0 + 60, T0 + 660, "interrupted", badput_seconds=600),
    history(1, T0 + 1200, T0 + 2400),
    history(None, T0 + 60, T0 + 2400, wall_seconds=1800, badput_seconds=600, cpu_seconds=1800),
]


def test_the_story_gives_each_run_once_with_its_own_samples():
    ledger = Ledger()
    ledger.settle(*STORY)

    rows = [(j.job, j.run, j.user, j.status, j.in_totals, j.core_hours, j.cpu_seconds) for j in ledger.jobs()]
    assert rows == [
        ("1.0@s", None, "ben", "completed", True, 1, 1800),
        ("1.0@s", 0, "ben", "interrupted", False, pytest.approx(1 / 3), None),
        ("1.0@s", 1, "ben", "completed", False, pytest.approx(2 / 3), None),
        ("7", 0, "ana", "requeued", True, pytest.approx(4 / 3), 20 * 60 * 4),
        ("7", 1, "ana", "completed", True, 4, 30 * 60 * 1 + 30 * 60 * 3),
        ("7", 0, "ben", "failed", True, pytest.approx(2 / 3), 600),
        ("8", 0, "ana", "unknown", True, pytest.approx(4 * 400 / HOUR), None),
    ]
    requeued = ledger.latest()[f"c/7#{T0}"]
    assert (requeued.name, requeued.request_memory_bytes) == ("fold", None)
    assert ledger.latest()[f"c/7#{T0 + 60}"].replaced_by == requeued.id
    last_run = [(hour.minutes, hour.cores) for hour in ledger.hours() if hour.record == f"c/7#{T0 + 1260}"]
    assert last_run == [(30, 1), (30, 3)]


@pytest.mark.parametrize("seed", range(60))
def test_any_order_with_repeats_and_lost_disks_gives_the_same_records(seed):
    chance, direct, ledger = random.Random(seed), Ledger(), Ledger()
    direct.settle(*STORY)
    items = STORY + chance.sample(STORY, 4)
    for item in chance.sample(items, len(items)):
        chance.choice([ledger.apply, ledger.settle])(item)
        if chance.random() < 0.2:
            ledger = restored(ledger)
    ledger.settle()

    def content(records):
        return [structs.replace(record, revision=0) for record in records]

    assert content(ledger.jobs()) == content(direct.jobs())
    assert content(ledger.hours()) == content(direct.hours())
    for id_ in ledger.latest():
        for one, other in pairwise(job for job in only(Job, ledger.results) if job.id == id_):
            assert one.revision < other.revision or one == other


def restored(ledger, since=0, **settings):
    """A worker that has only the changelog, or what is left of it."""
    successor = Ledger(ledger.now, **settings)
    successor.results, successor.changes = ledger.results, [each for each in ledger.changes if each[0] >= since]
    for logged_at, change in successor.changes:
        successor.fold.restore([change], logged_at)
    return successor


def test_a_replay_gives_the_same_revisions_however_it_is_cut_into_batches():
    at_once, one_by_one = Ledger(), Ledger()
    at_once.settle(*STORY)
    for item in STORY:
        one_by_one.settle(item)
    assert one_by_one.jobs() == at_once.jobs()
    # Above all that the first release published, and exact in JavaScript.
    assert all(10**12 + 2**33 < job.revision < 2**53 for job in at_once.latest().values())


def test_a_stalled_workers_older_state_changes_nothing():
    ledger = Ledger()
    ledger.settle(slurm(T0 + 600, "running", start=T0 + 60))
    stale = list(ledger.changes)
    ledger.settle(slurm(T0 + DAY, "completed", start=T0 + 60, end=T0 + 660, accounted=True))
    ledger.changes += stale
    successor = restored(ledger)
    successor.settle(slurm(T0 + 620, "running", start=T0 + 60))
    assert only(Job, successor.results)[-1].status == "completed"


def test_a_running_job_is_published_at_most_once_a_minute_and_its_end_at_once():
    ledger, published = Ledger(), []
    for second in range(0, 180, 10):
        ledger.now += 10
        results = ledger.apply(slurm(T0 + 600 + second, "running", start=T0), sampled(T0 + 6 * second, 1, 1))
        published += [ledger.now for _ in only(Job, results)]
    assert [later - earlier for earlier, later in pairwise(published)] == [60, 60]
    results = ledger.apply(slurm(T0 + 800, "completed", start=T0, end=T0 + 790))
    assert [job.status for job in only(Job | FinishedJob, results)] == ["completed", "completed"]


def test_what_was_held_back_is_published_without_more_input_even_by_a_successor():
    ledger = Ledger()
    ledger.apply(slurm(T0 + 600, "running", start=T0), slurm(T0 + 660, "running", start=T0))
    successor = restored(ledger)
    successor.now += 60
    assert [job.wall_seconds for job in only(Job, successor.apply())] == [660]


def test_a_run_that_outlives_the_changelog_survives_a_lost_disk():
    ledger = Ledger(horizon_days=2)
    for day in range(6):
        ledger.now += DAY
        ledger.settle(sampled(T0 + day * DAY, 1440, day), slurm(T0 + (day + 1) * DAY, "running", start=T0, name="long"))
        ledger.fold.expire(ledger.now - 2 * DAY)
    # Nothing comes for longer than the changelog is kept.
    for _ in range(4):
        ledger.now += DAY
        assert [job.status for job in only(Job, ledger.apply())] == ["running"]
        ledger.fold.expire(ledger.now - 2 * DAY)

    successor = restored(ledger, since=ledger.now - 3 * DAY, horizon_days=2)
    successor.settle(slurm(T0 + 7 * DAY, "completed", start=T0, end=T0 + 6 * DAY - 1))

    [job] = successor.jobs()
    assert (job.status, job.name, job.cpu_seconds) == ("completed", "long", DAY * sum(range(6)))
    assert len(successor.hours()) == 6 * 24


def test_a_poorer_fact_of_a_forgotten_run_does_not_replace_its_record():
    ledger = Ledger()
    ended = {"start": T0, "end": T0 + 600}
    ledger.settle(slurm(T0 + 700, "completed", accounted=True, name="full", **ended), sampled(T0, 10, 2))
    [full] = ledger.jobs()
    for poorer in (
        slurm(T0 + DAY, "running", start=T0),
        slurm(T0 + DAY, "completed", name="full", **ended),
        slurm(T0 + DAY, "completed", accounted=True, **ended),
        slurm(T0 + DAY, "completed", accounted=True, name="full", **ended),
    ):
        ledger.fold.expire(ledger.now + 1)
        assert only(Job, ledger.settle(poorer))[0].cpu_seconds is None
        assert ledger.jobs() == [full]


def test_a_stored_revision_is_passed_so_that_a_repair_takes_effect():
    ledger = Ledger()
    ledger.settle(slurm(T0 + 700, "completed", start=T0, end=T0 + 600))
    ledger.settle(JobFacts("c", stored=[Fact("c", "7", "slurm", source="queue", submitted_at=T0, revision=2**52)]))
    assert [job.revision for job in ledger.jobs()] == [2**52 + 1]


def test_samples_without_a_record_are_never_in_totals_and_make_way_for_it():
    ledger = Ledger()
    [alone] = ledger.settle(sampled(T0, 10, 2))
    assert (alone.source, alone.in_totals, alone.cpu_seconds) == ("samples", False, 1200)
    ledger.settle(slurm(T0 + 700, "completed", start=T0, end=T0 + 599))
    assert [(job.in_totals, job.cpu_seconds) for job in ledger.jobs()] == [(True, 1200)]


def test_an_hour_that_proves_to_be_another_jobs_is_withdrawn():
    ledger = Ledger()
    ledger.settle(slurm(T0 + 60, "running", start=T0), sampled(T0, 120, 1))
    assert [hour.minutes for hour in ledger.hours()] == [60, 60]
    ledger.settle(slurm(T0 + DAY, "completed", start=T0, end=T0 + 599))
    assert [hour.minutes for hour in ledger.latest(JobHour).values()] == [10, 0]


def test_a_waiting_condor_job_is_published_when_it_changes_and_when_it_leaves():
    ledger = Ledger()
    ledger.apply(*poll(T0 + 60, {"1.0@s": 1, "2.0@s": 1, "3.0@t": 1}))
    assert ledger.apply(*poll(T0 + 120, {"1.0@s": 1, "2.0@s": 1, "3.0@t": 1})) == []
    ledger.apply(*poll(T0 + 180, {"1.0@s": 5}, silent=["t"]))
    assert states(ledger) == {"1.0@s": "held", "2.0@s": "unknown", "3.0@t": "idle"}

    # An older poll brings nothing back, and a newer one does.
    ledger.apply(*poll(T0 + 150, {"1.0@s": 1, "2.0@s": 1, "4.0@s": 1}))
    assert states(ledger) == {"1.0@s": "held", "2.0@s": "unknown", "3.0@t": "idle", "4.0@s": "unknown"}
    ledger.apply(*poll(T0 + 240, {"2.0@s": 1}))
    assert states(ledger) == {"1.0@s": "unknown", "2.0@s": "idle", "3.0@t": "unknown", "4.0@s": "unknown"}


def test_a_poll_that_is_overtaken_by_a_newer_one_changes_nothing():
    ledger = Ledger()
    older, newer = poll(T0 + 120, {"1.0@s": 5}), poll(T0 + 180, {"1.0@s": 1})
    ledger.apply(*poll(T0 + 60, {"1.0@s": 1}), newer[0], *older, newer[1])
    assert states(ledger) == {"1.0@s": "idle"}


def test_a_disk_that_is_lost_in_the_middle_of_a_poll_loses_no_waiting_job():
    ledger = Ledger()
    ledger.apply(*poll(T0 + 60, {"1.0@s": 1, "2.0@s": 1}))
    listed, end = poll(T0 + 120, {"1.0@s": 1})
    ledger.apply(listed)
    successor = restored(ledger)
    successor.apply(end, end)
    assert states(successor) == {"1.0@s": "idle", "2.0@s": "unknown"}


def test_a_job_that_slurm_repeats_under_one_id_costs_the_same_for_each_run():
    ledger, sizes = Ledger(), []
    for number in range(200):
        at = T0 + 300 * number
        before = len(ledger.changes)
        ledger.settle(slurm(at + 200, "requeued", submitted=at, start=at, end=at + 100), sampled(at, 2, 1))
        sizes.append(sum(len(change) for _, change in ledger.changes[before:]))
    assert [(job.run, job.cpu_seconds) for job in ledger.jobs()] == [(number, 120) for number in range(200)]
    assert max(sizes[100:]) < 1.2 * max(sizes[:24])


def test_runs_that_are_each_listed_with_and_without_a_submit_time_keep_their_numbers():
    ledger = Ledger()
    for at in range(T0, T0 + 6 * HOUR, HOUR):
        for submitted in (at, None):
            ledger.settle(slurm(at + 900, "requeued", submitted=submitted, start=at + 60, end=at + 600))
    assert [job.run for job in ledger.jobs()] == list(range(6))


def test_a_late_row_with_more_names_does_not_erase_a_forgotten_runs_amounts():
    ledger, ended = Ledger(), {"start": T0, "end": T0 + 600, "accounted": True}
    ledger.settle(slurm(T0 + 700, "completed", cpu_seconds=60, memory_bytes=GIB, **ended))
    [full] = ledger.jobs()
    for other in ({"cpu_seconds": 60}, {"memory_bytes": GIB, "name": "n", "account": "a", "partition": "p"}):
        ledger.fold.expire(ledger.now + 1)
        ledger.settle(slurm(T0 + DAY, "completed", **ended, **other))
        assert ledger.jobs() == [full]


def test_a_condor_job_that_stops_running_keeps_the_run_that_has_no_epoch_yet():
    ad = JobAd(id="1.0@s", reported_at=0, status=2, submitted_at=T0, started_at=T0 + HOUR, request_cpus=2, classad="{}")
    ledger = Ledger()
    ledger.settle(history(0, T0, T0 + 600, "interrupted"), *facts.of_poll("c", [ad], T0 + 11 * HOUR))
    ledger.settle(*poll(T0 + 12 * HOUR, {}))
    job = ledger.jobs()[0]
    assert (job.status, job.core_hours, job.ended_at, job.samples_from < T0 + 11 * HOUR) == ("unknown", 20, None, True)


def test_a_waiting_job_that_has_left_was_last_seen_in_the_last_poll_that_had_it():
    ledger = Ledger()
    ledger.apply(*poll(T0 + 60, {"1.0@s": 1}), *poll(T0 + DAY, {"1.0@s": 1}), *poll(T0 + DAY + 60, {}))
    assert [job.seen_at for job in ledger.jobs()] == [T0 + DAY]


def test_two_ended_jobs_of_one_owner_are_two_jobs_even_without_their_ends():
    ledger = Ledger()
    for at in (T0, T0 + 11 * DAY):
        ledger.settle(slurm(T0 + 12 * DAY, "completed", submitted=at, start=at, wall_seconds=90, accounted=True))
    assert [(job.run, job.samples_until - job.samples_from) for job in ledger.jobs()] == [(0, 120), (0, 120)]


@pytest.mark.parametrize(
    "odd", [{"nodes": "n" + "[1]" * 1500}, {"nodes": "n[1-99999]," * 500}, {"run": 2**63 - 1}, {"cpus": 2.0**62}]
)
def test_odd_records_and_damaged_samples_do_not_stop_the_fold(odd):
    ledger = Ledger()
    ledger.settle(slurm(T0 + 700, "requeued", start=T0, end=T0 + 599, **odd), sampled(T0, 10, 2e306))
    ledger.settle(slurm(T0 + 900, "running", submitted=T0 + 700, start=T0 + 800))
    assert [(job.cpu_seconds, job.revision < 2**53) for job in ledger.jobs()] == [(None, True)] * 2


def test_a_start_that_the_release_stored_as_no_value_is_unknown():
    never = SlurmJob(id="142", state="cancelled", submitted_at=T0, started_at=2**32 - 2, ended_at=T0 + 60)
    ledger = Ledger()
    ledger.settle(SlurmJobBatch("c", 2**32 - 2, [never]))
    [job] = ledger.jobs()
    assert (job.started_at, job.queue_wait_seconds, job.wall_seconds, job.seen_at) == (None, None, None, T0 + 60)
