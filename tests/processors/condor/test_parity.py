"""Every point that Fifemon's probe made of the captured pool is ours too, or differs for a documented reason."""

import json
import re
from collections import Counter
from pathlib import Path

import pytest

from batchscope.producers.condor import files
from batchscope.runtime.settings import Settings
from batchscope.schemas import codec
from batchscope.schemas.ads import PollEvent
from tests.support.condor import new_fold, only, points_in, rows_in

PAGE = Path(__file__).parents[3] / "docs/fifemon-differences.md"
FERMILAB = Settings(sites_by_resource=("FNAL",), home_site="Fermigrid")
KINDS = ("queue", "startd", "schedd", "collector", "negotiator", "userprio")

# The value must be equal at the new path.
RENAMED = {
    "clean-names": {".T2_US.Purdue.": ".T2_US_Purdue."},
    "group-names": {
        "example_org.pro.": "example_org.mu2e_pro.",
        "example_org.cms.": "example_org.cms_prod.",
        "example_org.dave.": "example_org.None.",
    },
}
# The tests below work out what these should be instead.
CHANGED = {
    "running-age": r"jobs\..*\.running\..*\.count_(recent|one_hour)",
    "all-running-time": r"jobs\..*\.(walltime|cputime|efficiency|wastetime|wastetime_avg)",
    "machine-once": r"slots\.Partitionable\.totals\.Total(Cpus|Memory|Disk|LoadAvg|CondorLoadAvg)",
    "own-timing": r"probes\..*\.update_time|collectors\..*\.(Recent)?(InProcQueriesFromTOOL|DaemonCoreDutyCycle)",
}


@pytest.fixture(scope="module")
def folder(shared_data):
    return shared_data / "condor"


@pytest.fixture(scope="module")
def results(folder):
    events = list(files.read([folder / f"{kind}.long" for kind in KINDS], FERMILAB))
    assert events == only(PollEvent, events)
    through_avro = [codec.decode(codec.topics.ADS, codec.encode(event), "test") for event in events]
    return new_fold().apply(through_avro).results


@pytest.fixture(scope="module")
def theirs(folder):
    text = (folder / "fifemon-metrics.txt").read_text() + (folder / "fifemon-metrics-daemons.txt").read_text()
    pairs = (line.removeprefix("clusters.mypool.").rsplit(" ", 1) for line in text.splitlines())
    return {path: float(value) for path, value in pairs}


def test_each_point_is_equal_or_differs_for_a_reason_on_the_page(results, theirs):
    ours, reasons, unexplained = points_in(results), Counter(), {}
    assert len(theirs) == 1218 + 419
    for path, value in theirs.items():
        for reason, names in RENAMED.items():
            for old, new in names.items():
                if old in path:
                    path = path.replace(old, new)
                    reasons[reason] += 1
        if ours.get(path) != pytest.approx(value, rel=1e-9):
            if reason := next((name for name, paths in CHANGED.items() if re.fullmatch(paths, path)), None):
                reasons[reason] += 1
            else:
                unexplained[path] = (value, ours.get(path))
    assert not unexplained
    assert set(reasons) == set(re.findall(r"^\| `([a-z-]+)` \|", PAGE.read_text(), re.MULTILINE))


def test_the_times_of_running_jobs_are_those_in_their_ads(results, folder):
    ours, queue = points_in(results), json.loads((folder / "queue.json").read_text())
    running = [job for job in queue if job["JobStatus"] == 2 and job["JobUniverse"] != 7]
    scopes = {"totals": running}
    for job in running:
        scopes.setdefault(f"users.{job['Owner']}", []).append(job)
    for scope, jobs in scopes.items():
        wall = sum((job["ServerTime"] - job["JobCurrentStartDate"]) * job["RequestCpus"] for job in jobs)
        cpu = sum(job["RemoteUserCpu"] + job["RemoteSysCpu"] for job in jobs)
        expected = {
            "walltime": wall,
            "cputime": cpu,
            "efficiency": 100 * cpu / wall,
            "wastetime": wall - cpu,
            "wastetime_avg": (wall - cpu) / len(jobs),
            "count_recent": sum(job["ServerTime"] - job["JobCurrentStartDate"] < 300 for job in jobs),
        }
        assert {leaf: ours[f"jobs.{scope}.running.totals.{leaf}"] for leaf in expected} == pytest.approx(expected)


def test_a_group_has_one_name_in_jobs_slots_priorities_and_quotas(results, folder):
    points = points_in(results)
    running = [ad for ad in json.loads((folder / "queue.json").read_text()) if ad["JobStatus"] == 2]
    for account, name in [("group_cms.prod.carol", "cms_prod"), ("group_mu2e_pro.erin", "mu2e_pro"), (None, "None")]:
        expected = sum(ad.get("AccountingGroup") == account and "DAG_NodesTotal" not in ad for ad in running)
        assert points[f"jobs.groups.{name}.running.totals.count"] == expected > 0
        for tree in ("slots.Dynamic.Claimed", "priorities.example_org", "quotas"):
            assert any(path.startswith(f"{tree}.{name}.") for path in points), (tree, name)


def test_the_one_machine_counts_once(results, folder):
    slot = json.loads((folder / "startd.json").read_text())[0]
    for name in ("TotalCpus", "TotalMemory", "TotalDisk", "TotalLoadAvg", "TotalCondorLoadAvg", "TotalGPUs"):
        assert points_in(results)[f"slots.Partitionable.totals.{name}"] == pytest.approx(slot[name])


def test_rows_have_the_same_numbers_in_base_units(results, theirs):
    def total(metric, *keys):
        return sum(value for found, value in rows_in(results, metric).items() if set(keys) <= set(found))

    assert total("slots.memory_bytes", "Dynamic", "nova") == theirs["slots.Dynamic.Claimed.nova.alice.Memory"] * 2**20
    assert total("glideins.disk_bytes") == theirs["slots.glideins.totals.Disk"] * 1024
    assert total("job_sites.count", "idle", "UCSD") == theirs["jobs.totals.idle.sites.UCSD.count"]
    assert total("job_ages.count", "held", "recent") == theirs["jobs.totals.held.totals.count_holdage_recent"]
    assert total("priorities.effective", "dave") == theirs["priorities.example_org.dave.dave.Priority"]
    assert total("daemon_ad.TotalIdleJobs") == theirs["schedds.condor-pool_example_org.TotalIdleJobs"]
    assert total("holds.count") == theirs["jobs.totals.held.totals.count"]
    # The machine has four GPUs, two jobs run on one each, and group_cms has a quarter of 106 cores.
    assert (total("jobs.request_gpus"), total("slots.gpus", "Claimed"), total("slots.gpus", "Unclaimed")) == (2, 2, 2)
    assert total("quotas.subtree", "cms") == points_in(results)["quotas.cms.SubtreeQuota"] == 26.5
