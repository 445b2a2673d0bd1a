import json
import sqlite3

import pytest

from batchscope.consumers.condor.ads import AdSink
from batchscope.producers.condor import files
from batchscope.runtime.settings import Settings
from batchscope.schemas.collections.condor import JOBS, SLOTS
from batchscope.stores.sqlite.store import SqliteStore
from tests.support.condor import DOWN, poll_of
from tests.support.stores import search_store


@pytest.fixture(params=["sqlite", pytest.param("opensearch", marks=pytest.mark.slow)])
def store(request, prefix):
    if request.param == "sqlite":
        yield SqliteStore(sqlite3.connect(":memory:"))
        return
    url = request.getfixturevalue("opensearch").url
    with search_store(url, prefix) as store:
        yield store


@pytest.fixture
def sink(store):
    sink = AdSink(store, Settings())
    yield sink
    sink.close()


def changed_at(store):
    return {document.body["job"]: document.body["changed_at"] for document in store.find(JOBS, {})}


def test_the_captures_are_searchable(store, sink, shared_data):
    folder = shared_data / "condor"
    assert sink.write(list(files.read([folder / "queue.long", folder / "startd.long"], Settings()))) == []
    queue = json.loads((folder / "queue.json").read_text())
    found = list(store.find(JOBS, {"user": "dave", "status": "held"}))
    assert {document.body["ad"]["GlobalJobId"] for document in found} == {
        job["GlobalJobId"] for job in queue if (job["Owner"], job["JobStatus"]) == ("dave", 5)
    }
    assert len(changed_at(store)) == len(queue)
    assert len(list(store.find(SLOTS, {"state": "Claimed"}))) == 19


def test_only_changes_are_written_and_what_left_is_deleted_even_after_a_restart(store, sink):
    sink.write(poll_of(60, {"a": ["ann", "bob"], "b": ["cy"]}))
    sink.write(poll_of(120, {"a": ["ann", "bob", "dee"]}))
    assert changed_at(store) == {"ann@a": 60, "bob@a": 60, "dee@a": 120}
    AdSink(store, Settings()).write(poll_of(180, {"a": ["ann", "eve"]}))
    assert changed_at(store) == {"ann@a": 60, "eve@a": 180}
    # The first sink has the partition again, and what it remembers is out of date.
    sink.write(poll_of(240, {"a": ["ann", "bob"]}))
    assert changed_at(store) == {"ann@a": 60, "bob@a": 240}
    sink.write(poll_of(300, {"a": ["ann"]}, status=2))
    assert changed_at(store) == {"ann@a": 300}


def test_nothing_is_deleted_without_a_whole_answer(store, sink):
    sink.write(poll_of(60, {"a": ["ann", "bob"]}))
    for poll in (
        poll_of(120, {"a": DOWN}),
        poll_of(180, {}, gap="jobs"),
        poll_of(240, slots=["s"]),
        poll_of(300, {"a": ["ann", "bob"]})[1:],
    ):
        sink.write(poll)
        assert changed_at(store).keys() == {"ann@a", "bob@a"}


def test_an_older_poll_brings_nothing_back(store, sink):
    sink.write(poll_of(120, {"a": ["ann"]}))
    AdSink(store, Settings()).write(poll_of(60, {"a": ["bob"]}))
    assert changed_at(store) == {"ann@a": 120}


def test_an_ad_that_is_not_json_is_refused_alone(store, sink):
    poll = poll_of(60, {"a": ["ann", "bob"]})
    poll[0].chunk.jobs[0].classad = "{"
    assert [letter.origin for letter in sink.write(poll)] == ["mypool/ann@a"]
    assert changed_at(store) == {"bob@a": 60}
