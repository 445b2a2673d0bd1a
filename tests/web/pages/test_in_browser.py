"""The three pages in Chromium. Every visit also fails on a console error or an outside request."""

import csv
import shutil

import pytest

from batchscope.runtime.settings import Settings
from tests.support import browser
from tests.support.browser import DESKTOP, PHONE, drawn, visit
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


def follow(page, selector):
    with page.expect_navigation():
        page.locator(selector).first.click()
    drawn(page)


def fits_the_screen(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.parametrize("viewport", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_from_the_cluster_to_a_wasteful_job_and_the_list_of_jobs(chromium, demo, viewport):
    with visit(chromium, demo, viewport) as page:
        headings = [text.split()[0] for text in page.locator(".heading").all_inner_texts()]
        assert headings == ["HTCondor", "Slurm", "Nodes", "The", "Daemons"]
        choose(page, "range", "1h")
        assert "range=1h" in page.url
        assert page.locator(".chart .bars").count() > 5
        assert fits_the_screen(page)
        job = page.locator("#wasteful a").first.inner_text()
        follow(page, "#wasteful a")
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
        shows_it_as_text("[aria-label='Running jobs by user'] .legend")
        follow(page, "#wasteful a")
        shows_it_as_text("main")
        follow(page, "header a:text-is('Jobs')")
        shows_it_as_text("tbody")
        follow(page, "header a:text-is('GPU')")
        follow(page, "#kernels a")
        shows_it_as_text("#kernels")
        assert page.input_value("[name=kernel]") == MARKUP
        page.locator("[aria-label=Roofline] .scatterlayer .point").first.hover(force=True)
        shows_it_as_text("[aria-label=Roofline] .hovertext")
