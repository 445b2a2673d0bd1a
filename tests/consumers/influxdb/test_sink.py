import base64
import hmac
import json
import re
import time
from collections import Counter
from pathlib import Path
from urllib.parse import unquote

import httpx
import pytest
from msgspec import structs

from batchscope.consumers.influxdb.client import Client
from batchscope.consumers.influxdb.fifemon import DaemonSink
from batchscope.consumers.influxdb.sink import InfluxSink
from batchscope.runtime.settings import Settings
from batchscope.schemas.errors import BatchscopeError, Unavailable
from batchscope.schemas.pool_points import PoolPoints
from deploy.local import InfluxDB
from tests.support.influxdb import influxql
from tests.support.processes import batchscope, eventually
from tests.support.stores import TASK_LEVEL, batch

RSS = "task.rss_bytes"
NOW = int(time.time()) // 60 * 60 - 60
QUEUE = Path(__file__).parents[3] / "batchscope/samples/condor/queue.long"


@pytest.fixture
def database(influxdb, prefix):
    influxql(influxdb, f"CREATE DATABASE {prefix}")
    return prefix


@pytest.fixture
def settings(influxdb, database):
    return lambda **others: Settings(**{"influxdb": influxdb.url, "influxdb_database": database, **others})


@pytest.fixture
def select(influxdb, database):
    return lambda statement: influxql(influxdb, statement, database)


def cluster_row(values, minute=NOW):
    return batch(["cluster"], [(["c"], minute, len(values), {RSS: values})])


def job_rows(*jobs):
    return batch(["cluster", "job"], [(["c", job], NOW, 1, {RSS: [1]}) for job in jobs])


def test_each_level_has_its_own_measurement(settings, select):
    task = batch(TASK_LEVEL, [(["c", "7", "0", "n1", "3"], NOW, 2, {RSS: [1, 4]})])
    sink = InfluxSink(settings(influxdb_per_job=True, influxdb_tags={"site": "a b", "cluster": "other"}))
    assert sink.write([task, job_rows("7"), cluster_row([1, 4])]) == []
    assert [row["name"] for row in select("SHOW MEASUREMENTS")] == [RSS, f"{RSS}.all", f"{RSS}.by_job"]
    tags = {"cluster": "c", "job": "7", "step": "0", "instance": "n1", "task": "3", "site": "a b"}
    fields = {"min": 1, "avg": 2.5, "max": 4, "sum": 5, "count": 2, "total": 2.5}
    assert select(f'SELECT * FROM "{RSS}"') == [{"measurement": RSS, "time": NOW, **tags, **fields}]


def test_jobs_old_rollups_lower_revisions_and_gpus_are_left_out(settings, select):
    old = cluster_row([9], NOW - 30 * 86400)
    sink = InfluxSink(settings())
    sink.write([cluster_row([1, 4])])
    successor = InfluxSink(settings())
    successor.remember([cluster_row([1, 4])])
    successor.write([cluster_row([1]), old, job_rows("7"), structs.replace(cluster_row([1]), family="gpu")])
    assert [(row["time"], row["max"]) for row in select("SELECT * FROM /.*/")] == [(NOW, 4)]
    InfluxSink(settings(backfill=True)).write([old])
    assert [row["max"] for row in select("SELECT * FROM /.*/")] == [9, 4]


def test_any_text_stays_text(settings, select):
    plain = ["a b", "a,b=c", 'say "hi', "DOMAIN\\user", "é☃", "#1", "100%", " ", "x value=1 1"]
    escaped = ["a\nb value=1", "a%0Ab", "end\\", "\\ \\,\\=", "\\\\", "\r\t\0", '\\"']
    assert InfluxSink(settings(influxdb_per_job=True)).write([job_rows("", *plain, *escaped)]) == []
    stored = [row["job"] or "" for row in select("SELECT * FROM /.*/")]
    assert set(plain) < set(stored)
    assert sorted(map(unquote, stored)) == sorted(["", *plain, *escaped])


def test_a_refused_point_leaves_the_others_stored(settings, select, database):
    select(f"ALTER RETENTION POLICY autogen ON {database} DURATION 1d SHARD DURATION 1h")
    [letter] = InfluxSink(settings()).write([cluster_row([2], NOW - 3 * 86400), cluster_row([3])])
    assert "beyond retention" in letter.reason
    assert [row["max"] for row in select("SELECT * FROM /.*/")] == [3]


def test_a_token_takes_the_place_of_a_password(influxdb, settings, select):
    def encoded(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    claims = [{"alg": "HS256", "typ": "JWT"}, {"username": influxdb.user, "exp": NOW + 3600}]
    signed = b".".join(encoded(json.dumps(part).encode()) for part in claims)
    token = (signed + b"." + encoded(hmac.digest(influxdb.shared_secret.encode(), signed, "sha256"))).decode()
    address = f"127.0.0.1:{influxdb.port}"
    InfluxSink(settings(influxdb=address, influxdb_token=token)).write([cluster_row([3])])
    assert len(select("SELECT * FROM /.*/")) == 1
    with pytest.raises(BatchscopeError, match=r"401.*influxdb_token"):
        InfluxSink(settings(influxdb=address, influxdb_token="wrong")).write([])


def test_a_wrong_password_or_database_is_named_before_there_is_data(influxdb, settings, select, prefix):
    select(f"CREATE USER {prefix} WITH PASSWORD 'a/b#c@d'")
    for wrong, message in [
        ({"influxdb": f"http://admin:hunter2@127.0.0.1:{influxdb.port}"}, "401.*right user and password"),
        ({"influxdb": f"http://{prefix}:a/b#c@d@127.0.0.1:{influxdb.port}"}, "403.*GRANT WRITE"),
        ({"influxdb_database": "absent"}, '404.*CREATE DATABASE "absent"'),
    ]:
        with pytest.raises(BatchscopeError, match=message) as raised:
            InfluxSink(settings(**wrong)).write([])
        assert not isinstance(raised.value, Unavailable)
        assert not re.search(f"hunter2|b#c|{influxdb.password}", str(raised.value))


def test_an_outage_and_a_small_request_limit_lose_nothing(start_server):
    server = start_server(InfluxDB(["max-body-size = 1000"]))
    sink, rows = InfluxSink(Settings(influxdb=server.url, influxdb_per_job=True)), job_rows(*map(str, range(40)))
    server.stop()
    with pytest.raises(Unavailable, match="cannot reach it"):
        sink.write([rows])
    server.start()
    assert sink.write([rows]) == []
    assert len(influxql(server, "SELECT * FROM /.*/")) == 40


def test_daemon_attributes_continue_the_series_that_fifemon_began(influxdb, database, settings, select):
    tags = "daemon=schedds,foo=bar,name=s-1"
    earlier = f"TotalIdleJobs,{tags} value=5i {NOW}\nDutyCycle,{tags} value=0.5 {NOW}"
    httpx.post(f"{influxdb.url}/write?db={database}&precision=s", content=earlier).raise_for_status()
    points = {"schedds.s-1.TotalIdleJobs": 6.0, "schedds.s-1.DutyCycle": 0.25, "schedds.s-1.New": 0.75, "slots.a.b": 1}
    sink = DaemonSink({"foo": "bar"}, Client(settings()).send)
    assert sink.write([PoolPoints("c", "pool", NOW + 1, points)]) == []
    found = select("""SELECT value FROM /.*/ WHERE daemon = 'schedds' AND "name" = 's-1' AND foo = 'bar'""")
    assert [(row["measurement"], row["value"]) for row in found] == [
        *[("DutyCycle", 0.5), ("DutyCycle", 0.25), ("New", 0.75)],
        *[("TotalIdleJobs", 5), ("TotalIdleJobs", 6)],
    ]


def assert_jobs_by_user(select):
    found = select('SELECT sum(value) FROM "jobs.count" WHERE partial = false GROUP BY "user"')
    assert {row["user"]: row["sum"] for row in found} == Counter(re.findall(r'(?m)^Owner = "(.*)"', QUEUE.read_text()))


def test_run_writes_a_poll(influxdb, database, select, tmp_path):
    env = {"BATCHSCOPE_INFLUXDB_DATABASE": database, "BATCHSCOPE_COUNTERS": '[{"name": "all", "group_by": ["Owner"]}]'}
    batchscope("run", QUEUE, "--influxdb", influxdb.url, "--data", tmp_path, env=env)
    assert_jobs_by_user(select)
    ads = [dict(re.findall(r'(?m)^(\w+) = "?(.*?)"?$', ad)) for ad in QUEUE.read_text().strip().split("\n\n")]
    held = [ad for ad in ads if ad["JobStatus"] == "5"]
    for measurement, tag, counted in [("counters.all", "key1", ads), ("holds.count", "user", held)]:
        found = select(f'SELECT sum(value) FROM "{measurement}" GROUP BY "{tag}"')
        assert {row[tag]: row["sum"] for row in found} == Counter(ad["Owner"] for ad in counted) != {}


def test_the_consumer_writes_a_poll(deploy, kafka, influxdb, database, select):
    site = deploy(kafka=kafka.bootstrap, influxdb=influxdb.url, influxdb_database=database)
    site.run("produce", "condor", QUEUE)
    site.start("process")
    consumer = site.start("consume", "influxdb")
    eventually(lambda: assert_jobs_by_user(select))
    consumer.stop()
