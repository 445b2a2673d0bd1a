import json
import sys
from contextlib import closing

import pytest

from batchscope.cli.main import main
from batchscope.runtime.database import STORE_FILE, connect
from batchscope.stores.sqlite.store import SqliteStore
from tests.support.stores import T0, batch

LEVEL = ["cluster", "job"]


@pytest.fixture
def batchscope(tmp_path, monkeypatch, capsys):
    """Runs a command line beside a data folder, and gives its status, stdout and stderr."""
    with closing(connect(tmp_path / "batchscope-data" / STORE_FILE)) as database, database:
        gauge = batch(LEVEL, [(["c", "7"], T0, 2, {"task.rss_bytes": [1024, 3072]})])
        delta = batch(LEVEL, [(["c", "7"], T0 + 60, 2, {"task.cpu_seconds": [1, 2]})], gauge=False, partial=True)
        SqliteStore(database).put_statistics([gauge, delta])
    monkeypatch.chdir(tmp_path)
    # It would replace pytest's own handlers.
    monkeypatch.setattr("batchscope.runtime.logs.configure", lambda level, form: None)
    monkeypatch.setattr("os._exit", sys.exit)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["batchscope", *line.split()])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    return run


def test_the_three_formats(batchscope, monkeypatch):
    monkeypatch.setenv("BATCHSCOPE_ELASTICSEARCH", "outranked://by the flag")
    line = "query task.rss_bytes --by job --data batchscope-data"
    assert batchscope(line)[1].splitlines() == [
        "time                  job    min    avg    max    sum  count  total",
        "2024-03-03T23:00:00Z  7    1 KiB  2 KiB  3 KiB  4 KiB      2  2 KiB",
    ]
    assert batchscope(f"{line} --format csv")[1].splitlines() == [
        "time,job,min,avg,max,sum,count,total",
        "2024-03-03T23:00:00Z,7,1024.0,2048.0,3072.0,4096.0,2,2048.0",
    ]
    status, out, err = batchscope(
        "query task.cpu_seconds --where job=7 --period 1d --data batchscope-data --format jsonl"
    )
    numbers = {"min": 1, "avg": 1.5, "max": 2, "sum": 3, "count": 2}
    assert (status, json.loads(out)) == (0, {"time": "2024-03-03T00:00:00Z", **numbers, "partial": True})
    assert "may be low" in err


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        ("task.rss_byte", 2, "Did you mean task.rss_bytes?"),
        ("tsak.cpu_seconds", 2, "Did you mean task.cpu_seconds?"),
        ("task.rss_bytes --by node", 2, "Did you mean instance?"),
        ("task.rss_bytes --where job", 2, "not K=V"),
        ("task.rss_bytes --period 90", 2, "whole number of minutes"),
        ("task.rss_bytes --start 1h --end 2h", 2, "not before the end"),
        ("task.rss_bytes --data nowhere", 1, "batchscope run"),
        ("task.rss_bytes --by job --start 2h", 0, "no rows"),
    ],
)
def test_a_query_without_rows_says_why_in_one_line(batchscope, arguments, status, said):
    ended, out, err = batchscope(f"query {arguments}")
    assert (ended, out, err.count("\n")) == (status, "", 1)
    assert said in err


def test_metrics_lists_the_catalogue(batchscope):
    listed = {row["metric"]: row for row in map(json.loads, batchscope("metrics --format jsonl")[1].splitlines())}
    assert (listed["task.cpu_seconds"]["kind"], listed["task.rss_bytes"]["unit"]) == ("delta", "bytes")
