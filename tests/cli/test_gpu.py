import json
from contextlib import closing

import pytest
from typer.testing import CliRunner

from batchscope import embedded
from batchscope.cli import gpu
from batchscope.consumers.gpu.workloads import WorkloadSink
from batchscope.runtime import database
from batchscope.runtime.settings import Settings
from batchscope.schemas.errors import WrongUsage
from batchscope.stores.sqlite.store import SqliteStore
from tests.support.processes import batchscope
from tests.support.rocm import events_of, results_of_import, write_workload

LONG_NAME = "gemm<" + "half, " * 100 + "int>"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpu")
    old = write_workload(folder / "old", [("slow", 0, 0, 9000)])
    new = write_workload(folder / "new", [("copy", 0, 0, 1000), (LONG_NAME, 0, 0, 1000), (LONG_NAME, 1, 0, 2000)])
    imports = [(old, {"name": "train"}), (new, {"name": "train"}), (old, {}), (old, {"team": "ml"})]
    with closing(database.connect(folder / database.STORE_FILE)) as connection, connection:
        WorkloadSink(SqliteStore(connection), Settings()).write(results_of_import(connection, *imports))
    return lambda *arguments: invoke(*arguments, "--data", folder)


def invoke(*arguments, answer=None):
    return CliRunner().invoke(gpu.app, list(map(str, arguments)), input=answer, env={"COLUMNS": "100"})


def load(data, events):
    assert embedded.run(Settings(data=data), lambda _: [iter(events)]) == []


def test_list_has_the_newest_version_of_each(run):
    rows = [json.loads(line) for line in run("list", "--format", "jsonl").stdout.splitlines()]
    listed = [(row["workload"], row["version"], row["dispatches"]) for row in rows]
    assert listed == [("default/old", 1, 1), ("default/train", 2, 3), ("ml/old", 1, 1)]
    assert "default/" not in run("list", "--team", "ml").stdout


def test_json_has_whole_names(run):
    report = json.loads(run("show", "train", "--format", "json").stdout)
    kernels = [(kernel["name"], kernel["count"], kernel["total_ns"]) for kernel in report["kernels"]]
    assert kernels == [(LONG_NAME, 2, 3000), ("copy", 1, 1000)]


def test_list_of_a_name_has_its_versions_and_their_clock(run):
    rows = [json.loads(line) for line in run("list", "train", "--format", "jsonl").stdout.splitlines()]
    listed = [(row["version"], row["started_at"], row["clock"]) for row in rows]
    assert listed == [(version, "2025-03-28T22:43:57Z", "sysinfo_date") for version in (1, 2)]
    assert "slow" in run("show", "train@1").stdout
    assert "The newest is default/train@2" in str(run("show", "train@3").exception)


@pytest.mark.parametrize(
    ("flags", "total_ns"), [(("--gpu", "1"), 2000), (("--dispatch", "0-1"), 2000), (("--kernel", "gemm"), 3000)]
)
def test_filters_run_over_the_stored_dispatches(run, flags, total_ns):
    assert json.loads(run("show", "train", *flags, "--format", "json").stdout)["total_ns"] == total_ns


@pytest.mark.parametrize("flags", [("--dispatch", "5-1"), ("--gpu", "a"), ("--override", "num_xcd"), ("--table", "99")])
def test_bad_flag_is_named(run, flags):
    error = run("show", "train", *flags).exception
    assert isinstance(error, WrongUsage)
    assert error.place == flags[0]


def test_table_shortens_names_and_has_human_units(run):
    last = run("show", "train", "--top", "1", "--table", "kernels").stdout.splitlines()[-1]
    assert last.split()[:7] == ["75", "2", "3", "us", "1.5", "us", "1.5"]
    assert last.endswith("...")
    assert len(last) == 100


def test_name_that_is_unknown_or_ambiguous_gets_the_choices(run):
    assert "Did you mean train?" in str(run("show", "trian").exception)
    assert "default/old, ml/old" in str(run("show", "old").exception)
    assert "slow" in run("show", "ml/old").stdout


@pytest.mark.slow
@pytest.mark.parametrize("capture", ["mi100-mixbench", "mi325x-torch-matmul", "mi300x-vcopy-rocpd"])
def test_folder_and_store_print_the_same_within_100_columns(shared_data, tmp_path, capture):
    folder = shared_data / "rocm" / capture
    load(tmp_path, events_of(folder, name="x"))
    for flags in (("--format", "json", "--average", "mean", "--normalise", "wave"), ("--table", "all")):
        stored = invoke("show", "x", *flags, "--data", tmp_path).stdout
        assert "Speed-of-Light" in stored
        assert stored == invoke("show", folder, *flags).stdout
    assert max(map(len, stored.splitlines())) <= 100


def test_compare_takes_the_previous_version_and_fails_over_the_limit(tmp_path):
    old, new = (write_workload(tmp_path / str(ns), [("k", 0, 0, ns)]) for ns in (1000, 1200))
    load(tmp_path, events_of(old, name="x") + events_of(new, name="x"))

    def compare(*arguments):
        return invoke("compare", *arguments, "--data", tmp_path)

    (kernel,) = json.loads(compare("x", "--format", "json").stdout)["kernels"]
    assert (kernel["baseline"], kernel["current"], kernel["percent"]) == pytest.approx((1000, 1200, 20))
    assert compare("x", "--fail-over", "21").exit_code == compare("x@1", "x@2", "--fail-over", "0").exit_code == 0
    for sides in (["x"], [new, "x@1"], [new, old]):
        failed = compare(*sides, "--fail-over", "19")
        assert (failed.exit_code, "20.0% slower" in failed.stderr) == (1, True)
    assert "no earlier version" in str(compare("x@1").exception)
    renamed = write_workload(tmp_path / "renamed", [("other", 0, 0, 1)])
    assert "nothing was checked" in str(compare("x", renamed, "--fail-over", "5").exception)


def test_remove_asks_first_and_takes_whole_workloads_only(tmp_path):
    load(tmp_path, events_of(write_workload(tmp_path / "x", [("k", 0, 0, 1)])))
    for answer in ("n\n", ""):
        assert "was not removed" in str(invoke("remove", "x", "--data", tmp_path, answer=answer).exception)
    assert "cannot be removed alone" in str(invoke("remove", "x@1", "--yes", "--data", tmp_path).exception)
    assert "default/x" in invoke("list", "--data", tmp_path).stdout
    assert invoke("remove", "x", "--data", tmp_path, answer="y\n").exit_code == 0
    assert invoke("list", "--data", tmp_path).stdout == ""


def test_report_1_an_import_that_fails_part_way_leaves_nothing(tmp_path):
    """https://github.com/ROCm/rocprofiler-compute/issues/39"""
    events = events_of(write_workload(tmp_path / "x", [(str(n) * 150_000, 0, 0, 1000) for n in range(10)]))
    for sent in (events[:1], events[-1:]):
        load(tmp_path, sent)
        assert invoke("list", "--data", tmp_path).stdout == ""
        assert "no workload has this name" in str(invoke("show", "x", "--data", tmp_path).exception)
        assert batchscope("query", "gpu.kernel_seconds", "--data", tmp_path).stdout == ""
    load(tmp_path, events)
    assert json.loads(invoke("show", "x", "--format", "json", "--data", tmp_path).stdout)["dispatches"] == 10


def test_an_import_may_correct_the_date_and_host_but_an_analysis_may_not(tmp_path):
    folder, data = write_workload(tmp_path / "w", [("k", 0, 0, 9000)]), tmp_path / "data"
    flags = ["--override", "timestamp=Fri Mar 28 22:43:57 2025 (UTC)", "--override", "hostname=n9"]
    assert batchscope("run", folder, *flags, "--data", data).returncode == 0
    rows = batchscope("query", "gpu.kernel_seconds", "--by", "instance", "--start", "0", "--data", data).stdout
    assert "2025-03-28T22:43:00Z" in rows and "n9" in rows
    assert invoke("show", "w", "--data", data).exit_code == 0
    assert "no metric uses that field" in str(
        invoke("show", "w", "--override", "hostname=n9", "--data", data).exception
    )
