"""The general doctor, against real servers with known faults."""

import re
import socket
import threading

import httpx
import pytest
from confluent_kafka.admin import AdminClient, NewTopic

from deploy.local import Graphite
from deploy.local.network import free_port
from tests.support.processes import batchscope, eventually
from tests.support.secured import MARK, variables


def test_only_the_servers_that_are_set_are_checked():
    assert batchscope("doctor").stdout == "Checked the settings, which name no server.\n\nNothing to correct.\n"


def test_each_server_that_is_down_is_named_and_no_secret_is(tmp_path):
    down = f"127.0.0.1:{free_port()}"
    url = f"http://me:{MARK}@{down}"
    given = {"kafka": down, "kafka_security": "sasl_ssl", "kafka_user": "me", "kafka_password": MARK}
    given |= {"elasticsearch": url, "influxdb": url, "influxdb_token": MARK, "graphite": down}
    conf = tmp_path / "carbon.conf"
    conf.write_text("[cache]\n# MAX_CREATES_PER_MINUTE = 1\nMAX_CREATES_PER_MINUTE = inf\n")
    with conf.open("a") as file:
        file.write("[cache:b]\nMAX_CREATES_PER_MINUTE=50\n[relay]\nMAX_CREATES_PER_MINUTE = 2\n")
    env = variables(given | {"kafka_timeout_seconds": 0.1, "log_level": "debug"})
    done = batchscope("doctor", "--graphite-web", url, "--carbon-conf", conf, env=env, expect=1)
    assert done.stdout.count(f"{down}: error: ") == 5
    assert f"{conf}:5: warning: carbon drops the points of new series beyond 50 a minute" in done.stdout
    assert done.stdout.endswith("6 to correct.\n")
    assert MARK not in done.stdout + done.stderr


def test_faulty_topics_and_templates_are_found_and_nothing_is_created(kafka, opensearch, deploy, prefix):
    site = deploy(kafka=kafka.bootstrap, elasticsearch=opensearch.url)
    admin = AdminClient({"bootstrap.servers": kafka.bootstrap, "log_level": 0})
    made = [
        NewTopic(f"{prefix}.samples.v1", 2),
        NewTopic(f"{prefix}.internal-cells.v1", 1, config={"cleanup.policy": "compact", "retention.ms": "86400000"}),
    ]
    for created in admin.create_topics(made).values():
        created.result()
    template = f"{opensearch.url}/_index_template/{prefix}-statistics-v1"
    httpx.put(template, json={"index_patterns": [f"{prefix}-statistics-v1-*"]}).raise_for_status()
    env = variables({"kafka_create_topics": "false", "elasticsearch_templates": "false"})
    said = site.run("doctor", env=env, expect=1).stdout
    for expected in (
        f"error: it has 1 partitions, and {prefix}.samples.v1 has 2",
        f"--topic {prefix}.internal-cells.v1 --add-config cleanup.policy=delete",
        "warning: it keeps records for 1 days instead of 8",
        f"error: these topics do not exist: {prefix}.ads.v1",
        f"error: these templates do not exist: {prefix}-condor-jobs-v1",
        f"{prefix}-tiers-v1, {prefix}-hours-v1",
        f"template {prefix}-statistics-v1: error: it lacks these fields",
    ):
        assert expected in said
    assert {name for name in admin.list_topics().topics if name.startswith(prefix)} == {new.topic for new in made}
    assert len(httpx.get(f"{opensearch.url}/_index_template/{prefix}-*").json()["index_templates"]) == 1
    httpx.delete(template)


@pytest.mark.slow
def test_a_real_carbon_that_drops_new_series_is_found_by_its_counter(start_server):
    # carbon's own counters are new series too, so they get their files before the limit is set.
    server = start_server(Graphite(["CARBON_METRIC_INTERVAL = 1"]))
    arguments = ("doctor", "--graphite-web", server.url)

    def counting():
        assert batchscope(*arguments).stdout.endswith("counters.\n\nNothing to correct.\n")

    eventually(counting)
    server.kill()
    conf = server.folder / "conf/carbon.conf"
    conf.write_text(conf.read_text().replace("MAX_CREATES_PER_MINUTE = inf", "MAX_CREATES_PER_MINUTE = 1"))
    server.start()

    # Each second's count replaces the last in its minute, so new series must keep coming while the doctor starts.
    def flood():
        with socket.create_connection((server.host, server.line_port)) as carbon:
            while not done.wait(0.2):
                carbon.sendall("".join(f"new.series{number} 1 -1\n" for number in range(50)).encode())

    def dropping():
        assert "warning: carbon dropped the points of new series" in batchscope(*arguments, expect=1).stdout

    done = threading.Event()
    threading.Thread(target=flood).start()
    try:
        eventually(dropping)
    finally:
        done.set()


@pytest.mark.parametrize("protocol", ["pickle", "plaintext"])
def test_a_port_that_speaks_another_protocol_is_found(graphite, protocol):
    ports = {"pickle": graphite.pickle_port, "plaintext": graphite.line_port, "web": httpx.URL(graphite.url).port}
    for speaks, port in ports.items():
        env = variables({"graphite": f"{graphite.host}:{port}", "graphite_protocol": protocol})
        done = batchscope("doctor", env=env, expect=int(speaks != protocol))
        assert (f"does not behave like carbon's {protocol} receiver" in done.stdout) == (speaks != protocol)


def test_the_job_topics_are_made_and_checked_with_their_own_retention(kafka, deploy, prefix):
    site = deploy(kafka=kafka.bootstrap, ledger_topic_days=2)
    assert "grant" not in site.run("setup").stdout
    assert site.run("doctor").stdout.endswith("Kafka.\n\nNothing to correct.\n")
    said = site.run("doctor", env=variables({"ledger_topic_days": 90})).stdout
    short = re.findall(r"topic (\S+): note: it keeps records for 2 days instead of 90", said)
    assert short == [f"{prefix}.ledger.v1", f"{prefix}.job-hours.v1"]
