import configparser
import io
import re
from pathlib import Path

import pytest

from batchscope.consumers.graphite.sink import GraphiteSink
from batchscope.producers.condor import placing, spool
from batchscope.producers.condor.classads import ClassAd, expression
from batchscope.runtime.settings import Settings, load
from batchscope.schemas.counters import SiteCounter
from batchscope.schemas.errors import WrongUsage
from batchscope.schemas.pool_points import PoolPoints
from tests.support.condor import new_fold, points_in, rows_in

NOW = 1_700_000_040
RUNNING = {"JobStatus": 2, "JobCurrentStartDate": NOW - 100, "RemoteUserCpu": 50.0}
DEFAULTS = Settings()


def job(**attributes):
    return {"ClusterId": 1, "ProcId": 0, "ServerTime": NOW, "Owner": "ann", "JobStatus": 1, **attributes}


def folded(*ads, fold=None, at=NOW, settings=DEFAULTS):
    poll = spool.Poll("mypool", f"at{at}", at, ["jobs", "slots", "daemons"])
    spool.write(file := io.BytesIO(), [placing.place(ClassAd(ad), settings) for ad in ads])
    return (fold or new_fold()).apply([*poll.chunks(file), poll.manifest(metrics=settings.pool_sections)]).results


def test_a_request_that_is_an_expression_gives_its_number():
    """dmwm/cms-htcondor-es, pull request 170."""
    request = expression("ifThenElse(MemoryUsage =!= undefined, MemoryUsage * 2, 1)")
    points = points_in(folded(job(**RUNNING, RequestMemory=request, MemoryUsage=21, RequestCpus=expression("1 + 3"))))
    assert points["jobs.totals.running.totals.memory_request_b"] == 42 * 2**20
    assert points["jobs.totals.running.totals.walltime"] == 400


@pytest.mark.parametrize("odd", [{}, {"RequestCpus": "Unknown"}, {"RequestCpus": expression("NoSuchThing")}])
def test_a_job_without_a_usable_request_cpus_has_one(odd):
    """dmwm/cms-htcondor-es, pull request 20."""
    points = points_in(folded(job(**RUNNING, **odd, RequestMemory="Unknown")))
    assert points["jobs.totals.running.totals.cpu_request"] == 1
    assert points["jobs.totals.running.totals.efficiency"] == 50
    assert "jobs.totals.running.totals.memory_request_b" not in points


def test_when_the_last_ad_vanishes_sums_are_zero_and_readings_stop():
    """htcondor/htcondor, pull request 2306."""
    fold, settings = new_fold(), Settings(counters=(SiteCounter("all"),))
    daemon = {"MyType": "Negotiator", "Name": "n", "LastHeardFrom": NOW, "DutyCycle": 0.5}
    before = points_in(folded(job(**RUNNING), daemon, fold=fold, settings=settings))
    after = points_in(folded(fold=fold, at=NOW + 60))
    assert set(after.values()) == {0} and "counters.all.value" in after
    stopped = {path.rpartition(".")[2] for path in before.keys() - after.keys()}
    assert stopped == {"efficiency", "wastetime_avg", "DutyCycle", "LastHeardFrom"}
    assert "jobs.users.ann.running.totals.count" not in points_in(folded(fold=fold, at=NOW + 120))


@pytest.mark.parametrize(
    ("attributes", "branch"),
    [
        ({"JobStatus": 6}, "totals.transferring.totals"),
        ({"JobStatus": 7}, "totals.suspended.totals"),
        ({"JobStatus": 5, "HoldReasonCode": 34}, "totals.held.reasons.job_out_of_resources"),
        ({"JobStatus": 5, "HoldReasonCode": 999}, "totals.held.reasons.code_999"),
        ({"JobUniverse": 7, "Cmd": "/bin/sleep"}, "totals.idle.totals"),
        ({"JobUniverse": 7, "Cmd": "/usr/bin/condor_dagman"}, "totals.dag.totals"),
        ({"Owner": "grace.h", "AccountingGroup": "physics.grace.h"}, "experiments.physics.users.grace_h.idle.totals"),
        ({"AccountingGroup": expression('strcat("group_x.", Owner)')}, "experiments.x.totals.idle.totals"),
        ({"DESIRED_usage_model": "A", "DESIRED_Sites": "X, Y,Y"}, "totals.idle.sites.Y"),
        ({"DESIRED_usage_model": "DEDICATED", "DESIRED_Sites": ["X", 3]}, "totals.idle.usage_models.DEDICATED"),
        (
            {**RUNNING, "MATCH_GLIDEIN_Site": "FNAL", "MATCH_EXP_JOBGLIDEIN_ResourceName": "R"},
            "totals.running.sites.FNAL",
        ),
    ],
)
def test_where_a_job_is_counted(attributes, branch):
    assert points_in(folded(job(**attributes)))[f"jobs.{branch}.count"] == 1


def test_a_section_that_is_switched_off_is_neither_sent_nor_zeroed():
    slot = {"MyType": "Machine", "Name": "s", "LastHeardFrom": NOW, "State": "Owner", "IS_GLIDEIN": True}
    folded(slot, job(), fold=(fold := new_fold()))
    points = points_in(folded(slot, job(), fold=fold, at=NOW + 60, settings=Settings(pool_sections=("glideins",))))
    assert points["slots.glideins.totals.NumSlots"] == 1
    assert all(path.startswith("slots.glideins.") or path.endswith(".up") for path in points)


def test_the_site_counter_on_the_page(tmp_path):
    page = (Path(__file__).parents[3] / "docs/htcondor-metrics.md").read_text()
    (tmp_path / "a.toml").write_text(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])
    jobs = [job(NumJobStarts=starts, RequestCpus=cpus) for starts, cpus in ((2, 4), (3, 8), (1, 16), (2, "many"))]
    results = folded(
        *jobs, job(RequestCpus=1), job(NumJobStarts=2, RequestCpus=2, Owner=None), settings=load(tmp_path / "a.toml")
    )
    assert points_in(results)["counters.restarted_cores.ann.1.value"] == 12
    assert rows_in(results, "counters.restarted_cores") == {
        ("jobs", "Owner,JobStatus", "ann", "1", "none"): 12,
        ("jobs", "Owner,JobStatus", "undefined", "1", "none"): 2,
    }


def test_a_counter_that_does_not_parse_is_named():
    with pytest.raises(WrongUsage, match="counter big: its constraint, 'Cpus >', is not a ClassAd expression"):
        folded(job(), settings=Settings(counters=(SiteCounter("big", constraint="Cpus >"),)))


def test_points_stand_until_the_next_poll_and_never_replace_a_later_one():
    stored = {}
    sink = GraphiteSink(DEFAULTS, lambda points: stored.update({at - NOW: value for _, at, value in points}))
    slow = PoolPoints("c", "pool", NOW + 5, {"x": 1}, NOW + 240)
    sink.write([slow, PoolPoints("c", "pool", NOW + 130, {"x": 2}, NOW + 180), slow])
    assert stored == {0: 1, 60: 1, 120: 2, 180: 1}


@pytest.mark.parametrize(
    ("path", "method"),
    [
        ("jobs.users.stats.running.totals.count", "average"),
        ("schedds.s.Max", "average"),
        ("stats.task.by_task.1.0.jobs.0.rss_bytes.count", "sum"),
        ("stats.task.all.rss_bytes.min", "min"),
        ("stats.task.all.rss_bytes.max", "max"),
        ("stats.task.all.rss_bytes.total", "average"),
    ],
)
def test_carbons_rules_suit_both_trees(path, method):
    rules = configparser.ConfigParser()
    rules.read(Path(__file__).parents[3] / "deploy/carbon/storage-aggregation.conf")
    rule = next(rules[name] for name in rules.sections() if re.search(rules[name]["pattern"], f"clusters.c.{path}"))
    assert (rule["aggregationMethod"], rule["xFilesFactor"]) == (method, "0")
