"""What every Store does. Expected values are worked out by hand from the rows put in."""

import random
from itertools import pairwise

import pytest

from batchscope.schemas import catalogue
from batchscope.schemas.documents import Between, Collection, Document, Either, JobSpan, MinuteSelection, Spread
from batchscope.stores.elasticsearch import search
from tests.support.stores import T0, TASK_LEVEL, batch, search_store, sqlite_store

THINGS = Collection(
    "things",
    {"user": "keyword", "note": "text", "size": "long", "held": "boolean", "at": "date", "raw": "stored"},
    {"ratios": "double"},
)
RSS, VM = "task.rss_bytes", "task.vm_bytes"
JOB_LEVEL = ("cluster", "job")


@pytest.fixture(params=["sqlite", *(pytest.param(name, marks=pytest.mark.slow) for name in ("opensearch", "elastic"))])
def store(request, prefix, monkeypatch):
    # Small pages, so that a few rows cross several.
    monkeypatch.setattr(search, "PAGE_HITS", 3)
    monkeypatch.setattr(search, "PAGE_BUCKETS", 2)
    monkeypatch.setattr(search, "PAGE_VALUES", 3)
    is_sqlite = request.param == "sqlite"
    with sqlite_store() if is_sqlite else search_store(request.getfixturevalue(request.param).url, prefix) as opened:
        yield opened


def ids(documents):
    return [document.id for document in documents]


def minutes(store, metric=RSS, level=TASK_LEVEL, where=None, by=(), time=(None, None)):
    selection = MinuteSelection(metric, tuple(level), where or {}, by, Between(*time))
    return [(row.minute - T0, *row.keys, *row.statistic) for row in store.minutes(selection)]


def test_an_empty_store_reads_as_empty(store):
    assert store.get(THINGS, ["a"]) == []
    assert list(store.find(THINGS, {"user": "ann"}, sort=["-at"])) == []
    assert list(store.find(THINGS, {}, limit=1)) == []
    assert minutes(store) == []
    assert store.dimension_values("task", "job", {}) == []
    store.delete_where(THINGS, {})
    store.delete_statistics("task", {})
    store.delete(THINGS, ["a"], 1)


def test_any_id_and_body_come_back_as_they_were_put(store):
    body = {
        "user": "é" * 40_000,
        "size": 2**62,
        "at": T0 + 0.25,
        "raw": [1, "two", {"a.b": None, "": []}],
        "undeclared": {"deep": [1.5, "x"]},
        "ratios": {"a": 1, "a.b": 0.75, "": 2.0, "text": "no number", "object": {"x": 1}, "none": None},
    }
    documents = [Document(id_, 0, body) for id_ in ("", "a/b?c 'd\"\n", "k" * 600, "k" * 601, "日本")]
    assert store.put(THINGS, documents) == []
    assert store.get(THINGS, ["absent", *ids(documents)]) == documents
    assert sorted(store.find(THINGS, {})) == sorted(documents)
    narrowed = {name: body[name] for name in ("raw", "ratios")}
    assert sorted(store.find(THINGS, {}, fields=["raw", "ratios"])) == sorted(
        (document.id, 0, narrowed) for document in documents
    )
    assert sorted(store.find(THINGS, {}, fields=[])) == sorted((document.id, 0, {}) for document in documents)


def test_versions_decide_writes_and_deletes(store):
    for version, size, kept in ((5, 1, 1), (5, 2, 2), (4, 3, 2), (6, 4, 4)):
        assert store.put(THINGS, [Document("a", version, {"size": size})]) == []
        assert [document.body for document in store.find(THINGS, {})] == [{"size": kept}]
    store.delete(THINGS, ["a", "absent"], 5)
    assert ids(store.get(THINGS, ["a"])) == ["a"]
    store.delete(THINGS, ["a"], 6)
    assert store.get(THINGS, ["a"]) == []
    # A deleted id is new again.
    store.put(THINGS, [Document("a", 1, {})])
    assert store.get(THINGS, ["a"]) == [("a", 1, {})]


def test_a_bad_document_is_refused_alone(store):
    bad = [Document("negative", -1, {}), Document("not json", 1, {"raw": object()}), Document("\udc80", 1, {})]
    refused = store.put(THINGS, [*bad, Document("good", 1, {})])
    assert len(refused) == 3
    assert "negative" in refused[0].origin
    assert ids(store.find(THINGS, {})) == ["good"]


def test_find_filters_sorts_and_limits(store):
    bodies = {
        "a": {"user": "ann", "size": 10, "held": True, "at": T0, "note": "Out of memory"},
        "b": {"user": "bob", "size": 9, "held": False, "at": T0 + 0.5, "note": "out of time"},
        "c": {"user": ["ann", "cy"], "size": 100, "held": False, "at": T0 + 60},
        "d": {"user": "x' OR 1=1 *", "size": None},
    }
    store.put(THINGS, [Document(id_, 0, body) for id_, body in bodies.items()])
    for where, expected in [
        ({"user": "ann"}, "ac"),
        ({"user": "Ann"}, ""),
        ({"user": ["bob", "cy"]}, "bc"),
        ({"user": []}, ""),
        ({"user": "x' OR 1=1 *"}, "d"),
        ({"user": "ann", "held": False}, "c"),
        ({"size": 9}, "b"),
        ({"size": Between(9, 100)}, "ab"),
        ({"size": Between()}, "abc"),
        ({"at": T0 + 60}, "c"),
        ({"at": Between(T0 + 0.5, None)}, "bc"),
        ({"at": Between(None, T0 + 0.5)}, "a"),
        ({"note": "memory out"}, "a"),
        ({"note": "mem"}, ""),
    ]:
        assert "".join(sorted(ids(store.find(THINGS, where)))) == expected, where
    assert ids(store.find(THINGS, {}, sort=["size"])) == list("bacd")
    assert ids(store.find(THINGS, {}, sort=["-at"])) == list("cbad")
    assert ids(store.find(THINGS, {}, sort=["held", "-size"], limit=2)) == list("cb")
    assert ids(store.find(THINGS, {}, sort=["size"], limit=4)) == list("bacd")
    with pytest.raises(ValueError, match="not a searchable field"):
        list(store.find(THINGS, {"raw": "x"}))
    store.delete_where(THINGS, {"user": "ann"})
    assert sorted(ids(store.find(THINGS, {}))) == ["b", "d"]


def test_minutes_merge_the_rows_of_one_level(store):
    first, second, other = (["c", job, "0", "n1", task] for job, task in (("7", "0"), ("7", "1"), ("10", "0")))
    rows = [
        (first, T0, 2, {RSS: [1, 3], VM: [50]}),
        (second, T0, 1, {RSS: [10]}),
        (other, T0, 1, {RSS: [0.5]}),
        (first, T0 + 60, 1, {VM: [60]}),
    ]
    next_week = batch(TASK_LEVEL, [(first, T0 + 3600, 1, {"task.cpu_cores": [1], RSS: [-4]})])
    rollup = batch(JOB_LEVEL, [(["c", "7"], T0, 1, {RSS: [999]})])
    assert store.put_statistics([next_week, batch(TASK_LEVEL, rows), rollup]) == []

    assert minutes(store) == [(0, 4, 0.5, 10, 14.5, 12.5), (3600, 1, -4, -4, -4, -4)]
    assert minutes(store, by=("task", "job"), time=(T0, T0 + 3600)) == [
        (0, "0", "10", 1, 0.5, 0.5, 0.5, 0.5),
        (0, "0", "7", 2, 1, 3, 4, 2),
        (0, "1", "7", 1, 10, 10, 10, 10),
    ]
    assert minutes(store, where={"job": ["7", "8"], "task": ["1"]}) == [(0, 1, 10, 10, 10, 10)]
    assert minutes(store, VM, time=(T0 + 1, None)) == [(60, 1, 60, 60, 60, 60)]
    assert minutes(store, level=JOB_LEVEL) == [(0, 1, 999, 999, 999, 999)]
    assert minutes(store, "task.read_bytes") == []
    assert store.dimension_values("task", "job", {}) == ["10", "7"]
    assert store.dimension_values("task", "job", {"task": ["0"]}, starting="1") == ["10"]


def test_a_row_is_replaced_whole_and_never_by_a_lower_revision(store):
    def put(revision, metrics, **fields):
        store.put_statistics([batch(JOB_LEVEL, [(["c", "7"], T0, revision, metrics)], **fields)])
        selection = MinuteSelection(RSS, JOB_LEVEL, {}, (), Between())
        return [(row.statistic.sum, row.partial) for row in store.minutes(selection)]

    assert put(2, {RSS: [1], VM: [1]}, partial=True) == [(1, True)]
    assert put(1, {RSS: [2]}) == [(1, True)]
    assert put(2, {RSS: [3]}) == [(3, False)]
    assert minutes(store, VM, JOB_LEVEL) == []


def test_parts_merge_and_can_be_deleted_and_loaded_again(store):
    metric, level = "gpu.kernel_seconds", catalogue.FAMILIES["gpu"].dimensions

    def chunk(workload, part, revision, seconds):
        values = [workload if name == "workload" else "" for name in level]
        return batch(level, [(values, T0, revision, {metric: seconds})], gauge=False, part=part)

    store.put_statistics([chunk("a", "0", 2, [1, 2]), chunk("a", "1", 1, [4]), chunk("b", "0", 1, [8])])
    assert minutes(store, metric, level, by=("workload",)) == [(0, "a", 3, 1, 4, 7, None), (0, "b", 1, 8, 8, 8, None)]
    store.delete_statistics("gpu", {"workload": ["a"]})
    store.put_statistics([chunk("a", "0", 1, [16])])
    assert minutes(store, metric, level, by=("job",)) == [(0, "", 2, 8, 16, 24, None)]


def test_an_open_family_takes_any_names(store, monkeypatch):
    monkeypatch.setitem(catalogue.FAMILIES, "site", catalogue.Family("site", ("cluster",), {}, open_description="x"))
    samples = {f"site.n{number}": [number] for number in range(1500)} | {"site.n1.count": [0.5]}
    assert store.put_statistics([batch(["cluster"], [(["c"], T0, 1, samples)])]) == []
    assert minutes(store, "site.n1499", ["cluster"]) == [(0, 1, 1499, 1499, 1499, 1499)]
    assert minutes(store, "site.n1.count", ["cluster"]) == [(0, 1, 0.5, 0.5, 0.5, 0.5)]


def test_periods_and_the_span_count_only_the_minutes_that_have_a_sample(store):
    a, b = ("c", "a"), ("c", "b")
    rows = [(a, T0 + 60, 1, {RSS: [1, 3]}), (a, T0 + 120, 1, {RSS: [6]}), (b, T0 + 660, 1, {RSS: [5]})]
    rows += [(a, T0 + 900, 1, {RSS: [1]}), (b, T0 + 900, 1, {RSS: [2]}), (b, T0 + 960, 1, {RSS: [9]})]
    rows += [(a, T0 + 7200, 1, {RSS: [4]}), (a, T0, 1, {VM: [1]}), (a, T0 + 9000, 1, {VM: [1]})]
    store.put_statistics([batch(JOB_LEVEL, rows)])
    selection = MinuteSelection(RSS, JOB_LEVEL, {}, (), Between(), 300)
    assert [(row.minute - T0, *row.statistic) for row in store.minutes(selection)] == [
        (0, 3, 1, 6, 10, (2 + 6) / 2),
        (600, 1, 5, 5, 5, 5),
        (900, 3, 1, 9, 12, (1 + 2 + 9) / 2),
        (7200, 1, 4, 4, 4, 4),
    ]
    by_job = store.minutes(selection._replace(by=("job",), period=3600, time=Between(T0 + 120, T0 + 7200)))
    assert [(*row.keys, *row.statistic) for row in by_job] == [("a", 2, 1, 6, 7, 7 / 2), ("b", 3, 2, 9, 16, 16 / 3)]
    assert store.minute_span(selection) == (T0 + 60, T0 + 7200)
    assert store.minute_span(selection._replace(where={"job": ["b"]})) == (T0 + 660, T0 + 960)
    assert store.minute_span(selection._replace(where={"job": ["none"]})) is None


@pytest.mark.parametrize("shared", [0, 1, 2, 3, 7, None])
def test_lone_minutes_and_a_shared_one_each_come_once(store, shared):
    rows = [(["c", "1"], T0 + 60 * n, 1, {RSS: [n]}) for n in range(8)]
    rows += [(["c", "2"], T0 + 60 * n, 1, {RSS: [n]}) for n in range(8) if n == shared]
    store.put_statistics([batch(JOB_LEVEL, rows)])
    members = [2 if n == shared else 1 for n in range(8)]
    assert minutes(store, level=JOB_LEVEL) == [(60 * n, k, n, n, k * n, k * n) for n, k in enumerate(members)]
    assert minutes(store, level=JOB_LEVEL, by=("job",)) == [
        (60 * n, job, 1, n, n, n, n) for n, k in enumerate(members) for job in "12"[:k]
    ]


RUNS = Collection(
    "runs",
    {"job": "keyword", "user": "keyword", "note": "text", "from": "long", "until": "long"}
    | {"hours": "double", "lost": "double", "one": "long", "nodes": "keyword"},
    indexes=(("job",), ("user", "-hours"), ("until", "from")),
    sparse=("job",),
    lists=("nodes",),
    spread=Spread("from", "until", ("hours", "lost"), at_end=("one",), keys=("user",)),
)


def put_runs(store, *rows):
    names = ("user", "from", "until", "hours", "lost")
    bodies = [{name: value for name, value in zip(names, row, strict=True) if value is not None} for row in rows]
    documents = [Document(str(n), 1, {**body, "job": str(n // 2), "one": 1}) for n, body in enumerate(bodies)]
    assert store.put(RUNS, documents) == []


def test_an_indexed_collection_is_searched_by_alternatives_and_within_lists(store):
    bodies = [{"user": "ann", "nodes": ["n1", "n10"]}, {"user": "bob", "nodes": ["n10"], "job": "7"}, {"user": "cem"}]
    store.put(RUNS, [Document(str(n), 1, body) for n, body in enumerate(bodies)])
    assert ids(store.find(RUNS, {"nodes": "n1"})) + ids(store.find(RUNS, {"nodes": None})) == ["0", "2"]
    assert sorted(ids(store.find(RUNS, {"nodes": ["n2", "n10"]}))) == ["0", "1"]
    either = Either({"user": "cem"}, {"user": "bob", "job": "7"})
    assert sorted(ids(store.find(RUNS, {"whose": either}))) == ["1", "2"]
    assert ids(store.find(RUNS, {"whose": either, "nodes": "n10"})) == ["1"]


def test_an_indexed_collection_is_searched_like_any_other(store):
    assert list(store.find(RUNS, {"user": "ann"})) == store.get(RUNS, ["0"]) == []
    put_runs(store, ("ann", 0, 1, 2.5, None), ("ann", 0, 1, None, 1), ("bob", 0, 1, 9, 1), ("ann", 0, 1, 7, None))
    store.put(RUNS, [Document("0", 0, {"user": "older"}), Document("4", 1, {"job": "2", "note": "Held for Memory"})])
    assert ids(store.find(RUNS, {"user": "ann"}, sort=["-hours"])) == ["3", "0", "1"]
    assert ids(store.find(RUNS, {"user": ["ann", "bob"], "hours": Between(2.5, 9)}, sort=["hours"])) == ["0", "3"]
    assert ids(store.find(RUNS, {"hours": 2.5})) + ids(store.find(RUNS, {"note": "memory held"})) == ["0", "4"]
    assert ids(store.find(RUNS, {"hours": None, "user": "ann"})) == ["1"]
    assert ids(store.find(RUNS, {"user": []})) == []
    store.delete(RUNS, ["0"], 1)
    store.delete_where(RUNS, {"job": "1"})
    assert sorted(ids(store.find(RUNS, {}))) == ["1", "4"]


def test_pages_give_every_document_once(store):
    put_runs(store, *[("ann", 0, 1, 1, 1)] * 11)
    found, after = [], ""
    while page := (reply := store.page(RUNS, after, ["user"]))[0]:
        found, after = found + ids(page), reply[1]
    assert sorted(found, key=int) == [str(n) for n in range(11)]


def sums(store, where, by, *hours):
    found = store.sums(RUNS, where, by, [T0 + 3600 * hour for hour in hours])
    return {
        ((each.start - T0) // 3600, *each.keys): (each.amounts.pop("one", 0), pytest.approx(each.amounts, abs=1e-6))
        for each in found
    }


def test_sums_give_each_period_the_share_of_each_run_that_falls_into_it(store):
    assert sums(store, {}, ["user"], 0, 1) == sums(store, {}, [], 0, 1) == {}
    runs = [
        ("ann", 1, 2, 4, 1),  # within the first period
        ("ann", 8, 12, 8, None),  # half in each
        ("bob", -10, 30, 40, 20),  # through both
        ("bob", 5, 10, 5, None),  # ends just as the second begins
        (None, 15, 15, 3, None),  # takes no time
        ("cem", 16, 16, None, None),  # never ran
        ("ann", 20, 21, 100, 100),  # after the last
        ("ann", -2, -1, 100, 100),  # before the first
    ]
    put_runs(store, *((user, T0 + 3600 * start, T0 + 3600 * end, *amounts) for user, start, end, *amounts in runs))

    assert sums(store, {}, ["user"], 0, 10, 20) == {
        (0, "ann"): (1, {"hours": 8, "lost": 1}),
        (0, "bob"): (0, {"hours": 15, "lost": 5}),
        (10, "ann"): (1, {"hours": 4}),
        (10, "bob"): (1, {"hours": 10, "lost": 5}),
        (10, None): (1, {"hours": 3}),
        (10, "cem"): (1, {}),
    }
    assert sums(store, {"user": "ann"}, [], 0, 9) == {(0,): (1, {"hours": 6, "lost": 1})}
    assert sums(store, {}, [], -100, 100) == {(-100,): (8, {"hours": 260, "lost": 221})}


def test_sums_of_many_runs_equal_a_direct_computation(store):
    chance = random.Random(1)
    runs = []
    for _ in range(300):
        start = T0 + chance.randrange(100 * 3600)
        runs.append((chance.choice("abc"), start, start + chance.randrange(1, 40 * 3600), chance.uniform(0, 1e4), None))
    put_runs(store, *runs)
    expected = {}
    for first, last in pairwise(edges := (10, 34, 59, 83)):
        for user in "abc":
            own = [run for run in runs if run[0] == user]
            low, high = T0 + 3600 * first, T0 + 3600 * last
            shares = (
                max(min(end, high) - max(start, low), 0) / (end - start) * hours for _, start, end, hours, _ in own
            )
            expected[first, user] = (sum(low <= run[2] < high for run in own), {"hours": sum(shares)})
    assert sums(store, {}, ["user"], *edges) == expected


def test_rows_are_selected_by_job_and_time(store):
    entities = [("a", "1"), ("a", "2"), ("b", "1")]
    rows = [(entity, T0 + 60 * minute, 1, {RSS: [1]}) for entity in entities for minute in range(180)]
    store.put_statistics([batch(JOB_LEVEL, rows)])
    jobs = [
        JobSpan("a", "1", Between(T0, T0 + 120)),
        JobSpan("a", "1", Between(T0 + 3000, T0 + 7260)),
        JobSpan("a", "2", Between(T0 + 20_000)),
        JobSpan("b", "1"),
    ]
    selection = MinuteSelection(RSS, JOB_LEVEL, {}, ("cluster",), Between(), 3600, jobs)
    counts = [(row.keys[0], row.statistic.count) for row in store.minutes(selection)]
    assert counts == [("a", 12), ("b", 60), ("a", 60), ("b", 60), ("a", 1), ("b", 60)]
    assert store.minute_span(selection._replace(jobs=jobs[:3])) == (T0, T0 + 7200)
    assert store.dimension_values("task", "job", {}, jobs=jobs) == ["1"]
    assert list(store.minutes(selection._replace(jobs=[]))) == []
