import time

import pytest

from tests.support import pages
from tests.support.jobs import condor_job, slurm_job
from tests.support.pages import figures, get, rows, series, tiles, writing
from tests.support.stores import T0, batch

site = pages.site

JOBS = ["cluster", "schedd", "group", "user", "status"]


def poll(minute, running, cluster="pool", **fields):
    """From each user's count of running jobs."""
    counts = [
        ([cluster, "s1", "physics", user, "running"], minute, 1, {"jobs.count": [n]}) for user, n in running.items()
    ]
    return batch(JOBS, counts, **fields)


def store_all(site, *batches):
    with writing(site) as store:
        assert store.put_statistics(batches) == []


def test_with_no_store_the_pages_say_how_to_get_data(site):
    assert "batchscope run --pool HOST" in get(site, "/")
    assert "batchscope produce rocm" in get(site, "/gpu")


def test_old_data_opens_where_it_is_with_its_age_and_only_its_panels(site):
    store_all(site, poll(T0, {"ann": 2}), poll(T0 + 60, {"ann": 3, "bob": 4}))
    page = get(site, "/")
    assert "2024-03-03 23:00 UTC to 2024-03-03 23:02 UTC" in page
    assert "years old" in page
    assert "data-refreshed" not in page
    assert tiles(page) == {"Running jobs": "7", "Idle jobs": "0", "Held jobs": "0"}
    assert list(figures(page)) == ["Jobs by state", "Running jobs by user", "Running jobs by group"]
    assert tiles(get(site, f"/?end={T0 + 60}"))["Running jobs"] == "2"
    assert "Nothing was measured in this range" in get(site, "/?end=2020-01-01")


def test_the_live_cluster_is_the_default_and_refreshes(site):
    store_all(site, poll(T0, {"ann": 1}, "archive"), poll(int(time.time()) // 60 * 60, {"ann": 5}))
    page = get(site, "/")
    assert tiles(page)["Running jobs"] == "5"
    assert "data-refreshed" in page
    assert "newest data is" not in page
    assert tiles(get(site, "/?cluster=archive"))["Running jobs"] == "1"
    assert "Choose from archive, pool" in get(site, "/?cluster=nope", expect=404)
    assert "is not a time" in get(site, "/?end=teatime", expect=400)


def test_all_but_the_largest_users_are_one_line(site):
    store_all(site, poll(T0, {f"user{n}": n for n in range(1, 10)}))
    lines = series(figures(get(site, "/"))["Running jobs by user"])
    assert lines == {**{f"user{n}": [n] for n in range(4, 10)}, "(others)": [1 + 2 + 3]}


def test_a_user_who_ran_for_part_of_a_period_counts_for_that_part(site):
    five_minutes = [poll(T0 + 60 * n, {"ann": 1, **({"bob": 10} if n == 4 else {})}) for n in range(5)]
    store_all(site, *five_minutes, poll(T0 + 23 * 3600, {"ann": 1}))
    lines = series(figures(get(site, "/"))["Running jobs by user"])
    assert lines == {"bob": [2], "ann": pytest.approx([1, 1])}


def test_a_schedd_that_is_down_is_named_and_its_poll_marked(site):
    up = [(["pool", "schedd", name], T0 + 60, 1, {"daemon.up": [value]}) for name, value in (("s1", 1), ("s2", 0))]
    partial = poll(T0 + 60, {"ann": 1}, partial=True)
    store_all(site, poll(T0, {"ann": 2}), partial, batch(["cluster", "type", "name"], up))
    page = get(site, "/")
    assert "No answer to the last poll from schedd s2." in page
    assert "partial poll" in page
    assert [row[1:3] for row in rows(page, "daemons")] == [["s2", "down"], ["s1", "up"]]
    [band] = figures(page)["Jobs by state"]["layout"]["shapes"]
    assert (band["x0"], band["x1"]) == ("2024-03-03T23:01:00", "2024-03-03T23:02:00")


def test_only_an_administrator_sees_other_people_and_nodes(site):
    cpu = "host.cpu_used_percent"
    nodes = batch(["cluster", "group", "instance"], [(["pool", "g", f"node{n}"], T0, 1, {cpu: [n]}) for n in range(12)])
    rollup = batch(["cluster"], [(["pool"], T0, 1, {cpu: list(range(12))})])
    store_all(site, poll(T0, {"ann": 2, "bob": 3}), nodes, rollup)
    with writing(site) as store:
        for job, user, cpus in (("1", "ann", 2), ("9", "bob", 9)):
            slurm_job(store, job, cluster="pool", minutes=1, user=user, cpus=cpus, cpu_seconds=60)

    everything, own = get(site, "/"), get(site, "/cluster", user="ann")
    assert [row[2] for row in rows(everything, "wasteful")] == ["bob", "ann"]
    assert [row[0] for row in rows(everything, "nodes")] == [f"node{n}" for n in range(11, 1, -1)]
    assert tiles(everything)["Nodes reporting"] == "12"
    assert [row[2] for row in rows(own, "wasteful")] == ["ann"]
    assert (tiles(own)["Running jobs"], tiles(own)["CPU in use"]) == ("5", "5.5%")
    assert not [name for name in ("bob", "physics", "node11") if name in own]


def test_a_name_has_one_colour_in_all_charts_and_the_rest_have_a_list_too(site):
    cpus = [(["alpha", "p", "lab", f"user{n}", "running"], T0, 1, {"queue.allocated_cpus": [20 - n]}) for n in (4, 9)]
    queue = batch(
        ["cluster", "partition", "account", "user", "state"], [(*row[:3], row[3] | {"queue.jobs": [1]}) for row in cpus]
    )
    whole = batch(["cluster"], [(["alpha"], T0, 1, {"queue.allocated_cpus": [27], "queue.jobs": [2]})])
    store_all(site, poll(T0, {f"user{n}": n for n in range(1, 10)}, "alpha"), queue, whole)
    with writing(site) as store:
        for number in range(1, 10):
            condor_job(store, f"{number}.0@s", user=f"user{number}", start=T0)
    charts = figures(get(site, "/"))
    pool, slurm = (
        {trace["name"]: trace for trace in charts[title]["data"]}
        for title in ("Running jobs by user", "Allocated CPUs by user")
    )
    assert [trace["marker"] for trace in slurm.values()] == [pool[name]["marker"] for name in ("user4", "user9")]
    assert len({trace["marker"]["color"] for trace in pool.values()}) == 7
    others = get(site, pool["(others)"]["meta"]["href"])
    assert sorted(row[2] for row in rows(others, "jobs")) == ["user1", "user2", "user3"]


def test_a_long_range_is_drawn_from_hours_and_its_tiles_from_the_last_minute(site):
    hour = [poll(T0 + 60 * n, {"ann": 1, **({"bob": 12} if n < 10 else {})}) for n in range(60)]
    store_all(site, *hour, poll(T0 + 5 * 86400, {"ann": 8}), poll(T0 + 5 * 86400 + 60, {"ann": 2}))
    page = get(site, "/?range=7d")
    assert tiles(page)["Running jobs"] == "2"
    assert series(figures(page)["Running jobs by user"]) == {"ann": [1, 5], "bob": [2]}
    assert "from the stored hours" in page
