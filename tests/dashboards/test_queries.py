"""Every generated query, on real servers that hold the made-up day. What to expect comes from that day's script."""

import time
import uuid
from collections import Counter
from contextlib import closing

import httpx
import pytest

from batchscope import demo
from batchscope.consumers.graphite.carbon import Carbon
from batchscope.consumers.graphite.sink import GraphiteSink
from batchscope.consumers.ledger import LedgerSink
from batchscope.consumers.store import StoreSink
from batchscope.demo import rocm, story
from batchscope.demo.model import GROUPS, NODES, NOW
from batchscope.runtime.settings import Settings
from batchscope.schemas.ads import PollEvent
from batchscope.schemas.job import JobHour
from batchscope.schemas.statistics import StatBatch
from batchscope.stores.elasticsearch.store import ElasticsearchStore
from tests.support.dashboards import Board, Kibana
from tests.support.processes import eventually
from tests.support.reading import command

JOBS = story.day(ending_at=int(time.time())).jobs
OUT_OF_MEMORY = [job for job in JOBS if job.ending == "out_of_memory"]
# HTCondor holds such a job for four hours before it removes it.
HELD = [job for job in JOBS if job.hold] + [
    job for job in OUT_OF_MEMORY if job.scheduler == "htcondor" and not job.has_ended(NOW - 240)
]
ENDED = [
    job for job in JOBS if job.ended_runs(NOW) and job not in HELD and (job.scheduler == "slurm" or job.has_ended(NOW))
]


def named(name):
    return next(job for job in JOBS if job.name == name)


def wasted_core_hours(job):
    """All of a run whose work was lost, and the idle cores of any other."""
    total = 0
    for run in job.ended_runs(NOW):
        lost = run.ending == "evicted" or (run.ending, job.scheduler) == ("out_of_memory", "htcondor")
        total += job.cpus * job.nodes * (run.end - run.start) - (0 if lost else run.cores.sum())
    return total / 60


def waste_by_user():
    return {user: sum(wasted_core_hours(job) for job in ENDED if job.user == user) for user in GROUPS}


def newest(series):
    return {name: points[max(points)] for name, points in series.items()}


class WhatIsRead(StoreSink):
    """Saves most of the time by leaving out the families that no panel reads here, and ads that later polls replace."""

    def write(self, records):
        return super().write(list(filter(self._is_read, records)))

    def _is_read(self, record):
        if isinstance(record, PollEvent):
            return record.polled_at > time.time() - 600
        return not isinstance(record, StatBatch) or record.family in ("task", "queue", "sinfo")


@pytest.fixture(scope="module")
def site(graphite, opensearch, tmp_path_factory):
    prefix = f"t{uuid.uuid4().hex[:12]}"
    settings = Settings(
        prefix=prefix,
        data=tmp_path_factory.mktemp("data"),
        elasticsearch=opensearch.url,
        graphite=f"{graphite.host}:{graphite.pickle_port}",
        # The cluster is only a part of its node, and not of the last.
        graphite_namespace=f"{prefix}.pool-{{cluster}}.batch",
    )
    try:
        # The whole day is millions of points, and its last hour has every path that a panel reads.
        since = time.time() - 3600
        with closing(Carbon(settings)) as carbon:
            recent = GraphiteSink(settings, lambda points: carbon.send([p for p in points if p[1] > since]))
            assert demo.fill(settings, [recent, WhatIsRead(ElasticsearchStore(settings), settings)]) == []
        httpx.post(f"{opensearch.url}/{prefix}-*/_refresh", timeout=60).raise_for_status()
        yield settings
    finally:
        for index in httpx.get(f"{opensearch.url}/{prefix}-*/_alias").json():
            httpx.delete(f"{opensearch.url}/{index}")
        httpx.delete(f"{opensearch.url}/_index_template/{prefix}-*")


@pytest.fixture(scope="module")
def folder(site, graphite, tmp_path_factory):
    folder = tmp_path_factory.mktemp("grafana")
    servers = ["--graphite-url", graphite.url, "--elasticsearch", site.elasticsearch]
    names = ["--prefix", site.prefix, "--graphite-namespace", site.graphite_namespace]
    command("dashboards", "grafana", folder, *servers, *names)
    return folder


@pytest.fixture(scope="module")
def kibana(site):
    return Kibana(site.elasticsearch, command("dashboards", "kibana", "--print", "--prefix", site.prefix))


@pytest.mark.parametrize("name", ["pool", "users", "efficiency", "usage", "slurm", "hosts", "gpu"])
def test_every_dropdown_query_and_column_has_data(folder, name):
    def check():
        board = Board(folder, name)
        for title, panel in board.panels.items():
            for found in board.data(title):
                assert any(any(values.values()) for values in found.values()), title
                if panel["type"] != "timeseries":
                    for column in next(iter(found.values())):
                        assert any(row[column] for row in found.values()), (title, column)

    # carbon takes a moment to make its files.
    eventually(check, 20)


def test_pool_counts_the_jobs_and_cores(folder):
    running = [job for job in JOBS if job.scheduler == "htcondor" and job.run_at(NOW)]
    claimed, cores = sum(job.cpus for job in running), sum(n.cpus for n in NODES if n.scheduler == "htcondor")
    board = Board(folder, "pool")
    assert board.choices == {"cluster": ["synthetic"]}
    jobs = newest(board.data("Jobs")[0])
    assert (jobs["running"], jobs["held"]) == (len(running), len(HELD))
    assert list(map(newest, board.data("Cores"))) == [{"claimed": claimed}, {"unclaimed": cores - claimed}]
    groups = newest(board.data("Running jobs by group")[0])
    assert +Counter(groups) == Counter(job.group for job in running)


def test_dropdowns_narrow_users_and_hosts(folder):
    [held] = Board(folder, "users", user=["chen", "farah"]).data("Held jobs")
    assert newest(held) == Counter(job.user for job in HELD if job.user in ("chen", "farah"))
    hosts = Board(folder, "hosts", group="gpu")
    assert hosts.choices["host"] == sorted(hosts.data("CPU used")[0]) == ["gpu01", "gpu02", "gpu03"]


def test_efficiency_ranks_users_and_jobs_by_waste(folder):
    board = Board(folder, "efficiency")
    [users] = board.data("Most wasteful users")
    assert {user: row["Wasted core-hours"] for (user,), row in users.items()} == pytest.approx(waste_by_user(), 0.01)
    worst = max(ENDED, key=wasted_core_hours)
    assert next(iter(board.data("Most wasteful jobs")[0])) == ("synthetic", worst.id, worst.user)
    assert set(Board(folder, "efficiency", user=["ana", "ben"]).data("Wasted core-hours")[0]) == {"ana", "ben"}


def test_a_slurm_job_is_counted_once_at_any_zoom(folder):
    job = named("mesh-solver")
    [run] = job.runs
    board = Board(folder, "slurm", job=job.id)
    assert set(board.choices["job"]) >= {j.id for j in ENDED if j.scheduler == "slurm" and j.sampled}
    [cores] = board.data("Job $job: busy cores by node")
    assert set(cores) == {node.name for node in run.nodes}
    mean = sum(sum(points.values()) / len(points) for points in cores.values())
    assert mean == pytest.approx(run.cores.sum(axis=0).mean(), 0.03)
    # After its start, a task reads 12 MiB a minute for each busy core.
    [reads] = board.data("Job $job: reads")[0].values()
    assert sorted(reads.values())[len(reads) // 2] == pytest.approx(mean * 12 * 2**20 / 60, 0.05)
    # Early in the day, polls are ten minutes apart, so a point is one poll.
    nodes = board.data("Nodes by state")[0]
    first = min(min(points) for points in nodes.values())
    assert sum(points.get(first, 0) for points in nodes.values()) == sum(n.scheduler == "slurm" for n in NODES)


def test_the_job_dropdown_keeps_the_newest_jobs_when_ids_gain_a_digit(folder, site):
    now = int(time.time()) - 60
    hours = [
        JobHour(id=f"x{n}", revision=1, record=f"x{n}", cluster="x", job=str(n), hour=now, minutes=1, last_minute=now)
        for n in range(8900, 10100)
    ]
    with closing(ElasticsearchStore(site)) as store:
        assert LedgerSink(store, slurm_index=False).write(hours) == []
    httpx.post(f"{site.elasticsearch}/{site.prefix}-job-hours-*/_refresh").raise_for_status()
    assert Board(folder, "slurm", cluster="x").choices["job"] == [str(n) for n in range(10099, 9099, -1)]


def test_usage_counts_each_ended_run_once(folder):
    [users] = Board(folder, "usage").data("By user")
    assert {user: row["Wasted core-hours"] for (user,), row in users.items()} == pytest.approx(waste_by_user(), 0.01)


def test_gpu_opens_with_the_newest_version_beside_the_first(folder):
    [rows] = Board(folder, "gpu").data("Each kernel beside its baseline")
    attention = {version: row["Time per call"] for (name, _, version), row in rows.items() if "attention" in name}
    assert attention == pytest.approx({1: rocm.ATTENTION.seconds * 1e9, 2: rocm.SLOW_ATTENTION.seconds * 1e9}, 0.01)
    [gemm] = {name for name, *_ in rows if name.startswith("gemm_f16<128, 128")}
    [top] = Board(folder, "gpu", kernel=[gemm]).data("Top kernels: $workload@$version")
    assert {name: row["Calls"] for (name,), row in top.items()} == {gemm: 2 * rocm.STEP_COUNT}


def test_every_view_has_its_time_field_and_every_search_its_columns(kibana):
    for (kind, name), saved in kibana.objects.items():
        if kind == "index-pattern":
            assert "date" in kibana.fields(saved)[saved["attributes"].get("timeFieldName", "written_at")]
        elif kind == "search":
            filled = {field for document in kibana.documents(name) for field in document}
            assert set(saved["attributes"]["columns"]) <= filled & set(kibana.fields(kibana.view_of(saved))), name
        else:
            assert kibana.table(name)


def test_held_jobs_by_reason(kibana, site):
    found = kibana.documents(f"{site.prefix}-held-jobs")
    assert sorted(job["job"] for job in found) == sorted(job.id for job in HELD)
    table = {(code, user): count for code, user, count in kibana.table(f"{site.prefix}-held-by-reason")}
    assert table == Counter((job.hold.code if job.hold else 34, job.user) for job in HELD)


def test_jobs_killed_for_memory_on_both_schedulers(kibana, site):
    found = kibana.documents(f"{site.prefix}-killed-for-memory")
    assert sorted(job["job"] for job in found) == sorted(job.id for job in OUT_OF_MEMORY)
    assert {job["status"] for job in found} == {"out_of_memory", "held", "removed"}


def test_most_wasteful_users_and_jobs(kibana, site):
    expected = sorted(waste_by_user().items(), key=lambda pair: -pair[1])
    table = kibana.table(f"{site.prefix}-wasteful-users")
    assert [row[:2] for row in table] == [(user, pytest.approx(hours, 0.01)) for user, hours in expected]
    assert kibana.documents(f"{site.prefix}-wasteful-jobs")[0]["job"] == max(ENDED, key=wasted_core_hours).id


def test_unused_memory(kibana, site):
    found = kibana.documents(f"{site.prefix}-unused-memory")
    assert [job["job"] for job in found] == [
        job.id for job in sorted(ENDED, key=lambda job: -job.memory) if job.peak_memory < 0.25
    ]


def test_slowest_kernels(kibana, site):
    found = kibana.documents(f"{site.prefix}-slowest-kernels")
    of_solver = [rocm.STENCIL.seconds * sum(rocm.RANK_LOADS) / len(rocm.RANK_LOADS), rocm.HALO.seconds]
    seconds = sorted([*of_solver, *(kernel.seconds for step in rocm.STEPS for kernel in set(step))], reverse=True)
    assert [kernel["mean_ns"] / 1e9 for kernel in found] == pytest.approx(seconds, 0.01)
    assert found[0]["kernel_label"].startswith("attention_forward")
