import json
from contextlib import closing

import pytest
from typer.testing import CliRunner

from batchscope.cli import gpu
from batchscope.consumers.gpu.workloads import WorkloadSink
from batchscope.consumers.sqlite.store import SqliteStore
from batchscope.runtime import database
from batchscope.runtime.settings import Settings
from tests.support.rocm import results_of_import, write_workload

LONG_NAME = "gemm<" + "half, " * 100 + "int>"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpu")
    old = write_workload(folder / "old", [("slow", 0, 0, 9000)])
    new = write_workload(folder / "new", [("copy", 0, 0, 1000), (LONG_NAME, 0, 0, 1000), (LONG_NAME, 1, 0, 2000)])
    imports = [(old, {"name": "train"}), (new, {"name": "train"}), (old, {}), (old, {"team": "ml"})]
    with closing(database.connect(folder / database.STORE_FILE)) as connection, connection:
        WorkloadSink(SqliteStore(connection), Settings()).write(results_of_import(connection, *imports))
    return lambda *arguments: CliRunner().invoke(gpu.app, [*arguments, "--data", str(folder)])


def test_list_has_the_newest_version_of_each(run):
    rows = [json.loads(line) for line in run("list", "--format", "jsonl").stdout.splitlines()]
    listed = [(row["workload"], row["version"], row["dispatches"]) for row in rows]
    assert listed == [("default/old", 1, 1), ("default/train", 2, 3), ("ml/old", 1, 1)]
    assert "default/" not in run("list", "--team", "ml").stdout


def test_json_has_whole_names(run):
    report = json.loads(run("show", "train", "--format", "json").stdout)
    kernels = [(kernel["name"], kernel["count"], kernel["total_ns"]) for kernel in report["kernels"]]
    assert kernels == [(LONG_NAME, 2, 3000), ("copy", 1, 1000)]
    assert (report["started_at"], report["clock"]) == ("2025-03-28T22:43:57Z", "sysinfo_date")


def test_table_shortens_names_and_has_human_units(run):
    last = run("show", "train", "--top", "1").stdout.splitlines()[-1]
    assert last.split()[:7] == ["75", "3", "us", "2", "1.5", "us", "1.5"]
    assert last.endswith("...")


def test_name_that_is_unknown_or_ambiguous_gets_the_choices(run):
    assert "Did you mean train?" in str(run("show", "trian").exception)
    assert "default/old, ml/old" in str(run("show", "old").exception)
    assert "slow" in run("show", "ml/old").stdout
