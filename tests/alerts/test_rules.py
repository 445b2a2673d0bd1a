"""Each rule has a case that raises it, and near misses that do not."""

from datetime import UTC, datetime

import pytest

from batchscope.alerts import rules
from batchscope.alerts.moment import Moment
from batchscope.alerts.replay import Replay
from batchscope.consumers.nodes import NodeSink
from batchscope.runtime.settings import Settings
from batchscope.schemas.job_facts import JobFacts, NodeMinute
from batchscope.schemas.slurm_jobs import SlurmJob, SlurmJobBatch, SlurmNode
from tests.support.jobs import GIB, queued_condor_job, slurm_job
from tests.support.ledger import feed
from tests.support.stores import T0, batch, sqlite_store

HOUR = 3600


@pytest.fixture
def store():
    with sqlite_store() as opened:
        yield opened


def raised(store, time, rule=None, **settings):
    return [each for each in rules.raised(Moment(store, Settings(**settings), time, {})) if rule in (None, each.rule)]


def sample(store, minutes, cores, *, job="7", node="n1", gib=1, gpu=None):
    """`minutes` counts from the job's start."""
    rows = [NodeMinute(job, T0 + 60 * at, node, "0", 1, 60.0 * cores, cores, gib * GIB, gpu) for at in minutes]
    feed(store, [JobFacts("alpha", minutes=rows)])


def running(store, minutes=90, **fields):
    slurm_job(store, state="running", minutes=minutes, **fields)
    return T0 + 60 * minutes


def test_idle_cores_names_its_evidence_the_cost_and_the_report(each_store):
    now = running(each_store, name="fold")
    sample(each_store, range(90), 1.0)
    [alert] = raised(each_store, now)
    assert (alert.rule, alert.user, alert.job, alert.time) == ("idle_cores", "ana", "7", now)
    assert alert.evidence == "Job 7 (fold) kept 1.0 of its 8 cores busy in the last 1 h 30 min."
    assert alert.cost == "That left 10.5 core-hours idle, of 12 so far."
    assert alert.path == f"/jobs/report?job=7&cluster=alpha&submitted={T0 - 60}"


@pytest.mark.parametrize(
    ("samples", "fields"),
    [
        pytest.param([(range(90), 2.1)], {}, id="just over a quarter"),
        pytest.param([(range(60), 0), (range(60, 90), 8)], {}, id="it has woken up"),
        pytest.param([(range(60), 8), (range(60, 90), 0)], {}, id="not for long"),
        pytest.param([(range(75), 0)], {}, id="the pipeline lags"),
        pytest.param([(range(0, 90, 2), 0)], {}, id="half the minutes are missing"),
        pytest.param([(range(90), 0)], {"nodes": "n[1-2]"}, id="one node of two is measured"),
        pytest.param([], {}, id="no samples"),
    ],
)
def test_cores_that_are_not_known_to_be_idle(store, samples, fields):
    now = running(store, **fields)
    for minutes, cores in samples:
        sample(store, minutes, cores)
    assert raised(store, now) == []


def test_stale_samples_are_named_as_the_reason_for_silence(store):
    now = running(store)
    sample(store, range(75), 0)
    rules.raised(moment := Moment(store, Settings(), now, {}))
    assert "the rules on samples keep quiet" in moment.notes[0]


@pytest.mark.parametrize(
    "skip", [{"users": "ana"}, {"accounts": "lab"}, {"partitions": "debug"}, {"qos": "free"}, {"rules": "idle_cores"}]
)
def test_what_the_site_leaves_out(store, skip):
    now = running(store, account="lab", partition="debug", qos="free")
    sample(store, range(90), 0)
    [(name, value)] = skip.items()
    assert len(raised(store, now)) == 1
    assert raised(store, now, **{f"alert_skip_{name}": (value,)}) == []


@pytest.mark.parametrize(
    ("cores", "percent", "expected"),
    [(8, 40, ["idle_gpu"]), (8, 60, []), (8, None, []), (1, 190, []), (0, 0, ["idle_cores", "idle_gpu"])],
)
def test_idle_gpu_and_cores_that_only_feed_busy_gpus(store, cores, percent, expected):
    now = running(store, gpus=2)
    sample(store, range(90), cores, gpu=percent)
    assert [alert.rule for alert in raised(store, now)] == expected


@pytest.mark.parametrize(("before", "last", "count"), [(1, 15.5, 1), (1, 15, 0), (15.9, 8, 0)])
def test_memory_near_limit_goes_by_the_last_minute(store, before, last, count):
    now = running(store, minutes=30)
    sample(store, range(29), 8, gib=before)
    sample(store, [29], 8, gib=last)
    found = raised(store, now)
    assert [alert.rule for alert in found] == ["memory_near_limit"] * count
    for alert in found:
        assert "holds 15.5 GiB of its limit of 16 GiB" in alert.evidence
        assert alert.fix.endswith("#SBATCH --mem=20G")


@pytest.mark.parametrize(
    ("gib", "state", "waiting", "said"),
    [
        (2, "completed", "5-24", "too much"),
        (16, "out_of_memory", "5-24", "too little"),
        (9, "completed", "5-24", None),
        (2, "completed", "5-13", None),
    ],
)
def test_oversized_array(each_store, gib, state, waiting, said):
    array = {"array_job": "100", "submitted_at": T0 - 60, "time_limit_seconds": 2 * HOUR}
    for index in range(5):
        used = {"peak_memory_bytes": gib * GIB, "cpu_seconds": 7 * HOUR}
        slurm_job(each_store, str(101 + index), state=state, array_tasks=str(index), **array, **used)
    asked = {"user": "ana", "cpus": 8, "memory_bytes": 16 * GIB, "array_tasks": waiting}
    feed(each_store, [SlurmJobBatch("alpha", T0 + HOUR, [SlurmJob(id="100", state="pending", **array, **asked)])])
    found = raised(each_store, T0 + HOUR + 60, "oversized_array")
    assert len(found) == bool(said)
    for alert in found:
        assert said in alert.evidence
        assert f"scontrol update 'JobId=100_[5-24]' MinMemoryNode={3072 if gib == 2 else 32768}" in alert.fix


def end(store, first, count, state, **fields):
    for number in range(first, first + count):
        slurm_job(store, str(number), minutes=30, state=state, **fields)


@pytest.mark.parametrize(
    ("failed", "completed", "later", "count"), [(10, 10, 0, 1), (9, 0, 0, 0), (10, 11, 0, 0), (10, 0, HOUR, 0)]
)
def test_failure_burst_gives_the_commonest_reason(each_store, failed, completed, later, count):
    end(each_store, 100, failed - 3, "failed", exit_code=2)
    end(each_store, 200, 3, "timeout")
    end(each_store, 300, completed, "completed")
    end(each_store, 400, 5, "failed", user="ben")
    found = raised(each_store, T0 + 1860 + later, "failure_burst")
    assert [(alert.user, alert.cost) for alert in found] == [("ana", "They held 40 core-hours.")] * count
    for alert in found:
        assert alert.evidence.startswith("10 of ana's 20 jobs that ended in the last hour failed, 7 with: ")
        assert "exit code 2" in alert.evidence


@pytest.mark.parametrize(("code", "held_at", "count"), [(13, T0, 1), (1, T0, 0), (13, T0 - 2 * HOUR, 0)])
def test_hold_burst_leaves_out_old_holds_and_the_owners_own(each_store, code, held_at, count):
    for number in range(10):
        hold = {"hold_code": code if number else 34, "status_since": held_at}
        reason = f"No file in{number}.dat" if number else "Over its memory"
        queued_condor_job(each_store, f"2.{number}@s", status="held", hold_reason=reason, **hold)
    said = "10 of ben's jobs were held in the last hour, 9 like this: No file in1.dat"
    assert [alert.evidence for alert in raised(each_store, T0 + 60, "hold_burst")] == [said] * count


@pytest.mark.parametrize(
    ("users", "state", "elsewhere", "count"),
    [
        ("abc", "failed", "completed", 1),
        ("aab", "failed", "completed", 0),
        ("abc", "timeout", "completed", 0),
        ("abc", "failed", "failed", 0),
    ],
)
def test_bad_node_needs_several_users_and_health_elsewhere(each_store, users, state, elsewhere, count):
    for place, user in enumerate(users):
        end(each_store, 100 + 2 * place, 2, state, user=user, nodes="n9")
    end(each_store, 200, 2, "completed", nodes="n9")
    end(each_store, 300, 9, elsewhere)
    end(each_store, 400, 1, "failed")
    said = "On n9, 6 of 8 jobs failed in the last 6 hours, of 3 users. Elsewhere 10% did."
    assert [alert.evidence for alert in raised(each_store, T0 + HOUR, "bad_node")] == [said] * count


def nodes(store, seen_at, **states):
    made = [SlurmNode(node=name, state=state, cpus=64, reason="bad DIMM", since=T0) for name, state in states.items()]
    assert NodeSink(store).write([SlurmJobBatch("alpha", seen_at, [], nodes=made)]) == []


def test_node_down_lasts_until_the_node_is_back_or_no_longer_listed(each_store):
    nodes(each_store, T0, n1="drained", n2="idle", n3="powered_down")
    [alert] = raised(each_store, T0 + 60)
    assert (alert.rule, alert.user, alert.cost) == ("node_down", None, "64 cores take no jobs.")
    assert alert.evidence == "n1 is drained since 2024-03-03 23:00 UTC: bad DIMM"
    assert raised(each_store, T0 + 3 * HOUR) == []
    nodes(each_store, T0 + 120, n1="idle")
    assert raised(each_store, T0 + 180) == []


def test_node_silent_is_judged_against_the_other_agents(each_store):
    heard = {"n1": 0, "n2": 30, "n3": 15, "off": 0}
    rows = [(("alpha", node), T0 + 60 * at, 1, {"host.cpu_used_percent": [5]}) for node, at in heard.items()]
    NodeSink(each_store).write([batch(["cluster", "instance"], rows)])
    nodes(each_store, T0, off="powered_down")
    assert [(alert.rule, alert.node) for alert in raised(each_store, T0 + 1860)] == [("node_silent", "n1")]
    assert rules.raised(lagging := Moment(each_store, Settings(), T0 + HOUR, {})) == []
    assert "node_silent keeps quiet" in lagging.notes[0]


def test_the_weekly_digest_has_last_weeks_use_and_the_three_best_changes(each_store):
    monday = int(datetime(2024, 3, 4, tzinfo=UTC).timestamp())
    for number, hours in enumerate((10, 40, 20, 5)):
        used = {"cpu_seconds": hours * HOUR, "account": "lab", "name": f"run{hours}"}
        slurm_job(each_store, str(number + 1), start=monday - 100 * HOUR, minutes=60 * hours, **used)
    slurm_job(each_store, "9", start=monday - 100 * HOUR, user="ben", cpu_seconds=1)
    account, user = raised(each_store, monday + 9 * HOUR, serve_leaders={"lab": ("lee",)})
    assert (account.account, account.user, user.user) == ("lab", None, "ana")
    assert user.evidence == "In the week from 2024-02-26, ana held 600 core-hours. 4 jobs ended, and 0 failed."
    assert user.cost == "Wasted core-hours: 525 (88%)."
    assert [line.partition(" wasted")[0] for line in user.fix.split("\n")] == [
        "run40: 280 core-hours",
        "run20: 140 core-hours",
        "run10: 70 core-hours",
    ]
    assert raised(each_store, monday + 7 * HOUR) == raised(each_store, monday + 25 * HOUR) == []


def test_a_replay_gives_what_the_service_gave_at_those_times(store):
    """Job 7 is busy, idle for two hours, and busy again. Job 8 idles until it fails among many."""
    live, before = [], set()
    for hour, cores in enumerate((8, 0, 0, 8, 8)):
        now = running(store, 60 * hour + 60)
        sample(store, range(60 * hour, 60 * hour + 60), cores)
        if hour < 2:
            running(store, 60 * hour + 60, job="8", user="ben")
            sample(store, range(60 * hour, 60 * hour + 60), 1, job="8")
        elif hour == 2:
            for job in range(8, 18):
                slurm_job(store, str(job), minutes=150, state="failed", user="ben")
        found = raised(store, now)
        live += [alert for alert in found if alert.key not in before]
        before = {alert.key for alert in found}
    slurm_job(store, minutes=330)

    replay = Replay(store, Settings(), T0, T0 + 6 * HOUR)
    assert list(replay) == live
    expected = [(1, "idle_cores", "ben"), (2, "idle_cores", "ana"), (3, "failure_burst", "ben")]
    assert [((alert.time - T0) / HOUR, alert.rule, alert.user) for alert in live] == expected
    # Ben's second mail waits for a day.
    assert replay.mails == {"users": 2, "operators": 1}
    assert replay.left_out == ["oversized_array", "hold_burst", "node_down", "node_silent"]
