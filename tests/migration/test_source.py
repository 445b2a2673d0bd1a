"""A data folder that the release wrote, migrated while things go wrong. The expected figures are the input's."""

import json
import resource
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

from batchscope.runtime.settings import Settings
from batchscope.stores import progress
from batchscope.stores.opening import open_store
from tests.support.processes import COMMAND, Service, batchscope, eventually
from tests.support.reading import command
from tests.support.release import release

pytestmark = pytest.mark.slow

JOBS, T0 = 6000, 1_700_000_000
HEADER = "JobIDRaw|User|State|Submit|Start|End|AllocTRES|NodeList\n"
EXPECTED = {str(job): job % 7 + 1 for job in range(1, JOBS + 1)}


@pytest.fixture(scope="module")
def released_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    rows = [f"{job}|ana|COMPLETED|{T0}|{T0}|{T0 + 3600}|cpu={cores}|n1\n" for job, cores in EXPECTED.items()]
    (folder / "sacct.txt").write_text(HEADER + "".join(rows))
    release("run", folder / "sacct.txt", "--data", folder / "data")
    return folder / "data"


@pytest.fixture
def folder(released_folder, tmp_path):
    return shutil.copytree(released_folder, tmp_path / "data")


def core_hours(folder):
    listed = command("jobs", "--all", "--limit", 2 * JOBS, "--format", "jsonl", "--data", folder).splitlines()
    assert len(listed) == JOBS
    return {job["job"]: job["core_hours"] for job in map(json.loads, listed)}


def reached(folder):
    with closing(open_store(Settings(data=folder))) as store:
        return progress.of(store)


def test_a_migration_that_is_killed_goes_on_and_the_folder_answers_whole_meanwhile(folder, tmp_path):
    run = Service(["run", "--data", folder], {}, tmp_path / "log")
    try:
        while not reached(folder).records:
            assert run.process.poll() is None, run.log
    finally:
        run.kill()
    assert 0 < (before := reached(folder).records) < JOBS
    assert "bringing jobs into the ledger" in run.log
    assert core_hours(folder) == EXPECTED

    again = batchscope("run", "--data", folder).stderr

    assert f"{before + 500:,} records so far" in again
    assert f"all jobs are in the ledger, from {JOBS:,} records" in again
    assert core_hours(folder) == EXPECTED
    assert "nothing to read" in batchscope("run", "--data", folder, expect=2).stderr
    assert "Upgrade batchscope" in release("jobs", "--data", folder, expect=1).stderr


def test_a_migration_that_fills_the_disk_says_so_and_loses_nothing(folder):
    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (3_000_000, 3_000_000))

    full = subprocess.run([*COMMAND, "run", "--data", folder], preexec_fn=no_room, capture_output=True, text=True)

    assert full.returncode == 1
    assert "free space" in full.stderr.splitlines()[-1] and "Traceback" not in full.stderr
    assert not reached(folder).done
    assert core_hours(folder) == EXPECTED
    batchscope("run", "--data", folder)
    assert reached(folder).done
    assert core_hours(folder) == EXPECTED


def test_repair_joins_a_late_fact_to_a_run_that_was_forgotten(tmp_path):
    def load(columns, values):
        (tmp_path / "sacct.txt").write_text(
            f"JobIDRaw|State|Submit|Start|End|{columns}\n7|COMPLETED|{times}|{values}\n"
        )
        batchscope("run", tmp_path / "sacct.txt", "--data", tmp_path)

    def record():
        return json.loads(command("job", 7, "--format", "json", "--data", tmp_path))["job"]

    times = f"{T0}|{T0}|{T0 + 3600}"
    load("User|AllocTRES|JobName", "ana|cpu=2|first")
    # As a worker does after the horizon.
    with closing(sqlite3.connect(tmp_path / "batchscope.sqlite")) as database, database:
        database.execute("DELETE FROM ledger_entries")
    load("TotalCPU", "01:00:00")
    assert (record()["name"], record()["cpu_efficiency"]) == ("first", None)

    for _ in range(2):
        batchscope("repair", "--data", tmp_path)
        assert (record()["name"], record()["cpu_efficiency"]) == ("first", 0.5)


def test_run_migrates_the_indices_that_the_release_wrote_and_they_answer_before(deploy, opensearch, released_folder):
    site = deploy(elasticsearch=opensearch.url)
    lines = (released_folder.parent / "sacct.txt").read_text().splitlines(keepends=True)[:701]
    (site.folder / "sacct.txt").write_text("".join(lines))
    release("run", "sacct.txt", "--data", "lost", env=site.env, cwd=site.folder)

    def whole():
        listed = site.run("jobs", "--all", "--limit", 1000, "--format", "jsonl").stdout.splitlines()
        assert sorted((int(job["job"]), job["core_hours"]) for job in map(json.loads, listed)) == [
            (job, job % 7 + 1) for job in range(1, 701)
        ]

    whole()
    # Its poorer record must not take the place of an old document that has yet to be read.
    (site.folder / "late.txt").write_text(f"JobIDRaw|State|Submit\n99|RUNNING|{T0}\n")
    assert "all jobs are in the ledger, from 700 records" in site.run("run", "late.txt").stderr
    eventually(whole, 5)
