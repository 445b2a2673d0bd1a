"""A shard on real Kafka, without Faust, so that each failure can be placed exactly."""

import sqlite3
import time
from dataclasses import replace

import pytest
from confluent_kafka import Producer

from batchscope.processors import stages
from batchscope.processors.minutes.fold import MinuteFold
from batchscope.processors.worker import restoring
from batchscope.processors.worker.shard import Connections, Shard
from batchscope.runtime.kafka import admin
from batchscope.runtime.kafka.client import NewerRelease
from batchscope.runtime.kafka.publisher import Publisher
from batchscope.runtime.kafka.reader import Reader
from batchscope.schemas import topics
from batchscope.schemas.errors import BatchscopeError, UnknownFormat
from batchscope.schemas.slurm_jobs import SlurmJob, SlurmJobBatch
from tests.support.minutes import LOWEST, Sample, assert_same, batch_of, direct, latest

SAMPLES = [Sample(("c", "1", "0", "n1", "0"), 1_600_000_200 + n, "task.rss_bytes", 2**n) for n in range(6)]
STAGES = {stage.name: stage for stage in stages.ALL}


class Bench:
    def __init__(self, site):
        self.site = site
        self.layout = admin.ensure_topics(site.settings)
        self.publisher = Publisher(site.settings, self.layout, retry=False)
        self.reader = Reader(site.settings, "process")
        for sample in SAMPLES:
            self.publisher.send(batch_of(sample))
        self.publisher.confirm()
        [self.messages] = self.reader.read(topics.SAMPLES.full_name(site.prefix), 0, 0, len(SAMPLES))

    def shard(self, disk, committed=0):
        settings = replace(self.site.settings, data=self.site.folder / disk)
        shard = Shard(STAGES["minutes"], 0, Connections(settings, self.layout, self.publisher, self.reader))
        shard.next_offset = committed
        return shard

    def assert_exact(self):
        assert_same(latest(self.site.records(topics.STATISTICS)), direct(SAMPLES, [LOWEST]))


@pytest.fixture
def bench(kafka, deploy):
    made = Bench(deploy(kafka=kafka.bootstrap, kafka_partitions=1))
    yield made
    made.reader.close()


def test_messages_that_were_dropped_first_between_or_last_are_fetched_again(bench):
    shard = bench.shard("a")
    shard.process([bench.messages[1], bench.messages[3], bench.messages[1]])
    assert shard.next_offset == 4
    shard.process([], end=6)
    assert shard.next_offset == 6
    bench.assert_exact()


def test_a_worker_with_an_empty_disk_goes_on_from_the_changelog(bench):
    bench.shard("a").process(bench.messages[:4])
    bench.shard("b", committed=4).process(bench.messages[4:])
    bench.assert_exact()


def test_after_a_lost_disk_new_minutes_do_not_wait_for_old_state_and_late_samples_get_it(kafka, deploy, monkeypatch):
    site, now = deploy(kafka=kafka.bootstrap, kafka_partitions=1), int(time.time()) // 60 * 60
    layout, reader = admin.ensure_topics(site.settings), Reader(site.settings, "process")
    publisher, producer = (
        Publisher(site.settings, layout, retry=False),
        Producer({"bootstrap.servers": kafka.bootstrap, "log_level": 0}),
    )

    def sample(hours_ago, second):
        return Sample(("c", "1", "0", "n1", "0"), now - 3600 * hours_ago + second, "task.rss_bytes", 2**second)

    # The changelog of a worker that saw one sample in each of these hours.
    fold = MinuteFold(sqlite3.connect(":memory:"), site.settings)
    for hours_ago in (72, 48, 24, 0):
        for change in fold.apply([batch_of(sample(hours_ago, 0))]).changes:
            producer.produce(topics.CELLS.full_name(site.prefix), change, timestamp=sample(hours_ago, 0).second * 1000)
    assert producer.flush(30) == 0
    for hours_ago in (0, 48, 72):
        publisher.send(batch_of(sample(hours_ago, 1)))
    publisher.confirm()
    [messages] = reader.read(topics.SAMPLES.full_name(site.prefix), 0, 0, 3)

    restored, restore = [], MinuteFold.restore
    monkeypatch.setattr(MinuteFold, "restore", lambda *given: (restored.extend(given[1]), restore(*given)))

    def counts_after(message, seconds_for_the_rest):
        monkeypatch.setattr(restoring, "TURN_SECONDS", seconds_for_the_rest)
        shard = Shard(STAGES["minutes"], 0, Connections(site.settings, layout, publisher, reader))
        shard.next_offset = message.offset
        shard.process([message])
        shard.close()
        return len(restored)

    assert counts_after(messages[0], 0) == 1
    assert counts_after(messages[1], 0) in (3, 4)
    assert counts_after(messages[1], 60) == counts_after(messages[2], 0) == 4
    reader.close()
    both = [sample(hours_ago, second) for hours_ago in (0, 48, 72) for second in (0, 1)]
    assert_same(latest(site.records(topics.STATISTICS)), direct(both, [LOWEST]))


def test_a_changelog_in_a_newer_format_holds_the_partition(bench, monkeypatch):
    def refuse(*_):
        raise UnknownFormat("a change", "its format is version 2", "Upgrade.")

    bench.shard("a").process(bench.messages[:4])
    monkeypatch.setattr(MinuteFold, "restore", refuse)
    shard = bench.shard("b", committed=4)
    with pytest.raises(NewerRelease, match=r"internal-cells.* a newer batchscope wrote it \(its format is version 2"):
        shard.process(bench.messages[4:])
    assert shard.next_offset == 4


def test_a_stalled_worker_that_gets_its_partition_back_has_its_successors_state(bench):
    stalled = bench.shard("a")
    stalled.process(bench.messages[:1])
    bench.shard("b", committed=1).process(bench.messages[1:5])
    stalled.process(bench.messages[1:2])
    stalled.close()
    bench.shard("a", committed=5).process(bench.messages[5:])
    bench.assert_exact()


@pytest.mark.parametrize("topic", [topics.STATISTICS, topics.CELLS])
def test_when_the_broker_rejects_output_the_offset_stays_and_nothing_is_lost(bench, topic):
    bench.site.limit_message_bytes(topic, 70)
    shard = bench.shard("a")
    with pytest.raises(BatchscopeError, match=f"{topic.name}.v1: Kafka rejected a message"):
        shard.process(bench.messages)
    assert shard.next_offset == 0
    bench.site.limit_message_bytes(topic, 1_000_000)
    shard.process(bench.messages)
    bench.assert_exact()


def test_a_stateless_stage_reads_nothing_before_its_committed_offset(bench, monkeypatch):
    for job in "123":
        bench.publisher.send(SlurmJobBatch("c", 1_600_000_000, [SlurmJob(id=job, state="failed")]))
    bench.publisher.confirm()
    starts, read = [], bench.reader.read
    monkeypatch.setattr(bench.reader, "read", lambda *span: starts.append(span[2]) or read(*span))
    settings = replace(bench.site.settings, data=bench.site.folder / "a")
    shard = Shard(STAGES["slurm-jobs"], 0, Connections(settings, bench.layout, bench.publisher, bench.reader))
    shard.next_offset = 2
    shard.process([], end=3)
    assert min(starts) == 2
    assert [fact.job for record in bench.site.records(topics.JOB_FACTS) for fact in record.facts] == ["3"]
