import json
import re
import sqlite3
import time
from collections import Counter

import pytest
from msgspec import structs

from batchscope.processors.condor import figures
from batchscope.processors.condor.fold import PollFold
from batchscope.producers.condor import files
from batchscope.runtime.settings import Settings
from batchscope.schemas import batching, codec, statistics, topics
from batchscope.schemas.dead_letters import DeadLetter
from batchscope.schemas.errors import BadInput
from batchscope.schemas.job_facts import JobFacts
from batchscope.schemas.statistics import StatBatch
from tests.support.condor import DOWN, new_fold, only, points_in, poll_of, rows_in
from tests.support.flow import KAFKA_MESSAGE_BYTES

ALWAYS = re.compile(r"^slots\.jobs\.|^jobs\.(schedds\.\w+\.)?totals\.(running|held)\.")
TOTAL = "jobs.totals.idle.totals.count"


def of_user(user):
    return f"jobs.users.{user}.idle.totals.count"


def on_schedd(schedd, user):
    return f"jobs.schedds.{schedd}.experiments.none.users.{user}.idle.totals.count"


def zeros(results):
    """But for the totals that every whole poll has."""
    return {path for path, value in points_in(results).items() if value == 0 and not ALWAYS.search(path)}


def partial_families(results):
    return {batch.family for batch in only(StatBatch, results) if batch.partial} & {"jobs", "slots", "daemon"}


@pytest.fixture
def fold():
    return new_fold()


@pytest.mark.parametrize("form", ["long", "json"])
def test_the_captures_give_fifemons_counts(fold, shared_data, form):
    folder = shared_data / "condor"
    results = fold.apply(list(files.read([folder / f"queue.{form}", folder / f"startd.{form}"], Settings()))).results
    counted = re.compile(r"clusters\.mypool\.(jobs\..*\.totals\.count|slots\.(?!glideins).*\.NumSlots) (\S+)")
    lines = map(counted.fullmatch, (folder / "fifemon-metrics.txt").read_text().splitlines())
    expected = {found[1]: float(found[2]) for found in lines if found}
    assert points_in(results).items() >= {**expected, "schedds.condor-pool_example_org.up": 1}.items()

    statuses = {1: "idle", 2: "running", 4: "completed", 5: "held"}
    assert rows_in(results, "jobs.count") == Counter(
        ("condor@pool.example.org", job.get("AcctGroup", "group_none")[6:], job["Owner"], statuses[job["JobStatus"]])
        for job in json.loads((folder / "queue.json").read_text())
    )
    states = Counter()
    for (kind, slot_state, *_), count in rows_in(results, "slots.count").items():
        states[kind, slot_state] += count
    slots = json.loads((folder / "startd.json").read_text())
    assert states == Counter((s["SlotType"], s["State"]) for s in slots)
    depleted = [s["Cpus"] for s in slots if s["SlotType"] == "Partitionable" and s["Memory"] < 500]
    assert list(rows_in(results, "slots.unusable_cpus").values()) == depleted
    for batch in only(StatBatch, results):
        assert statistics.fault(batch) is None
        assert (set(batch.minute), set(batch.revision)) == ({1798189140}, {1798189147})


def test_what_vanishes_is_zero_once(fold):
    fold.apply(poll_of(60, {"a": ["ann", "bob"], "b": ["cy"]}))
    results = fold.apply(poll_of(120, {"a": ["ann"]})).results
    assert zeros(results) >= {of_user("bob"), of_user("cy"), on_schedd("a", "bob"), "schedds.b.up"}
    assert rows_in(results, "jobs.count") == {
        ("a", "none", "ann", "idle"): 1,
        ("a", "none", "bob", "idle"): 0,
        ("b", "none", "cy", "idle"): 0,
    }
    results = fold.apply(poll_of(180, {"a": ["ann"]})).results
    assert not zeros(results) and len(rows_in(results, "jobs.count")) == 1


def test_a_failed_schedd_withholds_totals_and_their_zeros_come_later(fold):
    fold.apply(poll_of(60, {"a": ["ann", "bob"], "b": ["cy"]}))
    results = fold.apply(poll_of(120, {"a": ["ann"], "b": DOWN}, slots=["s"])).results
    assert {path for path in zeros(results) if ".users.bob." not in path or ".schedds.a." not in path} == {
        "schedds.b.up"
    }
    assert on_schedd("a", "bob") in zeros(results)
    assert not {TOTAL, of_user("ann")} & points_in(results).keys()
    assert partial_families(results) == {"jobs"}
    assert rows_in(results, "daemon.up") == {("schedd", "a"): 1, ("schedd", "b"): 0}

    results = fold.apply(poll_of(180, {"a": ["ann"], "b": []})).results
    assert zeros(results) >= {of_user("bob"), of_user("cy"), on_schedd("b", "cy")}
    assert on_schedd("a", "bob") not in points_in(results)
    assert points_in(results)[TOTAL] == 1 and not partial_families(results)


@pytest.mark.parametrize(
    "poll",
    [poll_of(180, slots=["s"]), poll_of(180, {}, gap="jobs"), poll_of(60, {"a": ["bob"]})],
    ids=["slots alone", "collector down", "older"],
)
def test_a_poll_that_cannot_know_zeroes_nothing_and_forgets_nothing(fold, poll):
    fold.apply(poll_of(120, {"a": ["ann"]}))
    assert not zeros(fold.apply(poll).results)
    results = fold.apply(poll_of(240, {"a": []})).results
    assert of_user("ann") in zeros(results) and of_user("bob") not in zeros(results)


def test_repeats_and_replays(fold):
    poll = poll_of(60, {"a": ["ann", "bob"]})
    first = fold.apply([poll[0], *poll]).results
    assert points_in(first)[TOTAL] == 2
    # A chunk's jobs go to the ledger each time, which knows a repeat.
    assert [type(result) for result in fold.apply(poll[1:]).results] == [JobFacts]
    assert fold.apply(poll[2:]).results == []
    assert list(map(codec.encode, fold.apply(poll).results)) == list(map(codec.encode, first[1:]))


def test_a_lost_chunk_is_reported_and_withholds_totals(fold):
    poll = poll_of(60, {"a": ["ann", "bob"], "b": ["cy"]})
    results = fold.apply(poll[1:]).results
    assert "jobs of a never arrived" in str(*only(DeadLetter, results))
    assert TOTAL not in points_in(results) and partial_families(results) == {"jobs"}
    assert points_in(fold.apply(poll).results)[TOTAL] == 3


def test_a_bad_event_is_refused_before_it_reaches_the_fold():
    chunk, _ = poll_of(60, {"a": ["ann"]})
    for bad in (structs.replace(chunk, chunk=None), structs.replace(chunk, polled_at=-1)):
        with pytest.raises(BadInput, match=r"either a chunk or a manifest|not in Unix seconds"):
            codec.decode(topics.ADS, codec.encode(bad), "a message")


def contents(database):
    tables = [name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
    return {table: sorted(row[1:] for row in database.execute(f"SELECT * FROM {table}")) for table in tables}


@pytest.fixture
def history(monkeypatch):
    monkeypatch.setattr(batching, "MESSAGE_BYTES", 100)
    return [
        *poll_of(60, {"a": ["ann", "bob"], "b": ["cy"]}, slots=["s"]),
        *poll_of(120, {"a": ["ann"], "b": DOWN}),
        *poll_of(180, {"a": ["dee"], "b": []}),
    ]


def test_the_changelog_alone_restores_the_same_state(history):
    original, restored = sqlite3.connect(":memory:"), sqlite3.connect(":memory:")
    changes = PollFold(original, Settings()).apply(history[:-1]).changes
    fold = PollFold(restored, Settings())
    for _ in range(2):
        fold.restore(changes, time.time())
        assert contents(restored) == contents(original)
    assert all(contents(restored).values())
    fold.expire(time.time() + 1)
    assert not any(contents(restored).values())


def test_a_crash_after_any_change_loses_no_point_and_invents_none(history):
    def stamped(results):
        return {(r.polled_at, *point) for r in results for point in getattr(r, "points", {}).items()}

    fold = new_fold()
    steps = [fold.apply([event]) for event in history]
    expected = stamped([result for step in steps for result in step.results])
    for crashed, step in enumerate(steps):
        delivered = stamped([result for done in steps[: crashed + 1] for result in done.results])
        earlier = [change for done in steps[:crashed] for change in done.changes]
        for logged in range(len(step.changes) + 1):
            for committed in range(crashed + 1):
                fold = new_fold()
                fold.restore(earlier + step.changes[:logged], time.time())
                results = fold.apply(history[committed:]).results
                assert not only(DeadLetter, results)
                assert delivered | stamped(results) == expected


def test_many_points_are_split_into_messages():
    points = {f"jobs.users.{'é' * 40}{number}.idle.totals.count": 1.0 for number in range(12_000)}
    records = list(figures.pool_points(points, "mypool", 60, None))
    assert max(len(codec.encode(record)) for record in records) < KAFKA_MESSAGE_BYTES
    assert points_in(records) == points
