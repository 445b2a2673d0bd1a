"""A whole `run --pool --once` on a live queue in which no two jobs are alike, in turns with the first release."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from batchscope import api
from batchscope.producers.condor.headers import NEEDED
from benchmarks.against import ROOT, tree_of
from benchmarks.measure import Figure, usage_of
from benchmarks.services import batchscope
from deploy.local import CondorPool

RELEASE, ROUNDS = "128a7f9", 5
USERS, CLUSTERS_EACH, CLUSTER_JOBS = 50, 4, 500
TOTAL = USERS * CLUSTERS_EACH * CLUSTER_JOBS
# No slot has this many CPUs, so the jobs stay idle. The disk request is HTCondor's default, an expression.
SUBMIT = f"""executable = /bin/sleep
request_cpus = 512
mb = $(Cluster) * 1000 + $(Process)
request_memory = $INT(mb)
queue {CLUSTER_JOBS}
"""
FLOOR = """
import sys, htcondor2, msgspec
schedd = htcondor2.Schedd(htcondor2.Collector(sys.argv[1]).locateAll(htcondor2.DaemonType.Schedd)[0])
print(sum(bool(msgspec.json.decode(ad.printJson())) for ad in schedd.query("true", sys.argv[2].split())))
"""


def figures(scratch: Path) -> Iterator[Figure]:
    with CondorPool(["NEGOTIATOR_INTERVAL = 3600"]) as pool:
        fill(pool)
        yield from measure(pool.address, pool.env(), scratch)


def fill(pool: CondorPool) -> None:
    for user in range(USERS):
        for _ in range(CLUSTERS_EACH):
            pool.run("condor_submit", user=f"user{user}", stdin=SUBMIT)


def measure(address: str, env: dict[str, str], scratch: Path) -> Iterator[Figure]:
    def poll(tree: Path) -> float:
        data = tempfile.mkdtemp(dir=scratch)
        settings = {"PYTHONPATH": str(tree), "BATCHSCOPE_WHOLE_ADS": "false", "BATCHSCOPE_POLL_TIMEOUT_SECONDS": "300"}
        used = usage_of(batchscope("run", "--pool", address, "--once", "--data", data), env | settings, scratch)
        assert [row.total for row in api.query("jobs.count", data=data)] == [TOTAL]
        return used.cpu_seconds

    def floor() -> float:
        used = usage_of([sys.executable, "-c", FLOOR, address, NEEDED["jobs"]], env, scratch)
        assert int(used.stdout) == TOTAL
        return used.cpu_seconds

    with tree_of(RELEASE) as release:
        ours, theirs, least = map(min, zip(*((poll(ROOT), poll(release), floor()) for _ in range(ROUNDS)), strict=True))
    work = f"a live queue of {TOTAL:,} jobs that all differ, the whole process"
    yield Figure(work, ours, "CPU s", RELEASE, theirs, 0.65)
    yield Figure(work, ours, "CPU s", "a process that only queries, prints and parses", least)
