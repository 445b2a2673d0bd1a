"""What people do to a running site by mistake must be loud."""

import json
import sys

import pytest
from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient, NewPartitions, NewTopic

from batchscope.schemas import topics
from deploy.local import Kafka
from tests.support.processes import eventually

pytestmark = pytest.mark.slow

LISTING = "JobIDRaw|User|State|Submit|Start|End|AllocCPUS\n{}|ana|COMPLETED|1700000000|1700000000|1700000060|1\n"
# Holds the worker between its look at the topics and the start of Faust, which no real fault can be timed to hit.
PAUSED = """
import pathlib, sys, time
from batchscope.cli.main import main
from batchscope.processors.worker import app

def paused(settings, new_app=app._new_app):
    print("paused", flush=True)
    while not pathlib.Path({!r}).exists():
        time.sleep(0.1)
    return new_app(settings)

app._new_app = paused
main()
"""


def send_job(site, job):
    site.run("topics")
    (site.folder / "sacct.txt").write_text(LISTING.format(job))
    site.run("produce", "slurm", "sacct.txt")

    def has_come():
        assert job in {record.job for record in site.records(topics.LEDGER)}

    eventually(has_come)


def test_added_partitions_stop_the_workers_for_good_and_the_doctor_says_why(deploy, kafka):
    site = deploy(kafka=kafka.bootstrap)
    worker = site.start("process")
    send_job(site, "1")
    site.wait_until_read("process", topics.JOB_FACTS)
    # All alike, so that no two topics differ.
    more = [NewPartitions(topic.full_name(site.prefix), 5) for topic in topics.ALL]
    admin = AdminClient({"bootstrap.servers": kafka.bootstrap, "log_level": 0})
    for added in admin.create_partitions(more).values():
        added.result()
    assert worker.process.wait(60) == 1 and "partitions were added to the 3 that it had" in worker.log
    said = "it has 5 partitions, and its state was built with 3"
    assert said in site.run("process", expect=1).stderr
    assert said in " ".join(site.run("doctor", expect=1).stdout.split())


def test_a_topic_that_is_made_again_stops_its_readers_until_they_are_restarted(deploy, kafka, opensearch):
    site = deploy(kafka=kafka.bootstrap, elasticsearch=opensearch.url)
    readers = site.start("process"), site.start("consume", "elasticsearch")
    send_job(site, "1")
    site.wait_until_read("elasticsearch", topics.LEDGER)
    admin, name = (
        AdminClient({"bootstrap.servers": kafka.bootstrap, "log_level": 0}),
        topics.SLURM_JOBS.full_name(site.prefix),
    )
    admin.delete_topics([name])[name].result()
    try:
        admin.create_topics([NewTopic(name, 3)])[name].result()
    # A process of the site was first.
    except KafkaException as failure:
        assert "already exists" in str(failure)
    for reader in readers:
        assert reader.process.wait(60) == 1 and f"{name}: it was deleted and made again" in reader.log
    site.start("process"), site.start("consume", "elasticsearch")
    send_job(site, "2")
    site.wait_until_read("elasticsearch", topics.LEDGER)

    def both_are_listed():
        listed = site.run("jobs", "--all", "--format", "jsonl").stdout.splitlines()
        assert sorted(json.loads(line)["job"] for line in listed) == ["1", "2"]

    eventually(both_are_listed)


def test_a_worker_waits_for_a_broker_that_goes_down_as_it_starts(deploy, start_server):
    broker = start_server(Kafka())
    site = deploy(kafka=broker.bootstrap, kafka_partitions=1)
    go = site.folder / "go"
    worker = site.start("process", program=[sys.executable, "-c", PAUSED.format(str(go))])
    worker.wait_for("paused")
    broker.kill()
    go.touch()
    worker.wait_for("no broker answered")
    with pytest.raises(Exception, match="timed out"):
        worker.process.wait(15)
    broker.start()
    send_job(site, "1")
    worker.stop()


def test_a_second_pool_producer_refuses_the_first_ones_folder(deploy, kafka, condor_pool):
    site = deploy(kafka=kafka.bootstrap)
    command = ("produce", "condor", "--pool", condor_pool.address, "--data", site.folder / "data")
    site.run("topics")
    first = site.start(*command, env=condor_pool.env())

    def has_polled():
        assert (site.folder / "data/pool").exists() and site.records(topics.ADS)

    eventually(has_polled)
    assert "another producer of a pool is using it" in site.run(*command, env=condor_pool.env(), expect=1).stderr
    first.stop()
