"""Readers and writers of different releases on one broker, as during an upgrade."""

import re
import time

import pytest
from confluent_kafka import Producer

from batchscope.cli.demo import SAMPLES
from batchscope.runtime.kafka import admin, client, groups
from batchscope.runtime.kafka.publisher import Publisher
from batchscope.schemas import codec, topics
from tests.support.minutes import Sample, batch_of
from tests.support.newer import NEW_METRIC, newer_program
from tests.support.processes import eventually
from tests.support.reading import render
from tests.support.release import release_program
from tests.support.stores import batch

PROFILE = SAMPLES / "slurm/alice/102_0_node01.h5"
UNKNOWN_SCHEMA = b"\xc3\x01unknown!"


@pytest.fixture(scope="module")
def newer(tmp_path_factory):
    return newer_program(tmp_path_factory.mktemp("newer"))


@pytest.fixture
def site(deploy, kafka, graphite, prefix):
    carbon = {"graphite": f"{graphite.host}:{graphite.pickle_port}", "graphite_namespace": prefix}
    return deploy(kafka=kafka.bootstrap, kafka_partitions=2, graphite_settle_seconds=0, health_port=0, **carbon)


@pytest.fixture
def publisher(site):
    return Publisher(site.settings, admin.ensure_topics(site.settings), retry=False)


@pytest.fixture
def minute():
    return int(time.time()) // 60 * 60 - 300


def sample(second, metric, value=1):
    return batch_of(Sample(("c", "1", "0", "n1", "0"), second, metric, value))


def row(minute, metric, value):
    known = batch(["cluster"], [(["c"], minute, 1, {"task.rss_bytes": [value]})])
    known.metrics = {metric: known.metrics["task.rss_bytes"]}
    return known


def maxima(graphite, site, metric, minute):
    path = f"{site.prefix}.stats.task.*.{metric.partition('.')[2]}.max"
    return [value for series in render(graphite, path, minute - 60, minute + 240).values() for value in series.values()]


def is_true(check):
    def holds():
        assert check()

    eventually(holds)


def test_a_worker_waits_at_a_newer_message_and_hands_its_partition_to_a_newer_worker(site, publisher, newer, minute):
    publisher.send(sample(minute, "task.rss_bytes"))
    publisher.send(sample(minute, NEW_METRIC))
    publisher.send(sample(minute + 1, "task.rss_bytes"))
    # The same bytes from another program, and another topic's record from batchscope.
    publisher.send_bytes(topics.HISTORY, UNKNOWN_SCHEMA, None, 0)
    publisher.send_bytes(topics.HISTORY, codec.encode(sample(minute, "task.rss_bytes")), None, 0, is_own=True)
    publisher.send_bytes(topics.SLURM_JOBS, UNKNOWN_SCHEMA, None, 0, is_own=True)
    publisher.send_bytes(topics.JOB_FACTS, codec.PACKED_MARKER + bytes([200]), None, 0, is_own=True)
    publisher.confirm()
    worker = site.start("process")
    worker.wait_for(f"offset 1: a newer batchscope wrote it ('{NEW_METRIC}' is not a metric")
    worker.wait_for("offset 0: a newer batchscope wrote it (the schema fingerprint")
    worker.wait_for("a newer batchscope wrote it (the message has format 200")
    site.wait_until_read("process", topics.HISTORY)
    is_true(lambda: site.progress("process", topics.SAMPLES) == (1, 3))
    assert worker.ask("/healthz").status_code == 200
    assert "a newer batchscope wrote it" in worker.ask("/readyz").text

    successor = site.start("process", program=newer)
    successor.wait_for("Working on")
    worker.stop()
    assert len(re.findall(r"samples.v1.*a newer batchscope", worker.log)) == 1
    site.wait_until_read("process", topics.SAMPLES)
    assert site.progress("process", topics.SLURM_JOBS) == (0, 1)
    assert [letter.topic for letter in site.records(topics.DEAD_LETTERS)] == [topics.HISTORY.full_name(site.prefix)] * 2
    said = site.run("tail", "samples", expect=1)
    assert len(said.stdout.splitlines()) == 2
    assert "a newer batchscope wrote it" in said.stderr


def test_a_refill_fails_and_a_consumer_waits_until_a_newer_consumer_takes_over(
    site, publisher, newer, graphite, minute
):
    for number, metric in enumerate(["task.rss_bytes", NEW_METRIC, "task.rss_bytes"]):
        publisher.send(row(minute + 60 * number, metric, 10 + number), 0)
    publisher.send(row(minute + 180, "task.rss_bytes", 13), 1)
    publisher.confirm()
    refill = site.start("refill", "graphite")
    refill.wait_for("pool-points.v1  empty")
    is_true(lambda: maxima(graphite, site, "task.rss_bytes", minute) == [10, 13])
    assert refill.process.wait(30) == 1
    assert "partition 0, offset 1: a newer batchscope wrote it" in refill.log.splitlines()[-1]

    consumer = site.start("consume", "graphite")
    consumer.wait_for("partition 0, offset 1: a newer batchscope wrote it")
    # What comes later in that partition must not carry the offset past it.
    publisher.send(row(minute + 120, "task.rss_bytes", 12), 0)
    publisher.confirm()
    publisher.send(row(minute + 180, "task.rss_bytes", 13), 1)
    publisher.confirm()
    is_true(lambda: site.progress("graphite", topics.STATISTICS) == (3, 6))
    assert (consumer.ask("/healthz").status_code, consumer.ask("/readyz").status_code) == (200, 503)

    # Kubernetes ends the old pod only once the new one is ready, which takes a rebalance.
    successor = site.start("consume", "graphite", program=newer)
    is_true(lambda: successor.ask("/readyz").status_code == 200)
    consumer.stop()
    assert consumer.log.count("a newer batchscope") == 1
    site.wait_until_read("graphite", topics.STATISTICS)
    is_true(lambda: maxima(graphite, site, "task.rss_bytes", minute) == [10, 12, 13])
    is_true(lambda: maxima(graphite, site, NEW_METRIC, minute) == [11])
    assert site.records(topics.DEAD_LETTERS) == []


def test_what_the_first_release_refused_is_replayed_once_its_readers_are_gone(site, publisher, newer, graphite, minute):
    def sent(topic):
        return site.progress("process", topic)[1]

    old_worker = site.start("process", program=release_program())
    old_consumer = site.start("consume", "graphite", program=release_program())
    assert site.start("produce", "slurm", PROFILE, program=newer).process.wait(60) == 0
    profile_messages = sent(topics.SAMPLES)
    publisher.send(sample(minute, NEW_METRIC, 7))
    publisher.send(sample(minute, "task.of_no_release"))
    publisher.send_bytes(topics.SAMPLES, UNKNOWN_SCHEMA, None, 0)
    publisher.send(row(minute + 60, NEW_METRIC, 8), 1)
    publisher.confirm()
    refused = sent(topics.SAMPLES)
    site.wait_until_read("process", topics.SAMPLES)
    site.wait_until_read("graphite", topics.STATISTICS)
    letters = site.records(topics.DEAD_LETTERS)
    assert len(letters) == refused + 1
    # As if a second reader had refused each too.
    for letter in letters:
        publisher.send(letter, 1)
    publisher.confirm()
    assert not groups.runs_only_this_release(site.settings, "process")
    old_worker.stop()

    worker = site.start("process", program=newer)
    worker.wait_for("replayed once all readers are upgraded")
    assert groups.runs_only_this_release(site.settings, "process")
    assert not groups.runs_only_this_release(site.settings, "influxdb")
    assert sent(topics.SAMPLES) == refused
    old_consumer.stop()
    site.start("consume", "graphite", program=newer)
    worker.wait_for(f"Messages: {profile_messages + 2}.")
    is_true(lambda: maxima(graphite, site, NEW_METRIC, minute) == [7, 8])
    site.wait_until_read("process", topics.SAMPLES)
    # The profile's rows can share a message with the new metric, which only the newer release reads.
    site.start("tail", "statistics", program=newer).wait_for('"102"')
    site.wait_until_read("upgrade", topics.DEAD_LETTERS)
    assert sent(topics.SAMPLES) == refused + profile_messages + 1

    listing = site.start("dead-letters", program=newer)
    assert listing.process.wait(60) == 0
    assert f"Not listed: {2 * (profile_messages + 2)} " in listing.log
    assert listing.log.count("partition") == 4
    by_hand = site.start("dead-letters", "--replay", program=newer)
    by_hand.wait_for("2 sent again, 0 not.")
    site.wait_until_read("process", topics.SAMPLES)
    site.wait_until_read("upgrade", topics.DEAD_LETTERS)
    assert worker.log.count("Replayed") == 1
    assert sent(topics.SAMPLES) == refused + profile_messages + 3


def test_a_header_that_is_not_text_is_no_mark(site, publisher):
    stranger = Producer(client.config(site.settings))
    stranger.produce(topics.JOBS.full_name(site.prefix), UNKNOWN_SCHEMA, headers=[(b"\xff", b"1")])
    assert stranger.flush(30) == 0
    assert "is not this topic's. If a newer" in site.run("tail", "jobs", expect=1).stderr
