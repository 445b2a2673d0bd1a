import json
import time
from contextlib import closing
from urllib.parse import urlencode
from urllib.request import urlopen

import pytest

from batchscope.consumers.graphite.sink import GraphiteSink, printing
from batchscope.runtime.settings import Settings
from batchscope.schemas.errors import Unavailable, WrongUsage
from batchscope.schemas.pool_points import PoolPoints
from deploy.local import Graphite
from tests.support.stores import T0, TASK_LEVEL, batch

RSS = "task.rss_bytes"
NOW = int(time.time()) // 60 * 60 - 60


def cluster_row(minute, revision, value):
    return batch(["cluster"], [(["c"], minute, revision, {RSS: [value]})])


def recording(**settings):
    points = []
    return GraphiteSink(Settings(**settings), points.extend), points


def maxima(points):
    return [(minute, value) for path, minute, value in points if path.endswith(".max")]


def await_render(url, target, expected):
    """carbon makes a new series' file a moment after it gets the point."""
    arguments = urlencode({"target": target, "from": NOW - 120, "until": NOW + 60, "format": "json"})
    deadline = time.monotonic() + 30
    while True:
        with urlopen(f"{url}/render?{arguments}", timeout=30) as reply:
            found = {s["target"]: [p for p in s["datapoints"] if p[0] is not None] for s in json.load(reply)}
        if found == expected or time.monotonic() > deadline:
            break
        time.sleep(0.2)
    assert found == expected


def test_print_shows_the_paths(capsys):
    printing(Settings(graphite_per_job=True)).write(
        [
            PoolPoints("c", "pool", NOW + 59, {"jobs.a b\n.count": 8, "nan": float("nan")}),
            PoolPoints("c", "meta", NOW, {"update_time": 0.25}),
            batch(["cluster", "job"], [(["c", "2.0@s"], NOW, 2, {RSS: [1, 2], "task.vm_bytes": []})]),
        ]
    )
    leaves = {"min": 1, "avg": 1.5, "max": 2, "sum": 3, "count": 2, "total": 1.5}
    assert capsys.readouterr().out.splitlines() == [
        f"clusters.c.jobs.a%20b%0A.count 8 {NOW}",
        f"probes.condor-c.update_time 0.25 {NOW}",
        *(f"clusters.c.stats.task.by_job.2:0@s.rss_bytes.{leaf} {value} {NOW}" for leaf, value in leaves.items()),
    ]


def test_jobs_and_unsampled_families_are_left_out():
    sink, points = recording()
    per_job = batch(["cluster", "job"], [(["c", "7"], NOW, 1, {RSS: [1]})])
    poll = batch(["cluster", "user"], [(["c", "ann"], NOW, 1, {"jobs.count": [2]})])
    assert sink.write([per_job, poll, cluster_row(NOW, 1, 3)]) == []
    assert maxima(points) == [(NOW, 3)]


def test_lower_revisions_are_dropped():
    sink, points = recording()
    sink.remember([cluster_row(NOW, 5, 50), PoolPoints("c", "pool", NOW + 30, {"a.max": 1})])
    assert points == []
    sink.write([cluster_row(NOW, 4, 40), cluster_row(NOW, 5, 50), cluster_row(NOW - 60, 1, 10)])
    sink.write([PoolPoints("c", "pool", NOW + second, {"a.max": second}) for second in (29, 31)])
    assert maxima(points) == [(NOW, 50), (NOW - 60, 10), (NOW, 31)]


def test_old_rollups_need_backfill(caplog):
    lowest = batch(TASK_LEVEL, [(["c", "7", "0", "n", "0"], T0, 1, {RSS: [2]})])
    records = [cluster_row(T0, 1, 1), cluster_row(T0 + 60, 1, 1), lowest]
    sink, points = recording(graphite_per_job=True)
    sink.write(records)
    assert maxima(points) == [(T0, 2)]
    assert caplog.text.count("--backfill") == 1
    sink, points = recording(backfill=True)
    sink.write(records)
    assert maxima(points) == [(T0, 1), (T0 + 60, 1)]


def test_future_points_are_refused_and_the_rest_sent():
    sink, points = recording()
    mixed = batch(["cluster"], [(["c"], minute, 1, {RSS: [1]}) for minute in (NOW + 86400, NOW)])
    refused = sink.write([mixed, PoolPoints("c", "pool", NOW + 86400, {"a.max": 1})])
    assert ["future" in letter.reason for letter in refused] == [True, True]
    assert maxima(points) == [(NOW, 1)]


@pytest.mark.parametrize(
    "wrong", [{"graphite": "http://127.0.0.1"}, {"graphite": "127.0.0.1:x"}, {"graphite_namespace": "a.{pool}"}]
)
def test_a_wrong_setting_is_refused_at_the_start(wrong):
    with pytest.raises(WrongUsage):
        GraphiteSink(Settings(**wrong))


@pytest.mark.parametrize("protocol", ["pickle", "plaintext"])
def test_graphite_renders_what_was_sent(graphite, prefix, protocol):
    port = graphite.pickle_port if protocol == "pickle" else graphite.line_port
    settings = Settings(graphite=f"{graphite.host}:{port}", graphite_protocol=protocol, graphite_per_job=True)
    task = batch(TASK_LEVEL, [([prefix, "2.0@s", "", "a b/é;*", "0"], NOW, 1, {RSS: [0.1]})])
    job = batch(["cluster", "job"], [([prefix, "2.0@s"], NOW, 1, {RSS: [5]})])
    # Over 1 MiB, which carbon would drop as one pickle, along with the points after it.
    filler = [PoolPoints(prefix, "pool", NOW, {"x" * 150: number}) for number in range(8000)]
    with closing(GraphiteSink(settings)) as sink:
        assert sink.write([*filler, task, job]) == []
    stem = f"clusters.{prefix}.stats.task"
    await_render(graphite.url, f"{stem}.*.*.rss_bytes.max", {f"{stem}.by_job.2:0@s.rss_bytes.max": [[5, NOW]]})
    path = f"{stem}.by_task.2:0@s.%.a%20b%2F%C3%A9%3B%2A.0.rss_bytes.avg"
    await_render(graphite.url, path, {path: [[0.1, NOW]]})


def test_what_a_killed_carbon_lost_is_sent_again(start_server):
    server = start_server(Graphite())
    settings = Settings(graphite=f"{server.host}:{server.pickle_port}", graphite_settle_seconds=1)
    with closing(GraphiteSink(settings)) as sink:
        sink.write([cluster_row(NOW, 1, 1)])
        sink.write([cluster_row(NOW, 2, 2)])
        server.kill()
        for stored in server.folder.rglob("*.wsp"):
            stored.unlink()
        # Time that passes while carbon is down does not count as settling.
        time.sleep(1)
        with pytest.raises(Unavailable, match=f"{server.pickle_port}: cannot send"):
            sink.write([])
        server.start()
        assert sink.settle_seconds == 1
        sink.write([])
        assert sink.settle_seconds > 3600, "no offset may be committed while what was sent again is at risk"
    path = "clusters.c.stats.task.all.rss_bytes.max"
    await_render(server.url, path, {path: [[2, NOW]]})
