"""Through a real `serve`, on both stores. Expected values are worked out by hand from the rows put in."""

import csv
import sqlite3
import time
import uuid
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from batchscope.consumers.gpu.workloads import WorkloadSink
from batchscope.runtime import database
from batchscope.runtime.settings import Settings
from batchscope.stores.sqlite.store import SqliteStore
from tests.support.browser import chromium, visit  # noqa: F401
from tests.support.processes import eventually
from tests.support.rocm import results_of_import, write_workload
from tests.support.slurm_jobs import LISTINGS, read, stored
from tests.support.stores import T0, batch, search_store
from tests.support.web import serving

pytestmark = pytest.mark.slow

RSS = "task.rss_bytes"
ALICE = {"X-Forwarded-User": "alice"}


def put(store, *rows):
    store.put_statistics([batch(["cluster", "job"], [(("mypool", job), at, 1, {RSS: v}) for job, at, v in rows])])
    # Makes the search server show the write to other processes.
    store.dimension_values("task", "job", {})


@pytest.fixture(scope="module", params=["sqlite", "opensearch"])
def site(request, tmp_path_factory):
    folder, prefix = tmp_path_factory.mktemp("api"), f"t{uuid.uuid4().hex[:12]}"
    with ExitStack() as stack:
        if request.param == "sqlite":
            connection = stack.enter_context(closing(database.connect(folder / database.STORE_FILE)))
            connection.isolation_level = None
            store, flags = SqliteStore(connection), ["--data", folder]
        else:
            url = request.getfixturevalue("opensearch").url
            store, flags = stack.enter_context(search_store(url, prefix)), ["--elasticsearch", url, "--prefix", prefix]
        stored(store, read("sacct.finished.txt"))
        train = write_workload(folder / "train", [("copy", 0, 0, 1000), ("gemm", 0, 0, 1000), ("gemm", 0, 0, 2000)])
        with closing(sqlite3.connect(":memory:")) as state:
            results = results_of_import(state, (train, {"team": "ml"}), (train, {"team": "secret"}))
        WorkloadSink(store, Settings()).write(results)
        put(store, ("501", T0, [1, 3]), ("501", T0 + 60, [8]), ("504", T0, [5]), ("=1+1", T0, [7]))
        access = {"serve_keys": {"k": "s"}, "serve_proxies": ["127.0.0.1"], "serve_teams": {"ml": ["alice"]}}
        client = stack.enter_context(serving(*flags, **access))
        client.headers["Authorization"] = "Bearer s"
        yield client, store


def get(site, path, status=200, headers=None, **parameters):
    reply = site[0].get(f"/api/v1/{path}", params=parameters, headers=headers)
    assert reply.status_code == status, reply.text
    return reply.json()


def every(site, path, field, **parameters):
    page = get(site, path, **parameters)
    yield from page[field]
    while page["next_token"]:
        page = get(site, path, **parameters, token=page["next_token"])
        yield from page[field]


def test_metrics_and_dimension_values(site):
    assert {each["metric"]: each["unit"] for each in get(site, "metrics")["metrics"]}[RSS] == "bytes"
    assert list(every(site, f"metrics/{RSS}/dimensions/job", "values", limit=1, starting="5")) == ["501", "504"]


def test_statistics_as_json_and_as_csv(site):
    [row] = get(site, "statistics", metric=RSS, where="job=501", period="5m", end=T0 + 600)["rows"]
    numbers = {"min": 1, "avg": 4, "max": 8, "sum": 12, "count": 3, "total": 5}
    assert row == {"time": "2024-03-03T23:00:00Z", "keys": {}, **numbers, "partial": False}
    reply = site[0].get(f"/api/v1/statistics?metric={RSS}&by=job&end={T0 + 600}&format=csv&limit=3")
    cells = [(row["job"], row["avg"]) for row in csv.DictReader(reply.text.splitlines())]
    assert cells == [("501", "2.0"), ("504", "5.0"), ("'=1+1", "7.0")]
    [last] = get(site, "statistics", metric=RSS, by="job", token=reply.headers["X-Next-Token"])["rows"]
    assert last["avg"] == 8


def test_pages_of_the_last_week_neither_skip_nor_repeat_while_data_arrives(site):
    then = int(time.time()) // 60 * 60 - 600
    put(site[1], ("old", then - 7 * 86400, [1]), *((job, then + at, [1]) for job in "bdf" for at in (0, 60)))
    rows = every(site, "statistics", "rows", metric=RSS, by="job", limit=2)
    seen = [next(rows), next(rows)]
    put(site[1], ("a", then, [1]), ("e", then, [1]), ("future", then + 3600, [1]))
    assert "".join(row["keys"]["job"] for row in [*seen, *rows]) == "bdefbdf"


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"limit": 10_001}, "limit of 10,000 rows"),
        ({"start": "400d"}, "limit of 366 days"),
        ({"period": "32d"}, "limit of 31 days"),
        ({"where": ["job=1"] * 1001}, "limit of 1,000 filters"),
        ({"period": 90}, "whole number of minutes"),
        ({"end": "9999-01-01"}, "after 2241"),
        ({"limit": "many"}, "integer"),
        ({"token": "é"}, "does not belong"),
        ({"job": "501"}, "no such parameter"),
        ({"by": "colour"}, "no such dimension"),
    ],
)
def test_a_wrong_request_is_refused_with_its_cause(site, parameters, message):
    assert message in get(site, "statistics", 400, metric=RSS, **parameters)["error"]["cause"]


def test_a_token_fits_only_its_own_query(site):
    token = get(site, "statistics", metric=RSS, by="job", end=T0 + 600, limit=1)["next_token"]
    get(site, "statistics", 400, metric=RSS, by="cluster", token=token)
    get(site, "statistics", 403, ALICE, metric=RSS, by="job", token=token)


def test_jobs_and_a_report(site):
    with (LISTINGS / "sacct.finished.txt").open() as file:
        listed = [row for row in csv.DictReader(file, delimiter="|") if row["User"]]
    assert sorted(job["job"] for job in every(site, "jobs", "jobs", limit=2)) == sorted(r["JobIDRaw"] for r in listed)
    own = csv.DictReader(site[0].get("/api/v1/jobs?format=csv", headers=ALICE).text.splitlines())
    assert {row["job"] for row in own} == {row["JobIDRaw"] for row in listed if row["User"] == "alice"}
    assert get(site, "jobs/504")["job"]["user"] == "bob"
    get(site, "jobs/504", 404, ALICE)


def test_workloads_are_their_teams(site):
    assert [each["team"] for each in every(site, "workloads", "workloads", limit=1)] == ["ml", "secret"]
    assert [each["team"] for each in get(site, "workloads", headers=ALICE)["workloads"]] == ["ml"]
    assert get(site, "workloads", headers={"X-Forwarded-User": "bob"})["workloads"] == []
    kernels = get(site, "workloads/ml/train/analysis", headers=ALICE)["kernels"]
    assert [(each["name"], each["total_ns"]) for each in kernels] == [("gemm", 3000), ("copy", 1000)]
    get(site, "workloads/secret/train/analysis", 403, ALICE)
    get(site, "workloads/secret/train/versions", 403, ALICE)
    get(site, "workloads/ml/train/analysis", 404, version=2)


def test_every_route_needs_a_key_and_only_reads(site):
    client = site[0]
    for path in [*client.get("/api/openapi.json").json()["paths"], "/", "/jobs", "/jobs/report", "/gpu", "/api/docs"]:
        reply = client.get(path, headers={"Authorization": "Bearer wrong"})
        assert (reply.status_code, reply.headers.get("WWW-Authenticate", "")[:5]) == (401, "Basic"), path
    assert client.get("/api/v1/metrics", auth=("k", "s")).status_code == 200
    assert client.post("/api/v1/statistics").status_code == 405


def test_run_serves_what_it_read_and_the_explorer_works_offline(tmp_path, chromium):  # noqa: F811
    profiles = Path(__file__).parents[3] / "batchscope/samples/slurm"
    with serving(profiles, "--serve", "--data", tmp_path, command="run", elasticsearch="", graphite="") as client:

        def has_the_job():
            assert client.get(f"/api/v1/metrics/{RSS}/dimensions/job").json().get("values") == ["102"]

        eventually(has_the_job)
        script = client.get("/static/plotly.min.js")
        assert script.headers["Content-Encoding"] == "gzip"
        assert client.get(script.url, headers={"If-None-Match": script.headers["ETag"]}).status_code == 304
        assert "default-src 'self'" in client.get("/api/docs").headers["Content-Security-Policy"]
        with visit(chromium, f"{client.base_url}/api/docs") as page:
            page.get_by_text("List Metrics").click()
            page.get_by_role("button", name="Execute").click()
            page.locator(".live-responses-table").get_by_text(RSS).wait_for()
            page.screenshot(path=tmp_path / "explorer.png")


def test_behind_a_proxys_path_links_keep_it(tmp_path):
    with serving("--data", tmp_path, serve_root_path="/stats") as client:
        assert 'data-url="/stats/api/openapi.json"' in client.get("/api/docs").text
        assert client.get("/static/explorer/swagger-ui.css").status_code == 200
        assert client.get("/api/v1/jobs").json()["error"]["cause"] == "there is no data here"
