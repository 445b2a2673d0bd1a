import json
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from deploy.local import CondorPool, Elasticsearch, Graphite, GraphiteAddress, Kafka, OpenSearch
from deploy.local.graphite import REPLAY_RETENTION

# 127.0.0.1 and ::ffff:127.0.0.1, as /proc/net writes them.
LOOPBACK = {"0100007F", "0000000000000000FFFF00000100007F"}


def family(pid):
    yield pid
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            for child in children.read_text().split():
                yield from family(int(child))


def assert_listens_on_loopback_only(server):
    if sys.platform != "linux":
        return
    open_files = set()
    for pid in [member for leader in server.pids for member in family(leader)]:
        for descriptor in Path(f"/proc/{pid}/fd").glob("*"):
            with suppress(OSError):
                open_files.add(str(descriptor.readlink()))
    addresses = set()
    for table in Path("/proc/net").glob("[tu][cd]p*"):
        for row in (line.split() for line in table.read_text().splitlines()[1:]):
            listening = row[3] in ("0A", "07")
            if listening and f"socket:[{row[9]}]" in open_files:
                addresses.add(row[1].partition(":")[0])
    assert addresses
    assert addresses <= LOOPBACK


def fetch(url, body=None):
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"content-type": "application/json"})
    with urllib.request.urlopen(request, timeout=60) as reply:
        return json.load(reply)


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def test_kafka_keeps_messages_across_a_restart(start_server):
    server = start_server(Kafka(["num.partitions=3"]))
    assert_listens_on_loopback_only(server)
    settings = {"bootstrap.servers": server.bootstrap, "log_level": 0}
    admin = AdminClient(settings)
    admin.create_topics([NewTopic("kept", -1)])["kept"].result(30)
    producer = Producer(settings)
    producer.produce("kept", b"before", partition=2)
    assert producer.flush(30) == 0
    assert producer.list_topics("unknown", timeout=30).topics["unknown"].error

    server.stop()
    server.start()

    consumer = Consumer({**settings, "group.id": "reader"})
    consumer.assign([TopicPartition("kept", 2, 0)])
    assert consumer.poll(30).value() == b"before"
    assert "unknown" not in consumer.list_topics(timeout=30).topics
    consumer.close()


@pytest.mark.parametrize("kind", [OpenSearch, Elasticsearch])
def test_search_server_keeps_documents_across_a_crash(start_server, kind):
    server = start_server(kind(["cluster.name: renamed"]))
    assert_listens_on_loopback_only(server)
    fetch(f"{server.url}/kept/_doc", {"value": 1.5})

    server.kill()
    server.start()

    assert fetch(f"{server.url}/_cluster/health")["cluster_name"] == "renamed"
    reply = fetch(f"{server.url}/kept/_search", {"aggs": {"total": {"sum": {"field": "value"}}}})
    assert reply["aggregations"]["total"]["value"] == 1.5


def test_graphite_keeps_an_old_minute_across_a_restart(start_server):
    server = start_server(Graphite(retention=REPLAY_RETENTION))
    assert_listens_on_loopback_only(server)
    assert GraphiteAddress.parse(server.variables()["TEST_GRAPHITE"]).line_port == server.line_port
    minute = (int(time.time()) - 10 * 365 * 86400) // 60 * 60
    with socket.create_connection((server.host, server.line_port)) as carbon:
        carbon.sendall(f"kept 1.5 {minute}\n".encode())
    # carbon does not write out its cache when it stops. The first point of a series follows a 28-byte header.
    file = server.folder / "storage/whisper/kept.wsp"

    def written():
        with suppress(FileNotFoundError), file.open("rb") as series:
            return series.read(32)[28:] == minute.to_bytes(4, "big")

    wait_for(written)
    assert file.stat().st_blocks * 512 < 1_000_000

    server.stop()
    server.start()

    [series] = fetch(f"{server.url}/render?target=kept&format=json&from={minute - 60}&until={minute}")
    assert series["datapoints"] == [[1.5, minute]]


def test_pool_runs_a_job_under_the_name_in_the_token(start_server):
    pool = start_server(CondorPool())
    assert_listens_on_loopback_only(pool)
    pool.run("condor_submit", user="bob", stdin="executable = /bin/sleep\narguments = 60\nqueue\n")
    wait_for(lambda: pool.run("condor_q", "-allusers", "-af", "Owner", "JobStatus").stdout == "bob 2\n")
    assert b"condor_schedd" in Path(f"/proc/{pool.daemon_pid('schedd')}/cmdline").read_bytes()

    query = "import htcondor2; print(htcondor2.Schedd().query()[0]['Owner'])"
    assert subprocess.check_output([sys.executable, "-c", query], env=pool.env(), text=True, timeout=60) == "bob\n"
