import json
import sqlite3
from contextlib import closing

from batchscope.runtime import database
from tests.support.processes import batchscope

HEADER = "JobIDRaw|User|State|Submit|Start|End|AllocCPUS\n"


def add_job(folder, data, job):
    (folder / "sacct").write_text(f"{HEADER}{job}|ana|COMPLETED|1700000000|1700000000|1700003600|4\n")
    batchscope("run", folder / "sacct", "--data", data)


def core_hours(data):
    listed = map(json.loads, batchscope("jobs", "--all", "--format", "jsonl", "--data", data).stdout.splitlines())
    return {job["job"]: job["core_hours"] for job in listed}


def test_a_copy_made_in_the_middle_of_a_write_can_be_restored(tmp_path):
    data, copy = tmp_path / "data", tmp_path / "copy"
    add_job(tmp_path, data, "1")
    database.connect(data / "alerts/alerts.sqlite").close()
    data.chmod(0o700)
    # While it is open, job 2 stays in the log beside the file, which a plain copy of that file would miss.
    with closing(sqlite3.connect(data / database.STORE_FILE)) as writer:
        writer.execute("SELECT * FROM positions").fetchall()
        add_job(tmp_path, data, "2")
        for (table,) in writer.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            writer.execute(f'DELETE FROM "{table}"')
        batchscope("backup", copy, "--data", data)
    assert (copy.stat().st_mode & 0o777, (copy / "alerts/alerts.sqlite").exists()) == (0o700, True)
    add_job(tmp_path, copy, "3")
    assert core_hours(copy) == {"1": 4, "2": 4, "3": 4}


def test_nothing_is_overwritten_and_a_failure_leaves_nothing(tmp_path):
    data = tmp_path / "data"
    assert "there is no data here" in batchscope("backup", tmp_path / "copy", "--data", data, expect=1).stderr
    add_job(tmp_path, data, "1")
    for target in (tmp_path / "sacct", data / "copy"):
        assert "Name a new folder" in batchscope("backup", target, "--data", data, expect=2).stderr
    (data / "damaged.sqlite").write_text("not a database " * 100)
    assert "damaged.sqlite" in batchscope("backup", tmp_path / "copy", "--data", data, expect=1).stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "sacct"]
