from batchscope.processors.condor import series_limit
from batchscope.schemas.ads import Counted
from batchscope.schemas.dead_letters import DeadLetter
from tests.support.condor import new_fold, only, points_in, poll_of


def test_the_limit_is_shared_by_the_schedds_and_repeats_are_free(monkeypatch):
    monkeypatch.setattr(series_limit, "MAX_KINDS", 3)
    fold = new_fold()
    results = fold.apply(poll_of(60, {"a": ["ann", "ann", "bob"], "b": ["cy"]})).results
    assert not only(DeadLetter, results) and points_in(results)["jobs.totals.idle.totals.count"] == 4

    results = fold.apply(poll_of(120, {"a": ["ann", "bob"], "b": ["cy", "di"], "c": ["ed"]})).results
    (letter,) = only(DeadLetter, results)
    assert "the jobs of b pass the limit of 3 " in letter.reason
    counts = {path: value for path, value in points_in(results).items() if path.endswith("totals.idle.totals.count")}
    assert {path.split(".")[2] for path in counts} == {"a", "c"}
    assert all(counts.values())


def test_a_counter_with_a_key_for_each_job_is_named(monkeypatch):
    monkeypatch.setattr(series_limit, "MAX_KINDS", 3)
    events = poll_of(60, {"a": ["ann"] * 4})
    for number, event in enumerate(events[:-1]):
        event.chunk.jobs[0].counters = (Counted("each", ["ProcId"], [str(number)], 1),)
    (letter,) = only(DeadLetter, new_fold().apply(events).results)
    assert "mostly through the counter each" in letter.reason
