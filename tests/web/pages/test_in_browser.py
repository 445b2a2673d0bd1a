"""The pages in Chromium. Every visit also fails on a console error or an outside request."""

import csv
import shutil
import time
from datetime import datetime, timedelta

import pytest
from playwright.sync_api import expect

from batchscope.runtime.settings import Settings
from tests.support import browser
from tests.support.browser import DESKTOP, PHONE, drawn, fits_the_screen, follow, serious_faults, visit
from tests.support.jobs import slurm_job
from tests.support.pages import writing
from tests.support.processes import batchscope
from tests.support.stores import T0, batch
from tests.support.web import serving

chromium = browser.chromium

pytestmark = pytest.mark.slow

MARKUP = """'"><img src=x><a href=/x>%{x}</a>"""


@pytest.fixture(scope="module")
def demo(demo_data):
    with serving("--data", demo_data) as client:
        yield str(client.base_url).rstrip("/")


def choose(page, name, value):
    with page.expect_navigation():
        page.select_option(f"select[name={name}]", value)
    drawn(page)


@pytest.mark.parametrize("viewport", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_from_the_cluster_to_a_wasteful_job_and_the_list_of_jobs(chromium, demo, viewport):
    with visit(chromium, demo, viewport) as page:
        headings = [text.split()[0] for text in page.locator(".heading").all_inner_texts()]
        assert headings == ["HTCondor", "Slurm", "Nodes", "Map", "The", "Daemons"]
        choose(page, "range", "1h")
        assert "range=1h" in page.url
        assert page.locator(".chart .bars").count() > 5
        assert fits_the_screen(page)
        job = page.locator("#wasteful tbody a").first.inner_text()
        follow(page, "#wasteful tbody a")
        assert job in page.inner_text("h1")
        assert fits_the_screen(page)
        follow(page, "header a:text-is('Jobs')")
        assert page.locator("tbody tr").count() > 5
        assert fits_the_screen(page)


def test_the_gpu_page_s_controls_make_a_url_that_opens_the_same_view(chromium, demo):
    with visit(chromium, f"{demo}/gpu") as page:
        assert page.locator("[aria-label=Roofline] .point").count() > 0
        choose(page, "baseline", "ml/synthetic-training@1")
        choose(page, "normalise", "wave")
        follow(page, "#kernels a")
        url, text = page.url, page.inner_text("main")
        assert page.locator("#kernels tbody tr").count() == 1
        assert "per wave" in page.text_content("main")
        assert "Baseline" in page.text_content("[aria-label=Speed-of-Light] .legend")
    with visit(chromium, url) as page:
        assert page.inner_text("main") == text
    with visit(chromium, url, PHONE) as page:
        assert fits_the_screen(page)


def test_names_that_are_markup_are_shown_as_text(chromium, tmp_path, shared_data):
    capture, folder = shared_data / "rocm/mi200-mixbench", tmp_path / "marked"
    folder.mkdir()
    shutil.copy(capture / "sysinfo.csv", folder)
    with (capture / "pmc_perf.csv").open() as source, (folder / "pmc_perf.csv").open("w") as target:
        rows = ([MARKUP if "benchmark_func" in cell else cell for cell in row] for row in csv.reader(source))
        csv.writer(target).writerows(rows)
    data = tmp_path / "data"
    batchscope("run", folder, "--data", data)
    running = [(["pool", "s", "g", MARKUP, "running"], T0, 1, {"jobs.count": [1]})]
    with writing(Settings(data=data)) as store:
        slurm_job(store, cluster="pool", minutes=1, name=MARKUP, user=MARKUP, cpu_seconds=60)
        store.put_statistics([batch(["cluster", "schedd", "group", "user", "status"], running)])

    def shows_it_as_text(selector):
        assert MARKUP in page.locator(selector).first.text_content()
        assert page.locator("main img, main a[href='/x'], main svg a").count() == 0

    with serving("--data", data) as client, visit(chromium, str(client.base_url)) as page:
        shows_it_as_text("#wasteful")
        shows_it_as_text("section:has([aria-label='Running jobs by user']) .keys")
        follow(page, "#wasteful tbody a")
        shows_it_as_text("main")
        follow(page, "header a:text-is('Jobs')")
        shows_it_as_text("tbody")
        follow(page, "tbody a[href*='/user']")
        shows_it_as_text("h1")
        follow(page, "header a:text-is('Usage')")
        shows_it_as_text("#usage")
        follow(page, "header a:text-is('GPU')")
        follow(page, "#kernels a")
        shows_it_as_text("#kernels")
        assert page.input_value("[name=kernel]") == MARKUP
        page.locator("[aria-label=Roofline] .scatterlayer .point").first.hover(force=True)
        shows_it_as_text("[aria-label=Roofline] .hovertext")


EVERY_PAGE = (
    *("/", "/cluster?range=30d", "/jobs?status=running", "/usage?period=day", "/user?name=ben", "/alerts"),
    *("/node?cluster=synthetic&name=gpu03", "/jobs/array?id=5055", "/jobs/report?job=5014", "/jobs/report?job=5070"),
    *("/gpu?workload=synthetic-solver", "/gpu?baseline=ml/synthetic-training@1"),
)
_FOCUSABLE = "main :is(a[href], button, select, summary, input:not([type=hidden]))"


@pytest.mark.parametrize("path", EVERY_PAGE)
def test_a_page_is_accessible_and_works_on_a_phone_and_by_keyboard(chromium, demo, path):
    with visit(chromium, demo + path) as page:
        assert serious_faults(page) == []
        page.locator("header a:visible").last.focus()
        for place in range(min(page.locator(f"{_FOCUSABLE}:visible").count(), 8)):
            page.keyboard.press("Tab")
            assert page.evaluate("document.activeElement.closest('main') !== null"), place
    with visit(chromium, demo + path, PHONE) as page:
        assert fits_the_screen(page)
        assert serious_faults(page) == []


def test_back_shows_the_earlier_choice_and_arrow_keys_do_not_submit(chromium, demo):
    with visit(chromium, f"{demo}/jobs") as page:
        choose(page, "status", "held")
        page.go_back()
        expect(page.locator("select[name=status]")).to_have_value("")

        page.focus("select[name=status]")
        for _ in range(3):
            page.keyboard.press("ArrowDown")
        assert (page.url, page.input_value("select[name=status]")) == (f"{demo}/jobs", "pending")
        with page.expect_navigation():
            page.keyboard.press("Enter")
        assert "status=pending" in page.url


def test_a_refresh_brings_new_data_and_keeps_what_was_typed_and_the_zoom(chromium, tmp_path):
    def poll(minute, running):
        counts = [(["pool", "s", "g", "ann", "running"], minute, 1, {"jobs.count": [running]})]
        with writing(Settings(data=tmp_path)) as store:
            store.put_statistics([batch(["cluster", "schedd", "group", "user", "status"], counts)])

    now = int(time.time()) // 60 * 60
    for ago in (40, 20, 1):
        poll(now - 60 * ago, 5)
    with serving("--data", tmp_path) as client, visit(chromium, str(client.base_url), clock=True) as page:
        shown = "document.querySelector('.chart').layout.xaxis.range"
        whole, area = page.evaluate(shown), page.locator(".nsewdrag").first.bounding_box()
        page.mouse.move(area["x"] + 100, area["y"] + 50)
        page.mouse.down()
        page.mouse.move(area["x"] + 300, area["y"] + 52, steps=4)
        page.mouse.up()
        page.wait_for_function(f"whole => {shown}[0] !== whole[0]", arg=whole)
        zoomed = page.evaluate(shown)
        page.fill("[name=end]", "2026-0")

        poll(now, 9)
        page.clock.fast_forward(61_000)
        expect(page.locator(".tile strong").first).to_have_text("9")
        drawn(page)
        assert (page.input_value("[name=end]"), page.evaluate(shown)) == ("2026-0", zoomed)


def test_on_a_phone_a_swipe_over_a_chart_scrolls_and_every_column_can_be_reached(chromium, demo):
    with visit(chromium, demo, PHONE, has_touch=True, is_mobile=True) as page:
        page.locator(".chart").first.scroll_into_view_if_needed()
        area, before = page.locator(".chart").first.bounding_box(), page.evaluate("scrollY")
        finger = page.context.new_cdp_session(page)
        for kind, rise in (("touchStart", 0), *(("touchMove", step) for step in range(20, 160, 20))):
            points = [{"x": 200, "y": area["y"] + 170 - rise}]
            finger.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        finger.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        page.wait_for_function("before => scrollY > before + 50", arg=before)

        page.goto(f"{demo}/jobs")
        for title in ("CPU used", "Memory used"):
            page.locator(f"th:has-text('{title}')").scroll_into_view_if_needed()
            expect(page.locator(f"th:has-text('{title}')")).to_be_in_viewport()


def test_times_can_be_shown_in_the_viewers_zone_and_links_keep_it(chromium, demo):
    def submitted():
        return datetime.fromisoformat(page.inner_text("dt:text-is('Submitted') + dd")[:16])

    with visit(chromium, f"{demo}/jobs/report?job=5014", timezone_id="Asia/Tokyo") as page:
        in_utc = submitted()
        assert "Times are in UTC" in page.inner_text("header")
        follow(page, "#own-zone")
        assert submitted() - in_utc == timedelta(hours=9)
        follow(page, "header a:text-is('Jobs')")
        choose(page, "status", "held")
        assert "Times are in Asia/Tokyo" in page.inner_text("header")


def test_the_gpu_page_filters_by_rank_and_a_named_version_stays_in_its_links(chromium, demo):
    with visit(chromium, f"{demo}/gpu?workload=physics/synthetic-solver@1") as page:
        # 25 steps of two kernels in each of four ranks, and the last rank has the most work.
        assert page.inner_text(".tile:has-text('Dispatches') strong") == "200"
        follow(page, "#ranks tbody a")
        assert "rank=3" in page.url
        assert page.inner_text(".tile:has-text('Dispatches') strong") == "50"
        follow(page, "#kernels tbody a")
        follow(page, "#dispatches tbody a")
        assert page.inner_text(".tile:has-text('Dispatches') strong") == "1"
        assert "workload=physics%2Fsynthetic-solver%401" in page.url
        assert {"Wavefronts", "Instruction mix", "Caches"} < set(page.locator(".heading").all_inner_texts())
        assert "gfx90a" in page.text_content("#system")
