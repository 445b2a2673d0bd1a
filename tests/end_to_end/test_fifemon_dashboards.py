"""What Fifemon's five dashboards read, from real Graphite after a live run."""

import re
import time

from deploy.local import CondorPool
from tests.support.processes import eventually
from tests.support.reading import query, render

AGES = "recent,one_hour,four_hours,eight_hours,one_day,two_days,one_week,longer"
SECONDS_AGO = (0, 1000, 10_000, 20_000, 50_000, 100_000, 400_000, 900_000)
# Less Static.Unusable, which nothing ever wrote, and the running jobs of unknown age, which a real schedd lacks.
TARGETS = (
    "jobs.{totals,users.alice}.{held,idle,running}.totals.count",
    "jobs.totals.running.totals.{cpu_request,efficiency,wastetime_avg}",
    "jobs.totals.running.totals.{memory,disk}_{request,usage}_b",
    f"jobs.totals.{{idle,running}}.totals.count_{{{AGES}}}",
    f"jobs.totals.held.totals.count_holdage_{{{AGES}}}",
    "jobs.{experiments.*.users.*,users.alice}.running.totals.efficiency",
    "jobs.users.alice.{running,idle}.totals.count_recent",
    "jobs.users.alice.running.sites.*.count",
    "schedds.*.{TotalIdleJobs,TotalRunningJobs}",
    "{schedds,collectors,negotiators}.*.RecentDaemonCoreDutyCycle",
    "negotiators.*.LastNegotiationCycle{Duration,Matches,CandidateSlots}0",
    "slots.Partitionable.totals.{,TotalSlot}{Cpus,Memory,Disk}",
    "slots.Partitionable.totals.{TotalMemory,TotalDisk,TotalCondorLoadAvg}",
    "slots.{Static.totals,Static.Unclaimed,Dynamic.Unusable}.{Cpus,Memory,Disk}",
    "slots.{Static,Dynamic}.Claimed.*.*.{Cpus,Memory,Disk,NumSlots,Weighted}",
    "slots.Static.Claimed.*.*.LoadAvg",
    "slots.jobs.totals.{MemoryUsage,DiskUsage}",
    # No dashboard reads these.
    "priorities.example_org.nova.alice.Priority",
    "quotas.nova.EffectiveQuota",
    "slots.glideins.totals.NumSlots",
)
# Cluster 1 runs, 2 stays idle, 3 is held, 4 takes a static slot, and 5 leaves too little of a partitionable one.
SUBMITTED = (
    "accounting_group = group_nova\naccounting_group_user = alice\nqueue 8",
    "request_cpus = 512\nqueue 8",
    "hold = true\nqueue 8",
    "+WantSlotType = 3\nqueue",
    "+WantSlotType = 2\nrequest_memory = 7900\nqueue",
)


def expanded(target):
    if not (choice := re.search(r"\{(.*?)\}", target)):
        return [target]
    return [path for item in choice[1].split(",") for path in expanded(target.replace(choice[0], item, 1))]


def test_every_path_has_data(deploy, start_server, graphite):
    pool = start_server(CondorPool(["STARTER_INITIAL_UPDATE_INTERVAL = 1"]))
    for lines in SUBMITTED:
        pool.run("condor_submit", stdin=f"executable = /bin/sleep\narguments = 600\nrequest_memory = 64\n{lines}\n")

    def all_measured():
        measured = "JobStatus == 2 && ResidentSetSize > 0"
        assert len(pool.run("condor_q", "-constraint", measured, "-af", "ProcId").stdout.split()) == 10

    eventually(all_measured)
    for cluster, attribute in ((1, "JobCurrentStartDate"), (2, "QDate"), (3, "EnteredCurrentStatus")):
        for process, seconds in enumerate(SECONDS_AGO):
            pool.run("condor_qedit", f"{cluster}.{process}", attribute, str(int(time.time()) - seconds))
    site = deploy(graphite=f"{graphite.host}:{graphite.pickle_port}", poll_seconds=3)
    service = site.start("run", "--pool", pool.address, "--data", site.folder / "data", env=pool.env())
    missing = [f"clusters.{site.prefix}.{path}" for target in TARGETS for path in expanded(target)]
    missing.append(f"probes.condor-{site.prefix}.update_time")

    def all_found():
        now = int(time.time())
        while missing:
            assert any(render(graphite, missing[0], now - 300, now).values()), missing[0]
            del missing[0]

    eventually(all_found, 60)
    service.stop()
    rows = query(["--data", site.folder / "data"], "jobs.count", "--by", "status")
    assert {row["status"]: row["total"] for row in rows} == {"running": 10, "idle": 8, "held": 8}
