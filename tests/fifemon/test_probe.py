import re
import time

import pytest

from batchscope.fifemon import probe
from batchscope.fifemon.ini import Ini
from batchscope.runtime.settings import Settings
from batchscope.schemas.errors import WrongUsage
from deploy.local import Graphite
from tests.support.influxdb import influxql
from tests.support.processes import batchscope, eventually
from tests.support.reading import render

EVERY_KEY = """\
[probe]
interval = 120   # seconds
retries = 3      # attempts
delay = 7 ; seconds
test = false
once = yes

[graphite]
enable = true
host = "carbon.invalid"   # quoted
port = 2104
namespace = clusters.grid
meta_namespace = probes.grid

[influxdb]
enable = True
host = influx.invalid
port = 8186
db = pool
tags = a:1, b : x:y,

[condor]
pool = cm.invalid:9618
post_pool_status = false
post_pool_slots = true
post_pool_glideins = true
post_pool_prio = false
post_pool_jobs = true
use_gsi_auth = false
X509_USER_CERT = ""         # none
X509_USER_KEY = ""
"""


@pytest.fixture
def write(tmp_path):
    def written(text, name="probe.cfg", encoding="utf-8"):
        (tmp_path / name).write_text(text, encoding)
        return tmp_path / name

    return written


def configured(*paths, others=None, **flags):
    return probe.configure(Ini(paths), others or Settings(), **flags)


def test_every_key_is_honoured(write, monkeypatch):
    monkeypatch.setenv("INFLUXDB_USERNAME", "ann")
    monkeypatch.setenv("INFLUXDB_PASSWORD", "p@ss%41")
    expected = Settings(
        cluster="grid",
        pool="cm.invalid:9618",
        pool_sections=("slots", "glideins", "jobs"),
        whole_ads=False,
        poll_seconds=120,
        poll_attempts=3,
        poll_retry_seconds=7,
        graphite="carbon.invalid:2104",
        graphite_namespace="clusters.grid",
        graphite_meta_namespace="probes.grid",
        influxdb="http://ann:p%40ss%2541@influx.invalid:8186",
        influxdb_database="pool",
        influxdb_tags={"a": "1", "b": "x:y"},
    )
    assert configured(write(EVERY_KEY)) == probe.Probe(expected, test=False, once=True, environment={})


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "latin-1"])
def test_other_editors_give_the_same(write, encoding):
    typed = "# é\n" + EVERY_KEY.replace("\n", " \r\n").replace("port", "  port").replace("[probe]", "[ Probe ]")
    assert configured(write(typed, "typed.cfg", encoding)) == configured(write(EVERY_KEY))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "latin-1"])
def test_a_value_keeps_its_accents(write, encoding):
    path = write("[influxdb]\nenable = true\ntags = site:Zürich\n", "typed.cfg", encoding)
    assert configured(path).settings.influxdb_tags == {"site": "Zürich"}


def test_missing_keys_have_defaults_and_later_files_override(write):
    later = write("[DEFAULT]\nname = b\n[graphite]\nenable = no\nnamespace = clusters.%(name)s\n", "later.cfg")
    found = configured(write("[graphite]\nenable = yes\n"), later, others=Settings(graphite="x.invalid"), test=True)
    settings = found.settings
    assert (settings.graphite, settings.cluster, settings.poll_seconds) == (None, "b", 240)
    assert settings.pool_sections == ("daemons", "slots")
    assert found.once


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[probe]\ninterval = 4m", r"\[probe\] interval: '4m' is not a whole number"),
        ("[probe]\nonce = maybe", "neither true nor false"),
        ("[graphite]\nhost = a.invalid:2004", "not a host's name"),
        ("[graphite]\nnamespace = my pool", r"\[graphite\] namespace: .* not a Graphite path"),
        ("[influxdb]\ntags = a=1", "'a=1' is not KEY:VALUE"),
        ("[condor]\nuse_gsi_auth = true\nX509_USER_KEY = absent.pem", "cannot read absent.pem"),
        ("interval = 1", r"line 1: it is in no \[section\]"),
        ("[probe]\n\nonce", "line 3: it is not KEY = VALUE"),
        ("[AWS]\nregions = x", "AWS probe"),
        ("", "it sets nothing"),
    ],
)
def test_a_mistake_is_named_with_its_file(write, text, message):
    with pytest.raises(WrongUsage, match=rf"probe\.cfg.*{message}"):
        configured(write(text))


def test_a_misspelt_key_and_gsi_get_advice(write, caplog):
    cert = write("", "cert.pem")
    found = configured(write(f"[condor]\npost_pool_job = true\nuse_gsi_auth = true\nX509_USER_CERT = {cert}"))
    assert found.environment == {"X509_USER_CERT": str(cert), "_CONDOR_AUTH_SSL_CLIENT_CERTFILE": str(cert)}
    assert "Did you mean [condor] post_pool_jobs?" in caplog.text
    assert "removed GSI. Use IDTOKENS" in caplog.text


def live(pool, carbon, prefix):
    return (
        f"[probe]\ninterval = 2\n[condor]\npool = {pool.address}\n[graphite]\nhost = {carbon.host}\n"
        f"port = {carbon.pickle_port}\nnamespace = clusters.{prefix}\nmeta_namespace = probes.{prefix}\n"
    )


def test_test_mode_prints_and_once_sends_and_neither_leaves_files(
    condor_pool, graphite, influxdb, prefix, write, tmp_path
):
    influxql(influxdb, f"CREATE DATABASE {prefix}")
    influx = f"[influxdb]\nenable = true\nhost = 127.0.0.1\nport = {influxdb.port}\ndb = {prefix}\ntags = foo:bar"
    path = write(live(condor_pool, graphite, prefix) + influx)
    env = {**condor_pool.env(), "INFLUXDB_USERNAME": influxdb.user, "INFLUXDB_PASSWORD": influxdb.password}
    [started] = condor_pool.run("condor_status", "-schedd", "-af", "DaemonStartTime").stdout.split()

    printed = batchscope("fifemon", "-t", path, env=env, cwd=tmp_path).stdout
    assert re.search(rf"(?m)^clusters\.{prefix}\.schedds\.[^.]+\.DaemonStartTime {started} ", printed)
    assert f"probes.{prefix}.update_time " in printed
    assert ".jobs.totals.idle." not in printed
    assert influxql(influxdb, "SHOW MEASUREMENTS", prefix) == []

    batchscope("fifemon", "-1", path, env=env, cwd=tmp_path)
    as_before = "SELECT value FROM DaemonStartTime WHERE daemon = 'schedds' AND foo = 'bar'"
    assert [row["value"] for row in influxql(influxdb, as_before, prefix)] == [int(started)]
    assert influxql(influxdb, f"""SELECT value FROM "slots.count" WHERE cluster = '{prefix}'""", prefix)
    eventually(lambda: assert_graphed(graphite, f"clusters.{prefix}.schedds.*.DaemonStartTime"))
    assert list(tmp_path.iterdir()) == [path]


def assert_graphed(graphite, target):
    now = int(time.time())
    assert any(render(graphite, target, now - 600, now).values())


def test_points_from_an_outage_arrive_when_carbon_is_back(condor_pool, start_server, deploy, prefix, write):
    carbon = start_server(Graphite())
    carbon.kill()
    # So long that no second poll can supply the points.
    path = write(live(condor_pool, carbon, prefix).replace("interval = 2", "interval = 86400"))
    service = deploy().start("fifemon", path, env=condor_pool.env())
    assert "the points kept are lost" in batchscope("fifemon", "-1", path, env=condor_pool.env(), expect=1).stderr
    service.wait_for("points are kept")
    carbon.start()
    eventually(lambda: assert_graphed(carbon, f"clusters.{prefix}.schedds.*.TotalIdleJobs"))
    service.stop()
