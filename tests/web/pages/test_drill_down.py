"""Every number that stands for jobs, followed in Chromium to its list, on the demo's day behind a sign-in proxy."""

import csv
import io
import re
from collections import Counter
from contextlib import ExitStack

import pytest

from batchscope import demo, embedded
from batchscope.demo import story
from batchscope.demo.model import NOW
from batchscope.runtime.settings import Settings
from tests.support import browser
from tests.support.browser import drawn, follow, serious_faults, visit
from tests.support.stores import search_store
from tests.support.web import serving

chromium = browser.chromium
pytestmark = pytest.mark.slow

PROXY = {"serve_proxies": ["127.0.0.1"], "serve_admins": ["root"]}
JOBS = story.day(ending_at=0).jobs


@pytest.fixture(scope="module", params=["sqlite", "opensearch"])
def site(request, demo_data, tmp_path_factory):
    with ExitStack() as stack:
        flags = ["--data", demo_data]
        if request.param == "opensearch":
            url, prefix = request.getfixturevalue("opensearch").url, f"drill{id(stack)}"
            stack.enter_context(search_store(url, prefix))
            settings = Settings(data=tmp_path_factory.mktemp("drill"), elasticsearch=url, prefix=prefix)
            assert demo.fill(settings, embedded.server_sinks(settings)) == []
            flags = ["--elasticsearch", url, "--prefix", prefix]
        yield str(stack.enter_context(serving(*flags, **PROXY)).base_url).rstrip("/")


def as_user(chromium, url, user="root"):
    return visit(chromium, url, headers={"X-Forwarded-User": user})


def total_behind(page, link):
    """The total of the list that a link opens."""
    reply = page.request.get(link.evaluate("link => link.href"))
    return int(re.search(r'id="total">([\d,]+)<', reply.text())[1].replace(",", ""))


def number(locator):
    return int(locator.inner_text().replace(",", ""))


def test_each_count_of_the_present_equals_the_total_of_its_list(chromium, site):
    for path, counts, least in (
        ("/", "a.tile:has-text(' jobs')", 5),
        ("/user?name=ben", "a.tile:has-text('jobs')", 4),
        ("/usage?by=account", "a.tile:has-text('Jobs ended'), #usage a[href*='was=ended']", 7),
        ("/usage?by=partition&period=day", "#usage a[href*='was=ended']", 6),
    ):
        with as_user(chromium, site + path) as page:
            links = page.locator(counts).all()
            assert len(links) >= least
            for link in links:
                shown = link.locator("strong") if link.locator("strong").count() else link
                assert total_behind(page, link) == number(shown), link.get_attribute("href")


def test_a_waiting_array_counts_by_its_elements_and_leads_to_its_request(chromium, site):
    started = sum(bool(job.element and job.runs) for job in JOBS)
    with as_user(chromium, f"{site}/user?name=ben") as page:
        follow(page, "a.tile:has-text('Pending')")
        assert number(page.locator("#total")) == story.ARRAY_ELEMENTS - started
        follow(page, "#jobs tbody a")
        follow(page, "a:text-is('Its array')")
        assert "scontrol update" in page.inner_text("main")
        follow(page, "a:text-is('All members')")
        assert number(page.locator("#total")) == story.ARRAY_ELEMENTS


def test_a_legend_entry_leads_to_the_jobs_of_its_line(chromium, site):
    ran = Counter(job.user for job in JOBS if job.scheduler == "htcondor" and job.runs and job.runs[0].start <= NOW)
    with as_user(chromium, site) as page:
        keys = page.locator("section:has([aria-label='Running jobs by user']) .keys a").all()
        assert {key.inner_text(): total_behind(page, key) for key in keys} == ran
        assert all(total_behind(page, key) for key in page.locator(".keys a").all())
        held = page.locator("section:has([aria-label='Held jobs by reason']) .keys a")
        assert sum(total_behind(page, key) for key in held.all()) == number(
            page.locator(".tile:has-text('Held') strong")
        )
        follow(page, held.filter(has_text="transfer_input"))
        assert page.locator("#jobs tbody td.fill").all_inner_texts() == ["trim-reads"] * 2


def test_a_bar_in_the_past_leads_to_the_jobs_that_ran_then(chromium, site):
    with as_user(chromium, site) as page:
        chart = page.locator("[aria-label='Allocated CPUs by user']")
        chart.scroll_into_view_if_needed()
        # The second line's tallest bar, so that the click has to find its place in the stack. Bars are two
        # pixels wide and a click can land on the next, so only those count whose neighbours are alike.
        user, first, bar = chart.evaluate(
            """chart => { const {name, y} = chart.data[1], lines = [chart.data[0].y, y];
            const steady = y.map((own, i) => lines.every(l => l[i - 1] === l[i] && l[i] === l[i + 1]) ? own : 0);
            const tallest = steady.indexOf(Math.max(...steady));
            const box = chart.querySelectorAll('.bars')[1].querySelectorAll('.point')[tallest].getBoundingClientRect();
            return [name, Date.parse(chart.layout.xaxis.range[0] + 'Z') / 1000, box.toJSON()] }"""
        )
        page.mouse.move(bar["x"] + bar["width"] / 2, bar["y"] + bar["height"] / 2)
        page.wait_for_selector(".hoverlayer .legend")
        with page.expect_navigation():
            page.mouse.down()
            page.mouse.up()
        drawn(page)
        since, until = ((int(re.search(rf"{name}=(\d+)", page.url)[1]) - first) / 60 for name in ("since", "until"))
        own = [job for job in JOBS if (job.scheduler, job.user) == ("slurm", user)]
        names = sorted(job.name for job in own for run in job.runs if run.start < until and run.end >= since)
        assert names and sorted(page.locator("#jobs tbody td.fill").all_inner_texts()) == names


def test_from_the_map_to_a_node_and_from_a_bar_of_usage_to_its_jobs(chromium, site):
    with as_user(chromium, site) as page:
        follow(page, ".map a:text-is('gpu03')")
        assert page.locator("#gpus tbody tr").count() == 4
        assert page.locator("#jobs tbody td.fill").all_inner_texts() == ["train-on-four", "embed-queries"]
        follow(page, "a:text-is('All of them')")
        assert number(page.locator("#total")) == 2

        follow(page, "header a:text-is('Usage')")
        bar = page.locator(".chart .point").first.bounding_box()
        page.mouse.move(bar["x"] + 20, bar["y"] + bar["height"] / 2)
        page.wait_for_selector(".hovertext")
        with page.expect_navigation():
            page.mouse.down()
            page.mouse.up()
        assert set(page.locator("#jobs tbody a[href*='/user']").all_inner_texts()) == {"ana"}


def test_the_list_sorts_by_a_column_and_downloads_whole(chromium, site):
    with as_user(chromium, f"{site}/jobs?scheduler=slurm") as page:
        for expected in ("descending", "ascending"):
            follow(page, "th a:text-is('Cores')")
            assert page.get_attribute("th:has-text('Cores')", "aria-sort") == expected
        with page.expect_download() as download:
            page.click("a:text-is('Download all as CSV')")
        rows = list(csv.DictReader(io.StringIO(download.value.path().read_text())))
        cores = [float(row["cores"]) for row in rows]
        assert len(rows) > page.locator("#jobs tbody tr").count()
        assert cores == sorted(cores) and (cores[0], cores[-1]) == (4, 32)


def test_an_ordinary_user_starts_on_their_own_page_and_gets_their_own_share(chromium, site):
    running = sum(job.user == "ana" and job.scheduler == "htcondor" and bool(job.run_at(NOW)) for job in JOBS)
    with as_user(chromium, site, "ana") as page:
        assert page.inner_text("h1") == "ana"
        follow(page, "header a:text-is('Cluster')")
        assert page.locator("#map, #nodes").count() == 0
        tile = page.locator("a.tile:has-text('Running jobs')").first
        assert number(tile.locator("strong")) > running
        follow(page, tile)
        assert number(page.locator("#total")) == running
        assert "only your share" in page.inner_text(".totals")


@pytest.mark.parametrize("engine", ["sqlite", "opensearch"])
def test_every_page_of_an_empty_store_says_so(request, chromium, tmp_path, prefix, engine):
    flags = ["--data", tmp_path]
    if engine == "opensearch":
        flags = ["--elasticsearch", request.getfixturevalue(engine).url, "--prefix", prefix]
    with serving(*flags, **PROXY) as client, as_user(chromium, str(client.base_url)) as page:
        for name in ("Cluster", "Jobs", "Usage", "GPU", "Alerts", "root"):
            follow(page, f"header a:text-is('{name}')")
            assert page.locator(".empty, .notice").count() == 1
            assert serious_faults(page) == []
