"""Rebuilding a server from Kafka, and sending refused messages again."""

import time
from contextlib import closing

from batchscope.consumers.condor.ads import AdSink, force_reload
from batchscope.runtime.kafka import admin, client
from batchscope.runtime.kafka.publisher import Publisher
from batchscope.runtime.kafka.reader import Reader
from batchscope.schemas import codec, topics
from batchscope.schemas.collections.condor import JOBS
from batchscope.schemas.dead_letters import DeadLetter
from batchscope.stores.elasticsearch.store import ElasticsearchStore
from tests.support.condor import poll_of
from tests.support.processes import eventually
from tests.support.reading import render, search
from tests.support.stores import batch, rest, search_store, sqlite_store


def publish(site, records):
    publisher = Publisher(site.settings, admin.ensure_topics(site.settings), retry=False)
    for record in records:
        publisher.send(record)
    publisher.confirm()


def memory(minute, *samples):
    return batch(["cluster"], [(["c"], minute, len(samples), {"task.rss_bytes": list(samples)})])


def test_a_consumer_goes_on_in_a_wiped_elasticsearch_and_a_refill_restores_the_past(deploy, kafka, opensearch, prefix):
    url, minute = opensearch.url, int(time.time()) // 60 * 60
    site = deploy(kafka=kafka.bootstrap, elasticsearch=url, kafka_partitions=1)

    def holds(users, minutes):
        assert sorted(job["user"] for job in search(url, f"{prefix}-condor-jobs-*")) == users
        assert len(search(url, f"{prefix}-statistics-*", "family:task")) == minutes

    # Leaving the block deletes every index and template.
    with search_store(url, prefix):
        publish(site, [*poll_of(60, {"a": ["ann", "bob"]}), *poll_of(120, {"a": ["ann", "cy"]}), memory(minute, 1)])
        consumer = site.start("consume", "elasticsearch")
        site.wait_until_read("elasticsearch", topics.ADS, topics.STATISTICS)
    with search_store(url, prefix):
        publish(site, [*poll_of(180, {"a": ["ann", "dee"]}), memory(minute - 60, 1)])
        eventually(lambda: holds(["ann", "dee"], 1))
        assert {index["mappings"]["dynamic"] for index in rest(f"{url}/{prefix}-*/_mapping").values()} == {"false"}
        assert rest(f"{url}/_index_template/{prefix}-statistics-v1")["index_templates"]
        said = site.run("refill", "elasticsearch").stdout
        assert f"{prefix}.statistics.v1 2 messages, back to 20" in " ".join(said.split())
        holds(["ann", "dee"], 2)
        consumer.stop()


def test_unchanged_ads_come_back_when_only_their_index_was_deleted(deploy, opensearch, prefix):
    with search_store(opensearch.url, prefix) as store, closing(AdSink(store, deploy().settings)) as sink:
        sink.write(poll_of(60, {"a": ["ann"]}))
        rest(f"{opensearch.url}/{prefix}-condor-jobs-v1", "DELETE")
        sink.write(poll_of(120, {"a": ["ann"]}))
        assert [job.body["user"] for job in store.find(JOBS, {})] == ["ann"]


def test_a_job_that_a_refill_wrote_behind_the_consumers_back_is_deleted(deploy):
    with sqlite_store() as store:
        consumer, refill = AdSink(store, deploy().settings), AdSink(store, deploy().settings)
        refill.write(poll_of(60, {"a": ["ann"]}))
        [late] = store.find(JOBS, {})
        consumer.write(poll_of(120, {"a": ["bob"]}))
        store.put(JOBS, [late])
        force_reload(store)
        consumer.write(poll_of(180, {"a": ["bob"]}))
        assert [job.body["user"] for job in store.find(JOBS, {})] == ["bob"]


def test_setup_installs_templates_unless_they_are_left_to_the_site(deploy, kafka, opensearch, prefix):
    def installed():
        every = rest(f"{opensearch.url}/_index_template")["index_templates"]
        return {template["name"] for template in every if template["name"].startswith(prefix)}

    with search_store(opensearch.url, prefix):
        site = deploy(kafka=kafka.bootstrap, elasticsearch=opensearch.url, elasticsearch_templates=False)
        site.run("setup")
        with closing(ElasticsearchStore(site.settings)) as store:
            store.put_statistics([memory(60, 1)])
        assert not installed()
        assert [each["mappings"]["dynamic"] for each in rest(f"{opensearch.url}/{prefix}-*").values()] == ["false"]
        site.run("setup", env={"BATCHSCOPE_ELASTICSEARCH_TEMPLATES": "true"})
        assert {f"{prefix}-statistics-v1", f"{prefix}-slurm-jobs-v1"} < installed()


def test_graphite_gets_the_fullest_revision_whatever_their_order(deploy, kafka, graphite, prefix):
    carbon = f"{graphite.host}:{graphite.pickle_port}"
    site = deploy(kafka=kafka.bootstrap, graphite=carbon, graphite_namespace=prefix, kafka_partitions=1)
    minute = int(time.time()) // 60 * 60 - 120
    publish(site, [memory(minute, 1), memory(minute, 1, 9, 2), memory(minute, 1, 5)])
    site.run("refill", "graphite")

    def stored():
        assert list(render(graphite, f"{prefix}.stats.task.*.rss_bytes.max", minute, minute + 60).values()) == [
            {minute: 9}
        ]

    eventually(stored, 30)


def test_a_refused_message_goes_back_to_its_partition_once(deploy, kafka, prefix):
    site = deploy(kafka=kafka.bootstrap)
    name = topics.ADS.full_name(prefix)
    value = b"\xc3\x01unknown!" + codec.encode(poll_of(60, {"a": []})[0])
    _, [letter] = client.decode_all([(topics.ADS, client.Message(name, 2, 7, 0, b"k", value))], site.settings)
    # The worker and a consumer each refuse it.
    publish(site, [letter, letter, DeadLetter("job.h5", "it is truncated", "Copy it again.", 1)])
    done = site.run("dead-letters", "--replay", expect=1)
    assert done.stdout == f"topic {name}, partition 2, offset 7: sent again\n"
    assert "job.h5: not replayed" in done.stderr

    publish(site, [letter])
    assert "Nothing new" in site.run("dead-letters", "--replay").stderr
    with closing(Reader(site.settings, "test")) as reader:
        found = [each for number in range(3) for messages in reader.read(name, number, 0, 9) for each in messages]
    assert [(each.partition, each.key, each.value) for each in found] == [(2, b"k", value)]
