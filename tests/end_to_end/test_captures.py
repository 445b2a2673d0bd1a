"""The captures through real Kafka, Faust, OpenSearch and Graphite, against a computation straight from the files."""

import json
import math
import re
from functools import cached_property

import pytest

from batchscope.schemas import topics
from tests.support import captures
from tests.support.minutes import LEVELS, LOWEST, assert_same, direct
from tests.support.processes import eventually
from tests.support.reading import command, query, render, search
from tests.support.slurm_jobs import LISTINGS

TASK_METRICS = (*captures.AMOUNTS, *captures.LEVELS, "task.cpu_cores")
NODE_METRICS = ("node.power_watts", "node.lustre_reads_per_second")
QUERIED_LEVELS = (*LEVELS, ("cluster", "instance"), ("cluster", "job", "step"))
LEAVES = ("count", "min", "max", "sum", "total")
FIFEMON_COUNTS = re.compile(
    r"jobs\.(totals|users\.(alice|bob)|experiments\.(nova|dune)\.totals)\.(idle|running|held)\.totals\.count"
    r"|slots\.Static\.Unclaimed\.NumSlots"
)


def queried(store, metrics, level):
    return {
        (tuple(row[name] for name in level), row["time"], metric): tuple(map(row.get, LEAVES))
        for metric in metrics
        for row in query(store, metric, "--by", ",".join(level))
    }


class Inputs:
    def __init__(self, shared, cluster):
        self.shared, self.cluster = shared, cluster
        # Step 106.0 was killed, and its file has no tables.
        every = sorted((*shared.glob("slurm/profile/*/*.h5"), *shared.glob("slurm/slurm-26.05/profile/*/*.h5")))
        self.profiles = [path for path in every if path.name != "106_0_node01.h5"]
        self.ads = [shared / "condor/queue.long", shared / "condor/startd.json"]
        self.sacct = LISTINGS / "sacct.finished.txt"
        self.workload = shared / "rocm/mi325x-torch-matmul"

    @cached_property
    def samples(self):
        return captures.task_samples(self.profiles, self.cluster)

    @cached_property
    def node_samples(self):
        return captures.node_samples(self.profiles, self.cluster)

    def produce(self, site, profiles=None):
        site.run("produce", "slurm", *(profiles or self.profiles), self.sacct)
        site.run("produce", "condor", *self.ads)
        site.run("produce", "rocm", self.workload)

    def check_store(self, store):
        for level in QUERIED_LEVELS:
            assert_same(queried(store, TASK_METRICS, level), direct(self.samples, [level]))
        for level in (("cluster", "instance"), ("cluster",)):
            assert_same(queried(store, NODE_METRICS, level), direct(self.node_samples, [level]))

        jobs = {(row["user"], row["status"]): row["total"] for row in query(store, "jobs.count", "--by", "user,status")}
        assert jobs == captures.jobs_by_user_and_status(self.shared / "condor/queue.json")
        slots = {row["state"]: row["total"] for row in query(store, "slots.count", "--by", "state")}
        assert slots == captures.slots_by_state(self.shared / "condor/startd.json")

        kernels = captures.kernel_nanoseconds(self.workload)
        seconds = sum(row["sum"] for row in query(store, "gpu.kernel_seconds"))
        assert math.isclose(seconds, kernels.total() / 1e9, rel_tol=1e-9)
        shown = json.loads(command("gpu", "show", self.workload.name, "--format", "json", *store))
        assert {kernel["name"]: kernel["total_ns"] for kernel in shown["kernels"]} == kernels

    def check_slurm_runs(self, documents):
        found = [
            ((run["job"], run["submitted_at"]), (run["user"], run["status"], run.get("wall_seconds", 0)))
            for run in documents
        ]
        assert sorted(found) == sorted(captures.slurm_runs(self.sacct).items())

    def check_graphite(self, graphite):
        expected = direct(self.samples, [LOWEST[:1]])
        minutes = [minute for _, minute, _ in expected]
        stem = f"clusters.{self.cluster}"
        series = render(graphite, f"{stem}.stats.task.*.*.*", min(minutes), max(minutes))
        found = {
            ((self.cluster,), minute, metric): tuple(
                series.get(f"{stem}.stats.task.all.{metric[5:]}.{leaf}", {}).get(minute) for leaf in LEAVES
            )
            for metric in TASK_METRICS
            for minute in series.get(f"{stem}.stats.task.all.{metric[5:]}.count", {})
        }
        assert all(None not in leaves[:4] for leaves in found.values())
        assert_same(found, expected)
        assert not render(graphite, f"{stem}.stats.task.by_job.*.*.*", min(minutes), max(minutes))

        minute = int((self.shared / "condor/capture-epoch.txt").read_text()) // 60 * 60
        reported = captures.fifemon_points(self.shared / "condor/fifemon-metrics.txt")
        counts = {path: value for path, value in reported.items() if FIFEMON_COUNTS.fullmatch(path)}
        assert len(counts) > 10
        for path, value in counts.items():
            assert render(graphite, f"{stem}.{path}", minute, minute) == {f"{stem}.{path}": {minute: value}}


@pytest.fixture
def inputs(shared_data, prefix):
    return Inputs(shared_data, prefix)


@pytest.fixture
def site(deploy, kafka, opensearch, graphite):
    carbon = f"{graphite.host}:{graphite.pickle_port}"
    return deploy(kafka=kafka.bootstrap, elasticsearch=opensearch.url, graphite=carbon, graphite_settle_seconds=1)


def start_consumers(site):
    return [site.start("consume", "elasticsearch"), site.start("consume", "graphite", "--backfill")]


def check_servers(site, inputs, graphite):
    """Only once every stage has caught up, so that a number which is too high cannot hide behind a lag."""
    site.wait_until_read("process", topics.SAMPLES, topics.ADS, topics.WORKLOADS, topics.PARTIALS)
    site.wait_until_read("process", topics.SLURM_JOBS, topics.JOB_FACTS)
    site.wait_until_read("elasticsearch", topics.STATISTICS, topics.ADS, topics.LEDGER, topics.WORKLOAD_RESULTS)
    site.wait_until_read("graphite", topics.STATISTICS, topics.POOL_POINTS)
    url = site.settings.elasticsearch
    eventually(lambda: inputs.check_store(["--elasticsearch", url, "--prefix", site.prefix]), 30)
    eventually(lambda: inputs.check_graphite(graphite), 30)
    eventually(lambda: inputs.check_slurm_runs(search(url, f"{site.prefix}-slurm-jobs-*")), 30)
    held = search(url, f"{site.prefix}-condor-jobs-*", "status:held")
    assert len(held) == 11
    assert not site.records(topics.DEAD_LETTERS)


def test_the_servers_hold_the_direct_result_and_still_do_when_all_is_sent_again(site, inputs, graphite):
    services = [site.start("process"), *start_consumers(site)]
    for _ in range(2):
        inputs.produce(site)
        check_servers(site, inputs, graphite)
    for service in services:
        service.stop()


def test_a_worker_killed_part_way_is_succeeded_by_one_with_an_empty_disk(site, inputs, graphite):
    start_consumers(site)
    worker = site.start("process", env={"BATCHSCOPE_PUBLISH_SECONDS": "2"})
    # The thirds share jobs and minutes, so the successor's roll-ups are right only with the first worker's state.
    site.run("produce", "slurm", *inputs.profiles[0::3])
    site.wait_until_read("process", topics.SAMPLES)
    site.run("produce", "slurm", *inputs.profiles[1::3])
    worker.kill()
    inputs.produce(site, inputs.profiles[2::3])
    committed, written = site.progress("process", topics.SAMPLES)
    assert 0 < committed < written
    site.start("process")
    check_servers(site, inputs, graphite)


@pytest.mark.slow
def test_the_embedded_form_gives_the_same_in_one_run_or_several(deploy, inputs, tmp_path):
    site = deploy()
    site.run("run", *inputs.profiles, *inputs.ads, inputs.workload, "--data", "one")
    inputs.check_store(["--data", tmp_path / "one"])

    site.run("run", *inputs.profiles[::2], inputs.workload, "--data", "several")
    site.run("run", *inputs.ads, "--data", "several")
    site.run("run", *inputs.profiles, *inputs.ads, inputs.workload, "--data", "several")
    inputs.check_store(["--data", tmp_path / "several"])


def test_the_embedded_form_writes_the_same_to_the_servers(deploy, inputs, opensearch, graphite):
    site = deploy(
        elasticsearch=opensearch.url, graphite=f"{graphite.host}:{graphite.line_port}", graphite_protocol="plaintext"
    )
    site.run("run", *inputs.profiles, *inputs.ads, inputs.workload, "--backfill")
    eventually(lambda: inputs.check_store(["--elasticsearch", opensearch.url, "--prefix", site.prefix]), 30)
    eventually(lambda: inputs.check_graphite(graphite), 30)
