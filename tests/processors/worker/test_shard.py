"""A shard on real Kafka, without Faust, so that each failure can be placed exactly."""

from dataclasses import replace

import pytest

from batchscope.processors import stages
from batchscope.processors.minutes.fold import MinuteFold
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
