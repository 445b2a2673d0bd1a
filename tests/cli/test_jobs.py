import csv
import json
import re

import pytest

from tests.support.jobs import AWKWARD_NAME, small_site
from tests.support.processes import batchscope


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return small_site(tmp_path_factory.mktemp("jobs"))


def test_jobs_lists_the_callers_own_and_says_so(data):
    own = batchscope("jobs", "--data", data, env={"LOGNAME": "ana"})
    assert [line.split()[0] for line in own.stdout.splitlines()] == ["job", "7"]
    assert "Jobs of ana" in own.stderr
    assert "\x1b" not in own.stdout


def test_a_caller_with_no_jobs_gets_everyones(data):
    done = batchscope("jobs", "--sort", "waste", "--limit", 2, "--format", "csv", "--data", data, env={"LOGNAME": "x"})
    first, second = csv.DictReader(done.stdout.splitlines())
    assert (first["name"], first["wasted_core_hours"]) == (f"'{AWKWARD_NAME}", "6.0")
    assert (second["job"], second["wasted_core_hours"]) == ("2.0@s", "")
    assert "first 2" in done.stderr


def test_the_report_suits_a_terminal_without_unicode(data):
    text = batchscope("job", 7, "--data", data, env={"PYTHONIOENCODING": "ascii", "COLUMNS": "80"}).stdout
    assert r"=<b>fold</b>\x1b[2J" in text
    assert "#SBATCH --mem=5G" in text
    assert re.search(r"CPU +@+ +up to 2.00 cores", text)
    assert max(map(len, text.splitlines())) <= 80


def test_several_matches_are_listed(data):
    done = batchscope("job", "2.0", "--data", data, expect=1)
    assert [line.split()[0] for line in done.stdout.splitlines()[1:]] == ["2.0@s", "2.0@t"]


@pytest.mark.slow
def test_a_real_job_agrees_with_what_its_tasks_said(shared_data, tmp_path):
    slurm = shared_data / "slurm"
    profiles = (slurm / "profile/alice").glob("102_*")
    batchscope("run", *profiles, slurm / "cli/squeue.finished.json", "--data", tmp_path)
    # That cluster has no accounts, and a Unix group is not one.
    assert "Account" not in batchscope("job", 102, "--data", tmp_path).stdout
    made = json.loads(batchscope("job", 102, "--format", "json", "--data", tmp_path).stdout)
    said = sum(map(float, re.findall(r"cpu_s (\S+)", (slurm / "jobs/slurm-102.out").read_text())))
    assert made["run"]["user"] == "alice"
    assert made["run"]["cpu_seconds"] == pytest.approx(said, rel=0.05)
    assert made["advice"] == []
    assert any("too short" in note for note in made["notes"])


def test_an_unknown_status_gets_the_nearest_one(data):
    # The first release ended with 0 here, and scripts may rely on that.
    assert "Did you mean running?" in batchscope("jobs", "--status", "runing", "--data", data, expect=0).stderr
