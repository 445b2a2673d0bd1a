"""Real Faust workers on real Kafka."""

import random
import re
import sys
import time

from batchscope.processors import stages
from batchscope.runtime.kafka import admin
from batchscope.runtime.kafka.publisher import Publisher
from batchscope.schemas import topics
from tests.support import processes
from tests.support.minutes import Sample, assert_same, batch_of, direct, latest
from tests.support.processes import eventually

# A deployment of the tests has three to a topic.
PARTITIONS = 3 * len(stages.ALL)


def working_on(count):
    return f"Working on {count} partitions"


def made_up_samples():
    chance = random.Random(1)
    start = int(time.time()) - 600
    samples = [
        Sample(("c", str(job), "0", f"n{node}", "0"), start + second, "task.rss_bytes", chance.uniform(1, 1e9))
        for job in range(3)
        for node in range(8)
        for second in range(0, 200, 5)
    ]
    samples += chance.sample(samples, 200)
    chance.shuffle(samples)
    return samples


def test_workers_join_leave_and_die_and_the_result_is_exact(kafka, deploy):
    site = deploy(kafka=kafka.bootstrap)
    publisher = Publisher(site.settings, admin.ensure_topics(site.settings), retry=False)
    samples = made_up_samples()

    def send(quarter):
        for sample in samples[quarter::4]:
            publisher.send(batch_of(sample))
        publisher.confirm()

    send(0)
    publisher.send_bytes(topics.SAMPLES, b"not avro", b"key", 0)
    first = site.start("process")
    first.wait_for(working_on(PARTITIONS))
    second = site.start("process")
    send(1)

    def shared_evenly():
        counts = [re.findall(r"Working on (\d+)", worker.log)[-1:] for worker in (first, second)]
        assert sorted(int(count) for last in counts for count in last) == [PARTITIONS // 2, (PARTITIONS + 1) // 2]

    eventually(shared_evenly)
    site.wait_until_read("process", topics.SAMPLES)
    send(2)
    first.kill()
    second.wait_for(working_on(PARTITIONS))
    second.stop()
    send(3)
    third = site.start("process")
    eventually(lambda: assert_same(latest(site.records(topics.STATISTICS)), direct(samples)))
    site.wait_until_read("process", topics.SAMPLES, topics.PARTIALS)
    third.stop()

    assert {(letter.key, letter.value) for letter in site.records(topics.DEAD_LETTERS)} == {(b"key", b"not avro")}
    assert f"  process  topic {site.prefix}.samples.v1, partition 0, offset" in site.run("dead-letters").stdout


def test_sigterm_publishes_and_commits_the_minutes_in_hand(kafka, deploy):
    site = deploy(kafka=kafka.bootstrap, publish_seconds=3600)
    publisher = Publisher(site.settings, admin.ensure_topics(site.settings), retry=False)
    worker = site.start("process")
    worker.wait_for(working_on(PARTITIONS))
    publisher.send(batch_of(made_up_samples()[0]))
    # Messages of another stage, which does not wait, show that the worker has fetched this far.
    for _ in range(2):
        publisher.send_bytes(topics.ADS, b"", None, 0)
        publisher.confirm()
        site.wait_until_read("process", topics.ADS)
    assert site.progress("process", topics.SAMPLES) == (0, 1)
    worker.stop()
    assert site.progress("process", topics.SAMPLES) == (1, 1)
    assert len(site.records(topics.STATISTICS)) == 1


DEAF_WORKER = """
from faust.transport.consumer import Consumer
from batchscope.cli.main import main

fetch = Consumer.getmany

async def dropping_everything(self, timeout):
    async for _ in fetch(self, timeout):
        if False:
            yield

Consumer.getmany = dropping_everything
main()
"""


def test_input_that_faust_fetched_and_dropped_is_still_folded(kafka, deploy, monkeypatch):
    """Faust's own race cannot be provoked at will, so this worker's Faust drops every message."""
    site = deploy(kafka=kafka.bootstrap)
    publisher = Publisher(site.settings, admin.ensure_topics(site.settings), retry=False)
    samples = made_up_samples()[:100]
    for sample in samples:
        publisher.send(batch_of(sample))
    publisher.confirm()
    monkeypatch.setattr(processes, "COMMAND", [sys.executable, "-c", DEAF_WORKER])
    worker = site.start("process")
    eventually(lambda: assert_same(latest(site.records(topics.STATISTICS)), direct(samples)))
    worker.stop()
    assert "messages fetched again" in worker.log
