"""The release and the current code each serve a folder that they filled from the same input."""

import re
from contextlib import ExitStack

import httpx
import pytest

from tests.released.answers import expected_report, identity
from tests.released.compare import assert_kept, assert_parameters_kept, freed

pytestmark = pytest.mark.slow

SPAN = "start=2026-12-01&end=2027-01-01"
WORKLOAD = "/api/v1/workloads/default/mi200-vcopy"


@pytest.fixture(scope="module")
def servers(old, new, old_folder, inputs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("new-data")
    new.run("run", *inputs.everything, "--data", folder, env=inputs.env)
    with ExitStack() as stack:
        yield [stack.enter_context(side.serving("--data", data)) for side, data in ((old, old_folder), (new, folder))]


def replies(servers, path):
    return [server.get(path).raise_for_status().json() for server in servers]


def test_routes_keep_their_parameters_and_defaults(servers):
    # A path's parameter is positional, so its name is free.
    before, after = (
        {
            f"{method} {re.sub(r'{.*?}', '{}', path)}": operation.get("parameters", [])
            for path, methods in description["paths"].items()
            for method, operation in methods.items()
        }
        for description in replies(servers, "/api/openapi.json")
    )
    assert not before.keys() - after.keys()

    def parameters(routes):
        return {
            f"{route}?{each['name']}": {
                "default": each["schema"].get("default"),
                "required": each["required"],
                "schema": each["schema"],
            }
            for route in before
            for each in routes[route]
            if each["in"] == "query"
        }

    assert_parameters_kept(parameters(before), parameters(after))


@pytest.mark.parametrize(
    "path",
    [
        f"/api/v1/statistics?metric=task.rss_bytes&where=job=102&by=step,task&period=2m&{SPAN}",
        f"/api/v1/statistics?metric=task.cpu_seconds&where=user=bob&by=job&{SPAN}",
        f"/api/v1/statistics?metric=jobs.count&by=user&by=status&{SPAN}",
        "/api/v1/metrics/task.rss_bytes/dimensions/job?starting=10",
        "/api/v1/metrics/task.rss_bytes/dimensions/step?where=job=102",
        f"{WORKLOAD}/analysis?normalise=wave&top=1",
    ],
)
def test_a_reply_keeps_its_fields_and_values(servers, path):
    before, after = replies(servers, path)
    assert before.get("rows") or before.get("values") or before["kernels"]
    assert_kept(before, after)


def test_the_list_of_metrics_keeps_its_fields(servers):
    before, after = (
        {each["metric"]: each for each in found["metrics"]} for found in replies(servers, "/api/v1/metrics")
    )
    assert_kept({name: freed(each, "description", "dimensions") for name, each in before.items()}, after)


@pytest.mark.parametrize(
    ("path", "key"), [("/api/v1/workloads?job=104", "workloads"), (f"{WORKLOAD}/versions", "versions")]
)
def test_workloads_keep_their_fields(servers, path, key):
    before, after = replies(servers, path)
    assert before[key]
    assert_kept(before | {key: [freed(each, "sent_us") for each in before[key]]}, after)


@pytest.mark.parametrize(
    "filters",
    [
        {},
        {"user": "bob", "scheduler": "slurm"},
        {"status": "failed", "cluster": "mypool", "sort": "waste"},
        {"text": "503"},
        {"text": "burn"},
        {"start": "2026-12-25T08:57:30", "end": "2026-12-25T10:00:00"},
    ],
    ids=str,
)
def test_pages_of_jobs_hold_the_same_jobs_with_the_same_fields(servers, old_answers, filters):
    def listed(server):
        jobs, token = [], {}
        while True:
            page = server.get("/api/v1/jobs", params={**filters, "limit": 40, **token}).raise_for_status().json()
            jobs += page["jobs"]
            if page["next_token"] is None:
                assert len(set(map(identity, jobs))) == len(jobs)
                return {identity(job): job for job in jobs}
            token = {"token": page["next_token"]}

    before, after = map(listed, servers)
    assert before.keys() == after.keys()
    assert_kept({key: old_answers.widened(job) for key, job in before.items()}, after)


@pytest.mark.parametrize("job", ["102", "104", "103_0", "505?run=0", "506", "16.2?cluster=mypool", "4.1", "15.1"])
def test_a_report_keeps_its_fields(servers, old_answers, job):
    before, after = replies(servers, f"/api/v1/jobs/{job}")
    assert_kept(expected_report(before, old_answers.widened), after)


@pytest.mark.parametrize("path", ["/api/v1/jobs?", f"/api/v1/statistics?metric=task.rss_bytes&by=job&{SPAN}&"])
def test_csv_keeps_its_columns_in_their_order_and_its_token(servers, path):
    before, after = (server.get(f"{path}format=csv&limit=2").raise_for_status() for server in servers)
    columns = before.text.splitlines()[0].split(",")
    assert after.text.splitlines()[0].split(",")[: len(columns)] == columns
    assert after.headers["content-type"] == before.headers["content-type"]
    assert before.headers["x-next-token"] and after.headers["x-next-token"]


@pytest.mark.parametrize(
    "path", ["jobs/999", "jobs/505?run=9", "jobs?no_such=1", "statistics?metric=no.such", "workloads/a/b/versions"]
)
def test_a_refusal_keeps_its_status_and_fields(servers, path):
    before, after = (server.get(f"/api/v1/{path}") for server in servers)
    assert before.is_client_error
    assert after.status_code == before.status_code
    assert before.json()["error"].keys() <= after.json()["error"].keys()


@pytest.mark.parametrize(
    "path",
    [
        "/?cluster=mypool&range=6h&end=2026-12-25T11:00:00",
        "/jobs?user=bob&sort=waste&scheduler=slurm",
        "/jobs/report?job=505&cluster=mypool&run=0",
        "/gpu?workload=default/mi200-vcopy&normalise=wave",
        "/api/docs",
    ],
)
def test_a_link_to_a_page_still_opens(servers, path):
    before, after = ((reply.status_code, reply.headers["content-type"]) for reply in (s.get(path) for s in servers))
    assert before[0] == 200
    assert after == before


def test_probes_and_prometheus_metrics_keep_their_names(old, new, folder):
    def offered(side):
        env = {"BATCHSCOPE_HEALTH_PORT": "0", "BATCHSCOPE_HEALTH_BIND": "127.0.0.1"}
        with side.service("serve", "--port", 0, "--data", folder, env=env) as service:
            service.wait_for("Serving on")
            with httpx.Client(
                base_url=re.search(r"Health and metrics on (\S+)", service.log)[1], trust_env=False
            ) as web:
                types = dict(re.findall(r"(?m)^# TYPE (batchscope_\w+) (\w+)", web.get("/metrics").text))
                assert types
                return types | {probe: web.get(probe).status_code for probe in ("/healthz", "/readyz")}

    assert_kept(offered(old), offered(new))
