"""Every route, against the one rule of access. Whatever is not Ana's has the word "secret" in it, or the number 777."""

from contextlib import closing
from itertools import product

import msgspec
import pytest

from batchscope import api
from batchscope.runtime import database
from batchscope.runtime.settings import Settings
from batchscope.schemas.collections.nodes import ALERTS, NODES
from batchscope.schemas.documents import Document
from batchscope.stores.sqlite.store import SqliteStore
from batchscope.web.app import create_app
from tests.support.alerts import alert
from tests.support.jobs import condor_job, load, slurm_job
from tests.support.rocm import DATE_SECONDS, write_workload
from tests.support.stores import batch
from tests.support.web import serving

pytestmark = pytest.mark.slow

# Ana's job 7 runs while the GPU profiles are taken. Its id is then used by a job with a record, and by one without.
ANAS = DATE_SECONDS // 60 * 60 - 600
LATER, UNRECORDED = ANAS + 7200, ANAS + 14400
SPAN = {"start": ANAS - 86400, "end": ANAS + 86400}
FILTERS = [[], ["job=7"], ["user=ana"], ["job=8"], ["job=2.0"], ["job=5_1"], ["user=ben"], ["account=lab"]]
FILTERS += [["job=7", "workload=secret-team/secret-model"], ["job=9"], ["instance=secret-node"]]
STATISTICS = [("task.cpu_cores", "instance"), ("task.cpu_cores", "job"), ("gpu.kernel_seconds", "workload")]
LISTS = [{}, {"user": "ben"}, {"text": "5"}, {"format": "csv"}, {"format": "jsonl", "whole": True}, {"array": "5"}]
PAGE_LISTS = [
    {},
    {"user": "ben"},
    {"text": "7"},
    {"text": "2"},
    {"sort": "name"},
    {"format": "csv"},
    {"not_user": "ana"},
]
DRAINED = {"node": "n1", "scheduler": "slurm", "state": "drained", "reason": "secret-reason", "seen_at": LATER}
WORKLOAD = "secret-team/secret-model"
# For each route, the questions that an administrator gets a secret from. None for one that holds nobody's data.
QUESTIONS = {
    "/": [("/", {"cluster": "alpha", "end": LATER + 7200, "range": "1d"})],
    "/cluster": [("/cluster", {"cluster": "alpha", "end": LATER + 7200, "range": "7d"}), ("/cluster", {})],
    "/node": [("/node", {"cluster": "alpha", "name": "n1", "end": LATER + 7200})],
    "/user": [("/user", {}), ("/user", {"name": "ben"})],
    "/usage": [("/usage", {"by": "account", "period": period}) for period in ("", "month")],
    "/jobs/array": [("/jobs/array", {"id": job}) for job in ("5", "2")],
    "/alerts": [("/alerts", {})],
    "/prometheus": [("/prometheus", {})],
    "/gpu": [("/gpu", {}), ("/gpu", {"workload": WORKLOAD}), ("/gpu", {"workload": "own", "baseline": WORKLOAD})],
    "/jobs": [("/jobs", given) for given in PAGE_LISTS],
    "/jobs/report": [("/jobs/report", {"job": job}) for job in ("7", "8", "2.0", "5_1", "5", "2")],
    "/api/v1/jobs": [("/api/v1/jobs", given) for given in LISTS],
    "/api/v1/jobs/{job}/size": [(f"/api/v1/jobs/{job}/size", {}) for job in ("5", "5_1", "2")],
    "/api/v1/usage": [("/api/v1/usage", {"by": "account", **given}) for given in ({}, {"user": "ben"})],
    "/api/v1/jobs/{job}": [
        *((f"/api/v1/jobs/{job}", {}) for job in ("7", "8", "2.0", "5_1")),
        *(("/api/v1/jobs/7", given) for given in ({"run": 1}, {"submitted": LATER}, {"submitted": ANAS})),
    ],
    "/api/v1/statistics": [
        ("/api/v1/statistics", {"metric": metric, "by": by, "where": where, **SPAN})
        for (metric, by), where in product(STATISTICS, FILTERS)
    ],
    "/api/v1/metrics/{metric}/dimensions/{dimension}": [
        (f"/api/v1/metrics/{metric}/dimensions/{by}", {"where": where})
        for (metric, by), where in product(STATISTICS, FILTERS)
    ],
    "/api/v1/workloads": [("/api/v1/workloads", given) for given in ({}, {"job": "7"}, {"team": "secret-team"})],
    "/api/v1/workloads/{team}/{name}/versions": [(f"/api/v1/workloads/{WORKLOAD}/versions", {})],
    "/api/v1/workloads/{team}/{name}/analysis": [(f"/api/v1/workloads/{WORKLOAD}/analysis", {})],
    **dict.fromkeys(["/api/v1/metrics", "/api/v1/tiers", "/api/docs", "/api/openapi.json", "/static/plotly.min.js"]),
}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    for team, name, job in (("vision", "own", "9"), ("vision", "other", "7"), ("secret-team", "secret-model", "7")):
        workload = write_workload(folder / name, [(f"{name}-kernel", 0, 10**9, 2 * 10**9)])
        assert api.load(workload, data=folder, cluster="alpha", team=team, job=job) == []
    with closing(database.connect(folder / database.STORE_FILE)) as connection, connection:
        store, bens = SqliteStore(connection), {"user": "ben", "name": "secret-job", "account": "lab"}
        slurm_job(store, start=ANAS, name="anas-job", account="lab")
        slurm_job(store, "9", start=ANAS)
        slurm_job(store, start=LATER, nodes="secret-node", cpu_seconds=1, **bens)
        slurm_job(store, "8", start=ANAS, array_job="5", array_tasks="1", **bens)
        slurm_job(store, "10", start=LATER, cpu_seconds=1, **bens | {"account": "secret-account"})
        slurm_job(store, "11", state="running", start=LATER, nodes="n1", **bens)
        store.put(NODES, [Document("n1", 1, {"cluster": "alpha", **DRAINED})])
        condor_job(store, "2.0@s", start=ANAS, user="ana")
        condor_job(store, "2.0@secret-schedd", start=ANAS, command="secret-job")
        load(store, [("n1", 1, 1)], start=ANAS)
        load(store, [("n1", 1, 1)], "2.0@s", start=ANAS)
        for job, start in (("7", LATER), ("7", UNRECORDED), ("8", ANAS), ("2.0@secret-schedd", ANAS)):
            load(store, [("secret-node", 777, 1)], job, start=start)
        # The cluster page needs a total to show anything.
        store.put_statistics([batch(["cluster"], [(("alpha",), LATER, 1, {"task.cpu_cores": [1]})])])
        levels = {"cluster": "alpha", "partition": "cpu", "account": "lab", "user": "secret-user", "state": "pending"}
        store.put_statistics([batch(levels, [(levels.values(), LATER, 1, {"queue.jobs": [1]})])])
        store.put_statistics([batch(["cluster"], [(("alpha",), LATER, 1, {"queue.jobs": [1]})])])
        alerts = [alert("ben", evidence="secret-job"), alert(None, None, "node_down", node="secret-node")]
        store.put(ALERTS, [Document(each.key, 1, msgspec.to_builtins(each)) for each in alerts])
    proxy = {"serve_proxies": ["127.0.0.1"], "serve_admins": ["root"], "serve_teams": {"vision": ["ana"]}}
    with serving("--data", folder, prometheus_users=5, **proxy) as opened:
        yield opened


def ask(client, user, path, given):
    return client.get(path, params=given, headers={"x-forwarded-user": user})


def has_secret(reply, path, given):
    """A refusal may repeat what was asked."""
    assert reply.status_code < 500, reply.text
    text = reply.text.replace(WORKLOAD, "") if WORKLOAD in f"{path}{given}" and reply.is_error else reply.text
    text = text.replace("team secret-team", "") if reply.is_error else text
    return "secret-" in text or "777.0" in text


def test_no_route_is_left_out():
    def paths(routes):
        for route in routes:
            if inner := getattr(route, "effective_candidates", None):
                yield from paths(inner())
            elif getattr(route, "methods", None):
                yield route.path.replace(":path", "")

    assert set(paths(create_app(Settings()).routes)) == QUESTIONS.keys()


@pytest.mark.parametrize("route", [route for route, questions in QUESTIONS.items() if questions])
def test_a_route_shows_an_administrator_what_it_hides_from_others(client, route):
    assert any(has_secret(ask(client, "root", *question), *question) for question in QUESTIONS[route])
    for user, question in product(("ana", "nobody"), QUESTIONS[route]):
        assert not has_secret(ask(client, user, *question), *question), (user, question)
        assert client.get(question[0], params=question[1]).status_code == 401


def test_the_owner_still_sees_her_own(client):
    for where in ("job=7", "user=ana"):
        given = {"metric": "task.cpu_cores", "where": [where, "job=7"], "period": "1d", **SPAN}
        assert sum(row["count"] for row in ask(client, "ana", "/api/v1/statistics", given).json()["rows"]) == 60
    assert ask(client, "ana", "/api/v1/jobs/7", {}).json()["job"]["name"] == "anas-job"
    kernels = {"metric": "gpu.kernel_seconds", **SPAN}
    assert ask(client, "ana", "/api/v1/statistics", {**kernels, "where": "job=9"}).json()["rows"][0]["sum"] == 1
    assert ask(client, "ana", "/api/v1/statistics", {**kernels, "where": "job=7"}).status_code == 403


def test_two_jobs_with_one_id_are_not_runs_of_one_job(client):
    listed = ask(client, "root", "/api/v1/jobs", {"text": "7"}).json()["jobs"]
    assert [(job["user"], job["run"]) for job in listed] == [("ben", 0), ("ana", 0)]
    for job in listed:
        report = ask(client, "root", "/api/v1/jobs/7", {"submitted": job["submitted_at"]}).json()
        assert (report["job"], report["runs"]) == (job, [])
