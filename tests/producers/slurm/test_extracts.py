import gzip

import numpy as np
import pytest

from batchscope.producers.files import paths
from batchscope.runtime.settings import Settings

HEADER = "Step,Node,ElapsedTime,EpochTime,Reads,ReadMB,Writes,WriteMB\n"
ROWS = "0,n1,0,1000,0,0.000000,0,0.000000\n0,n1,5,1005,90,9.000000,0,0.000000\n0,n1,10,1010,110,11.500000,0,0.000000\n"


def read(path, content, **settings):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(paths.read([path], Settings(**settings)))


@pytest.mark.parametrize(
    "content",
    [
        HEADER + ROWS,
        (HEADER + ROWS).replace(",", ";").replace(".", ",").replace("\n", "\r\n").encode("utf-8-sig"),
        (HEADER + ROWS).replace(",", "\t").encode("utf-16"),
        "My job\n\n" + HEADER.lower() + ",,,\n" + "".join(reversed(ROWS.splitlines(keepends=True))),
        "\n".join(",".join(line.split(",")[::-1]) for line in (HEADER + ROWS).splitlines()),
        gzip.compress((HEADER + ROWS).encode(), mtime=0),
    ],
    ids=["plain", "semicolons", "utf-16", "title and sorted", "columns reversed", "gzip"],
)
def test_extract_as_people_save_it(tmp_path, content):
    (batch,) = read(tmp_path / "extract_7.csv", content)
    (series,) = batch.series
    assert (series.origin, series.seconds[-1]) == ("7.0", 1010)
    np.testing.assert_array_equal(series.values["node.lustre_read_bytes_per_second"], [np.nan, np.nan, 2**19])


def test_runs_of_a_requeued_job_are_not_differenced_with_each_other(tmp_path):
    (batch,) = read(tmp_path / "7.csv", HEADER + ROWS + ROWS.replace(",10", ",20").replace("n1,20", "n1,10"))
    assert [np.nansum(series.values["node.lustre_reads_per_second"]) for series in batch.series] == [4, 4]


@pytest.mark.parametrize("name", ["lustre.csv", "2026-12-25.csv", "20261225_io.csv", "103_0.csv", "node01.csv"])
def test_name_without_a_job_needs_the_setting(tmp_path, name):
    assert "Pass --job" in str(*read(tmp_path / name, HEADER + ROWS))
    assert read(tmp_path / name, HEADER + ROWS, job="9")[0].series[0].origin == "9.0"


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("0,n1,15,1015,130", "5 fields"),
        ("0,n1,15,1.8E+09,130,1,0,0", "EpochTime is '1.8E+09'"),
        ('0,n1,15,1015,"1,300",1,0,0', "Reads is '1,300'"),
        ("0,n1,15,1015,,1,0,0", "Reads is ''"),
        ("Total,,15,1015,130,1,0,0", "not a step"),
    ],
)
def test_bad_row_is_named_by_its_line(tmp_path, row, reason):
    (letter,) = read(tmp_path / "7.csv", HEADER + ROWS + row)
    assert letter.origin.endswith("7.csv:5")
    assert reason in letter.reason


@pytest.mark.parametrize(("pattern", "reason"), [("*-I-*", "sh5util -I"), ("*-totals-*", "Node:Totals")])
def test_extracts_that_cannot_be_placed_in_time_are_named(shared_data, pattern, reason):
    # Among them are the bare headers that sh5util -I leaves when it fails on several tables.
    found = list(shared_data.glob(f"slurm/**/csv/{pattern}"))
    assert len(found) > 4
    assert [reason in letter.reason for letter in paths.read(found, Settings())] == [True] * len(found)
