import pytest

from batchscope.query import overview
from batchscope.query.viewer import ADMIN
from tests.support.stores import T0, batch

DIMENSIONS = ["cluster", "partition", "account", "user", "state"]


def test_the_leaders_of_a_day_are_means_over_the_periods_that_are_drawn(each_store, monkeypatch):
    """ann runs in two partitions, and not all the time. The poll of minute 7 is missing."""
    monkeypatch.setattr(overview, "LEADERS", 1)
    start, polled = T0 // 300 * 300, [minute for minute in range(10) if minute != 7]
    held = [("ann", "a", (0, 1, 2, 8), 10), ("ann", "b", (2, 3), 20), ("bob", "a", polled, 2)]
    rows = [
        (["c", partition, "lab", user, "running"], start + 60 * minute, 1, {"queue.allocated_cpus": [cpus]})
        for user, partition, minutes, cpus in held
        for minute in minutes
    ]
    in_all = {minute: sum(cpus for *_, minutes, cpus in held if minute in minutes) for minute in polled}
    rolled_up = [(["c"], start + 60 * minute, 1, {"queue.allocated_cpus": [cpus]}) for minute, cpus in in_all.items()]
    each_store.put_statistics([batch(DIMENSIONS, rows), batch(["cluster"], rolled_up)])
    scope = overview.scope_of(each_store, ADMIN, "c", start + 600 - overview.DAY, start + 600)

    lines = overview.leaders(
        scope, "queue.allocated_cpus", "user", {}, overview.totals(scope, "queue.allocated_cpus"), ""
    )

    assert lines.values["ann"] == pytest.approx({start: (3 * 10 + 2 * 20) / 5, start + 300: 10 / 4})
    assert lines.values[overview.OTHERS] == pytest.approx({start: 2, start + 300: 2})
