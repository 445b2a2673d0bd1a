"""Probes and metrics of real processes, asked as Kubernetes and Prometheus would."""

import json
import socket
import sys
import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

from batchscope.cli.demo import SAMPLES
from batchscope.schemas import topics
from deploy.local import Kafka
from tests.support.processes import eventually

PROFILE = SAMPLES / "slurm/alice/102_0_node01.h5"
PROBED = {"health_port": 0, "health_stuck_seconds": 3, "kafka_partitions": 1}

# The real worker, with a fold that does not return while a file exists.
HANGING = """
import os, time
from batchscope.cli.main import main
from batchscope.processors.minutes.fold import MinuteFold
apply = MinuteFold.apply
def hang(fold, records):
    while os.path.exists(os.environ["HANG"]):
        time.sleep(0.1)
    return apply(fold, records)
MinuteFold.apply = hang
main()
"""


def wait_for_probes(service, alive, ready):
    def answered():
        assert (service.ask("/healthz").status_code, service.ask("/readyz").status_code) == (alive, ready)

    eventually(answered)


def figure(service, name, *labels):
    families = text_string_to_metric_families(service.ask("/metrics").text)
    found = {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}
    return found.get((f"batchscope_{name}", *labels))


def wait_for_figure(service, expected, *name):
    def shown():
        assert figure(service, *name) == expected

    eventually(shown)


def test_a_stuck_worker_fails_liveness_and_shows_its_lag(deploy, kafka, tmp_path):
    site = deploy(kafka=kafka.bootstrap, **PROBED)
    (hang := tmp_path / "hang").touch()
    worker = site.start("process", env={"HANG": str(hang)}, program=[sys.executable, "-c", HANGING])
    wait_for_probes(worker, 200, 200)
    site.run("produce", "slurm", PROFILE)
    wait_for_probes(worker, 503, 503)
    assert "the stage minutes has made no progress" in worker.ask("/healthz").text
    lag = "lag_messages", topics.SAMPLES.full_name(site.prefix)
    batches = site.records(topics.SAMPLES)
    wait_for_figure(worker, len(batches), *lag)

    hang.unlink()
    wait_for_probes(worker, 200, 200)
    wait_for_figure(worker, 0, *lag)
    newest = max(series.seconds.max() for batch in batches for series in batch.series)
    age = figure(worker, "newest_data_age_seconds", "slurm")
    assert age == pytest.approx(max(0, time.time() - newest), abs=30)
    worker.stop()


def test_waiting_for_a_server_fails_only_readiness(deploy, start_server):
    broker = start_server(Kafka())
    site = deploy(kafka=broker.bootstrap, kafka_timeout_seconds=2, log_format="json", **PROBED)
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{refusing.getsockname()[1]}"
        consumer = site.start("consume", "graphite", "--graphite", address)
        worker = site.start("process")
        wait_for_probes(worker, 200, 200)
        consumer.wait_for("Waiting for it")
        broker.kill()
        wait_for_figure(worker, 1, "waiting_for_server")
        time.sleep(PROBED["health_stuck_seconds"] + 1)
        for service, server in ((consumer, address), (worker, broker.bootstrap)):
            assert service.ask("/healthz").status_code == 200
            readiness = service.ask("/readyz")
            assert readiness.status_code == 503 and server in readiness.text
    assert "warning" in {json.loads(line)["level"] for line in consumer.log.splitlines()}


@pytest.mark.slow
def test_only_a_command_that_goes_on_takes_the_port(deploy):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        site = deploy(health_port=taken.getsockname()[1], log_format="json")
        site.run("run", SAMPLES / "condor/slots.long")
        [line] = site.run("run", "--host", expect=1).stderr.splitlines()
    assert "its own health_port" in json.loads(line)["message"]
