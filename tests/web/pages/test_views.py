"""What the pages say, without a browser."""

import re

import pytest

from batchscope.runtime.settings import Settings
from tests.support import pages
from tests.support.jobs import slurm_job
from tests.support.pages import get, writing

site = pages.site


@pytest.mark.parametrize(
    ("path", "meant"),
    [
        ("/jobs?acount=biology", "account"),
        ("/jobs?status=runing", "running"),
        ("/jobs?status=runing&format=csv", "running"),
        ("/jobs?sort=corse", "cores"),
        ("/?rang=1h", "range"),
        ("/gpu?kernell=x", "kernel"),
        ("/usage?by=acount", "account"),
        ("/alerts?tz=berlin", "Europe/Berlin"),
    ],
)
def test_a_mistake_in_the_address_is_refused_with_the_nearest_word(tmp_path, path, meant):
    settings = Settings(data=tmp_path)
    assert f"Did you mean {meant}?" in get(settings, path, expect=400)


def test_the_report_of_a_requeued_job_begins_with_all_its_runs(demo_data):
    """Its first run of 110 minutes on 16 cores was lost, and the second took 140."""
    page = get(Settings(data=demo_data), "/jobs/report?job=5014")
    whole = re.search(r"The whole job, over 2 runs.*?([\d.]+) of ([\d.]+) core-hours", page, re.DOTALL)
    assert float(whole[2]) == pytest.approx(16 * 250 / 60, abs=0.05)
    assert 16 * 110 / 60 < float(whole[1]) < 16 * (110 + 14) / 60


def test_a_job_that_failed_gets_no_praise_and_an_old_running_one_shows_its_age(site):
    with writing(site) as store:
        for job, state in (("1", "completed"), ("2", "failed"), ("3", "out_of_memory"), ("4", "running")):
            slurm_job(store, job, state=state, cpus=1, cpu_seconds=3500)
    assert ["meter good" in get(site, f"/jobs/report?job={job}") for job in "123"] == [True, False, False]
    assert (
        re.findall(r"seen \d+ years ago", get(site, "/jobs"))
        == re.findall(r"seen .*? ago", get(site, "/jobs?text=4"))
        != []
    )


@pytest.mark.parametrize("path", ["/cluster?end=0001-01-01", "/jobs?until=9999-12-31T23:59&was=running&tz=US/Pacific"])
def test_the_first_and_the_last_year_can_be_asked_for(demo_data, path):
    assert "</html>" in get(Settings(data=demo_data), path)
