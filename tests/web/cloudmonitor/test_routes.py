"""The unmodified SDKs against `batchscope serve`, on both stores. Every client is made here, for loopback."""

import json
import os
import random
import subprocess
import sys
import time
import uuid
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from statistics import fmean

import numpy as np
import pytest

from batchscope import embedded
from batchscope.runtime.settings import Settings
from batchscope.schemas.samples import SampleBatch, Series
from tests.support.stores import search_store
from tests.support.web import serving

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::DeprecationWarning")]

NAMESPACE = "acs_batchcomputenew"
KEY, SECRET = "reports", "a long secret, with & and ü"
NAMES = {
    "systemCpuLoad": "cpu_load_percent",
    "systemCpuUtilIdle": "cpu_idle_percent",
    "systemCpuUtilUsed": "cpu_used_percent",
    "vmMemorySizePused": "memory_used_percent",
    "vfsFsSizePused": "system_disk_used_percent",
    "dataVfsFsSizePused": "data_disk_used_percent",
}
LOAD = "job_systemCpuLoad"
T0 = int(time.time()) // 600 * 600 - 3000
# Cluster, group, instance, job, and the minutes after T0 that it ran.
NODES = [
    ("pool", "cpu", "n1", "102", range(30)),
    ("pool", "cpu", "n2", "102", [-3 * 1440, *range(20)]),
    ("pool", "gpu", "n3", "2.0@schedd", range(5, 12)),
    ("cls-own", "cpu", "n1", "7", range(3)),
    ("other", "cpu", "n9", "7", range(3)),
]
_random = random.Random(1)
SAMPLES = [
    (dict(zip(("clusterId", "groupId", "instanceId", "jobId"), ids, strict=True)), second, values)
    for *ids, minutes in NODES
    for minute in minutes
    for second in range(T0 + minute * 60, T0 + minute * 60 + 60, 10)
    for values in [{name: _random.uniform(0, 100) for name in NAMES}]
]


def expected(metric, where, by=None, period=60, shown=None):
    """Straight from the samples. `shown` has the ids that come back in another form."""
    by = by or ("clusterId", "jobId" if metric.startswith("job") else "groupId", "instanceId")
    groups = defaultdict(list)
    for ids, second, values in SAMPLES:
        if any(each.items() <= ids.items() for each in where):
            groups[second // period * period, *(ids[key] for key in by)].append(values[metric[4:]])
    assert groups
    return [
        {"timestamp": start * 1000, "userId": KEY, **dict(zip(by, keys, strict=True)), **(shown or {})}
        | {"Minimum": min(values), "Average": pytest.approx(fmean(values), rel=1e-9), "Maximum": max(values)}
        for (start, *keys), values in sorted(groups.items())
    ]


def feed(settings, samples):
    records = []
    for ids, second, values in samples:
        for family, middle in (("host", "group"), ("job_host", "job")):
            dimensions = {name: ids[f"{name}Id"] for name in ("cluster", middle, "instance")}
            columns = {f"{family}.{NAMES[name]}": np.array([value]) for name, value in values.items()}
            records.append(SampleBatch(family, [Series(dimensions, np.array([second]), columns)]))
    assert not embedded.run(settings, lambda _: [(each for each in records)], embedded.server_sinks(settings))


@pytest.fixture(scope="module", autouse=True)
def no_proxies_and_a_zone_west_of_utc():
    # There, a local time that is taken for UTC ends the range before the samples.
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            patch.delenv(name)
        patch.setenv("TZ", "WEST8")
        yield
    time.tzset()


@pytest.fixture(scope="module", params=["embedded", "search"])
def store(request, tmp_path_factory):
    """The settings of a store that holds the samples."""
    folder = tmp_path_factory.mktemp("data")
    with ExitStack() as stack:
        if request.param == "search":
            url, prefix = request.getfixturevalue("opensearch").url, f"t{uuid.uuid4().hex[:12]}"
            stack.enter_context(search_store(url, prefix))
            feed(Settings(data=folder, elasticsearch=url, prefix=prefix), SAMPLES)
            yield {"data": folder / "unused", "elasticsearch": url, "prefix": prefix}
        else:
            feed(Settings(data=folder), SAMPLES)
            yield {"data": folder}


@contextmanager
def served(**settings):
    with serving(**{name: str(v) if isinstance(v, Path) else v for name, v in settings.items()}) as client:
        assert client.base_url.host == "127.0.0.1"
        yield client


@pytest.fixture(scope="module")
def server(store):
    with served(**store, serve_keys={KEY: SECRET}) as client:
        yield client


def endpoint(server):
    return f"127.0.0.1:{server.base_url.port}"


class Failed(Exception):
    """Its arguments are the code and the message that the SDK raised."""


def classic(server, action, given, secret=SECRET, method="POST"):
    from aliyunsdkcore.acs_exception.exceptions import ServerException
    from aliyunsdkcore.client import AcsClient

    client = AcsClient(KEY, secret, "cn-hangzhou")
    client.add_endpoint("cn-hangzhou", "Cms", endpoint(server))
    request = getattr(import_module(f"aliyunsdkcms.request.v20190101.{action}Request"), f"{action}Request")()
    request.set_endpoint(endpoint(server))
    request.set_method(method)
    for name, value in given.items():
        getattr(request, f"set_{name}")(value)
    try:
        return json.loads(client.do_action_with_exception(request))
    except ServerException as error:
        raise Failed(error.get_error_code(), error.get_error_msg()) from None


def classic_by_get(*arguments, **options):
    return classic(*arguments, **options, method="GET")


def current(server, action, given, secret=SECRET):
    from alibabacloud_cms20190101 import models
    from alibabacloud_cms20190101.client import Client
    from alibabacloud_tea_openapi.exceptions import AlibabaCloudException
    from alibabacloud_tea_openapi.models import Config

    client = Client(Config(access_key_id=KEY, access_key_secret=secret, endpoint=endpoint(server), protocol="http"))
    method = getattr(client, "".join(f"_{c.lower()}" if c.isupper() else c for c in action)[1:])
    try:
        return method(getattr(models, f"{action}Request")().from_map(given)).body.to_map()
    except AlibabaCloudException as error:
        raise Failed(error.code, error.message) from None


every_sdk = pytest.mark.parametrize("sdk", [classic, classic_by_get, current])


def pages(server, action="List", metric=LOAD, dimensions=None, sdk=classic, **given):
    given = {"Namespace": NAMESPACE, "MetricName": metric, "Dimensions": json.dumps(dimensions or []), **given}
    while True:
        answer = sdk(server, f"DescribeMetric{action}", given)
        assert answer["Code"] == "200"
        yield json.loads(answer["Datapoints"])
        if "NextToken" not in answer:
            return
        given["NextToken"] = answer["NextToken"]


def points(*arguments, **options):
    return [point for page in pages(*arguments, **options) for point in page]


@every_sdk
def test_the_twelve_metrics_are_listed(server, sdk):
    def names(**given):
        answer = sdk(server, "DescribeMetricMetaList", given)
        return answer["TotalCount"], [each["MetricName"] for each in answer["Resources"]["Resource"]]

    twelve = [f"{prefix}_{name}" for prefix in ("cls", "job") for name in NAMES]
    assert names(Namespace=NAMESPACE) == ("12", twelve)
    assert names(PageNumber=2, PageSize=5) == ("12", twelve[5:10])
    assert names(MetricName=LOAD) == ("1", [LOAD])
    assert names(Namespace="acs_ecs_dashboard") == ("0", [])


@every_sdk
def test_paging_gives_each_of_a_jobs_datapoints_once(server, sdk):
    found = list(pages(server, dimensions=[{"jobId": "job-102"}], sdk=sdk, Length="17"))
    assert [len(page) for page in found] == [17, 17, 17]
    assert [p for page in found for p in page] == expected(LOAD, [{"jobId": "102"}], shown={"jobId": "job-102"})


@every_sdk
def test_a_wrong_secret_is_refused(server, sdk):
    code = "SignatureDoesNotMatch" if sdk is current else "InvalidAccessKeySecret"
    with pytest.raises(Failed, match=code):
        sdk(server, "DescribeMetricMetaList", {}, secret="wrong")


@pytest.mark.parametrize(("given", "key", "stored"), [("job-102", "jobId", "102"), ("cls-pool", "clusterId", "pool")])
def test_a_script_like_the_services_sample_works_with_only_the_endpoint_changed(server, given, key, stored):
    script = Path(__file__).with_name("batch_metrics_script.py")
    printed = subprocess.check_output([sys.executable, script, endpoint(server), KEY, SECRET, given], timeout=60)
    metrics = [f"{given[:3]}_{name}" for name in NAMES]
    assert json.loads(printed) == {name: expected(name, [{key: stored}], shown={key: given}) for name in metrics}


def test_the_start_is_excluded_and_the_end_included_in_every_form_of_time(server):
    wanted = expected(LOAD, [{"instanceId": "n3"}])[2:4]
    for written in (
        lambda second: str(second * 1000),
        lambda second: time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(second)),
        lambda second: time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(second - 8 * 3600)),
    ):
        span = {"StartTime": written(T0 + 6 * 60), "EndTime": written(T0 + 8 * 60)}
        assert points(server, dimensions={"instanceId": "n3"}, **span) == wanted


def test_objects_of_dimensions_are_alternatives_and_may_overlap(server):
    where = [
        {"clusterId": "pool", "instanceId": "n1"},
        {"clusterId": "pool", "instanceId": "n3"},
        {"clusterId": "other", "instanceId": "n2"},
        {"jobId": "2.0@schedd"},
    ]
    assert points(server, dimensions=where, Period="300", Length="3") == expected(LOAD, where, period=300)


def test_forms_of_an_id(server):
    full = "2.0@schedd"
    assert points(server, dimensions={"jobId": "job-2.0"}) == expected(
        LOAD, [{"jobId": full}], shown={"jobId": f"job-{full}"}
    )
    assert points(server, dimensions={"JobId": 7, "userId": "1"}) == expected(LOAD, [{"jobId": "7"}])
    assert points(server, dimensions={"clusterId": "cls-own"}) == expected(LOAD, [{"clusterId": "cls-own"}])
    assert list(pages(server, dimensions={"jobId": "job-404"})) == [[]]


@pytest.mark.parametrize("sdk", [classic, current])
def test_data_merges_what_is_left_out_but_never_two_clusters(server, sdk):
    where, metric = [{"jobId": "102"}, {"jobId": "7"}], "cls_vmMemorySizePused"
    assert points(server, "Data", LOAD, where, sdk, Period="600") == expected(LOAD, where, ("clusterId", "jobId"), 600)
    where, express = [{"clusterId": "pool"}], '{"groupby": ["userId", "groupId"]}'
    assert points(server, "Data", metric, where, sdk) == expected(metric, where, ("clusterId",))
    by_group = expected(metric, where, ("clusterId", "groupId"))
    assert points(server, "Data", metric, where, sdk, Express=express) == by_group
    cut = sdk(server, "DescribeMetricData", {"Namespace": NAMESPACE, "MetricName": metric, "Length": "2"})
    assert len(json.loads(cut["Datapoints"])) == 2
    assert "Only the first 2" in cut["Message"]


@pytest.mark.parametrize("sdk", [classic, current])
def test_last_gives_each_series_latest_datapoint(server, sdk):
    latest = [expected(LOAD, [{"clusterId": "pool", "instanceId": node}])[-1] for node in ("n1", "n2", "n3")]
    assert list(pages(server, "Last", LOAD, {"clusterId": "pool"}, sdk, Length="2")) == [latest[:2], latest[2:]]


@pytest.mark.parametrize(
    ("given", "code", "words"),
    [
        ({"MetricName": ""}, "ParameterInvalid", "MetricName: it is missing"),
        ({"MetricName": "job_gpu"}, "ResourceNotFound", "job_gpu"),
        ({"Namespace": "acs_ecs_dashboard"}, "ResourceNotFound", NAMESPACE),
        ({"Period": "15"}, "ParameterInvalid", "multiple of 60"),
        ({"Length": "-1"}, "ParameterInvalid", "Length"),
        ({"StartTime": "last week"}, "ParameterInvalid", "not a time"),
        ({"StartTime": str(T0)}, "ParameterInvalid", "milliseconds"),
        ({"EndTime": "9" * 400}, "ParameterInvalid", "not a time"),
        ({"StartTime": "2020-01-01 00:00:00"}, "ParameterInvalid", "limit of 31 days"),
        ({"StartTime": "2999-01-01 00:00:00"}, "ParameterInvalid", "not before EndTime"),
        ({"Dimensions": [{"jobId": "102"}]}, "ParameterInvalid", "json.dumps"),
        ({"Dimensions": '{"groupId": "cpu"}'}, "ParameterInvalid", "It has clusterId, jobId, instanceId"),
        ({"Dimensions": json.dumps([{}] * 51)}, "ParameterInvalid", "limit of 50"),
        ({"Express": '{"orderby": "Average"}'}, "ParameterInvalid", "groupby"),
        ({"NextToken": "a+b/c=*~ é"}, "ParameterInvalid", "damaged"),
    ],
)
def test_a_bad_parameter_is_named(server, given, code, words):
    with pytest.raises(Failed, match=f"{code}.*{words}"):
        classic(server, "DescribeMetricList", {"Namespace": NAMESPACE, "MetricName": LOAD, **given})


def test_a_token_serves_only_its_own_query(server):
    first = classic(server, "DescribeMetricList", {"Namespace": NAMESPACE, "MetricName": LOAD, "Length": "1"})
    with pytest.raises(Failed, match="another query"):
        points(server, Period="300", NextToken=first["NextToken"])


def test_a_signed_address_works_once_and_an_unsigned_one_never(server):
    from aliyunsdkcore.request import RpcRequest

    def signed(action):
        return RpcRequest("Cms", "2019-01-01", action, format="JSON").get_url("cn-hangzhou", KEY, SECRET)

    address = signed("DescribeMetricMetaList")
    addresses = [address, address, signed("PutCustomMetric"), "/?Action=DescribeMetricMetaList"]
    assert [(reply.status_code, reply.json()["Code"]) for reply in map(server.get, addresses)] == [
        (200, "200"),
        (400, "SignatureNonceUsed"),
        (404, "InvalidAction.NotFound"),
        (400, "IncompleteSignature"),
    ]
    assert "limit of 65536 bytes" in server.post("/", content=b"x" * 70_000).json()["Message"]


def test_without_keys_the_sdk_is_told_how_to_set_one_and_a_browser_gets_the_page(tmp_path):
    feed(Settings(data=tmp_path), SAMPLES[:6])
    with served(data=tmp_path) as server:
        for sdk in (classic, classic_by_get, current):
            with pytest.raises(Failed, match=r"AccessForbidden.*Set serve_keys"):
                sdk(server, "DescribeMetricMetaList", {})
        page = server.get("/?cluster=pool")
        assert (page.status_code, page.headers["content-type"][:9]) == (200, "text/html")


def test_data_that_arrives_between_pages_makes_them_neither_skip_nor_repeat(tmp_path):
    late = {"clusterId": "pool", "groupId": "cpu", "instanceId": "n0", "jobId": "102"}
    feed(Settings(data=tmp_path), SAMPLES)
    with served(data=tmp_path, serve_keys={KEY: SECRET}) as server:
        reading = pages(server, dimensions={"jobId": "102"}, Length="10")
        found = next(reading)
        feed(Settings(data=tmp_path), [(late, T0, {"systemCpuLoad": 1.0})])
        found += [point for page in reading for point in page]
    assert found == expected(LOAD, [{"jobId": "102"}])
