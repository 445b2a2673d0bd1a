import json
from itertools import pairwise

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from batchscope.producers.slurm.rows import Reporter, convert, kind_of, step_name

NAN = np.nan
REPORTER = Reporter("c", "7", "-5", "n", "0")


def converted(gpu_accounting=False, **columns):
    table = {name: np.array(values) for name, values in columns.items()}
    return convert(kind_of(table), REPORTER, table, gpu_accounting=gpu_accounting).series


def series_of(*rows):
    """From rows of second, CPU seconds and resident KiB."""
    second, cpu, rss = zip(*rows, strict=True)
    return converted(EpochTime=np.array(second, np.uint64), CPUTime=cpu, ReadMB=cpu, RSS=np.array(rss, np.uint64))


def test_first_row_keeps_its_levels_and_has_no_amounts():
    values = series_of((10, 0, 4), (12, 1, 5)).values
    assert_array_equal(values["task.rss_bytes"], [4096, 5120])
    assert_array_equal(values["task.cpu_seconds"], [NAN, 1])
    assert_array_equal(values["task.read_bytes"], [NAN, 2**20])
    assert_array_equal(values["task.cpu_cores"], [NAN, 0.5])


def test_rows_of_one_second_add_amounts_and_take_the_highest_level():
    series = series_of((10, 0, 4), (12, 1, 9), (12, 0.5, 3), (12, 0, 0), (16, 2, 1))
    assert_array_equal(series.seconds, [10, 12, 16])
    assert_array_equal(series.values["task.cpu_seconds"], [NAN, 1.5, 2])
    assert_array_equal(series.values["task.cpu_cores"], [NAN, 0.75, 0.5])
    assert_array_equal(series.values["task.rss_bytes"], [4096, 9216, 1024])


def test_use_within_the_first_second_is_kept_and_has_no_rate():
    values = series_of((10, 0, 4), (10, 0.25, 4)).values
    assert_array_equal(values["task.cpu_seconds"], [0.25])
    assert_array_equal(values["task.cpu_cores"], [NAN])


def test_clock_set_back_loses_no_cpu_time():
    series = series_of((10, 0, 1), (12, 1, 1), (14, 1, 1), (12, 1, 1), (13, 1, 1))
    assert_array_equal(series.seconds, [10, 12, 13, 14])
    assert np.nansum(series.values["task.cpu_seconds"]) == 4


def test_special_steps_have_one_name_signed_or_not():
    assert {step_name(written) for written in ("-5", "4294967291", "-2", "4294967294", "batch")} == {"batch"}
    assert step_name("5") == "5"


def test_major_faults_are_the_rises_of_the_running_count():
    values = converted(EpochTime=[1, 2, 3, 4], CPUTime=[0] * 4, Pages=np.array([11, 14, 2, 3], np.uint64)).values
    assert_array_equal(values["task.major_faults"], [NAN, 3, 0, 1])


def test_gpu_columns_need_accounting_and_a_possible_value():
    memory = np.array([64, 11068046444225730969, 0], np.uint64)
    columns = {"EpochTime": [1, 2, 3], "CPUTime": [0] * 3, "GPUMemMB": memory, "GPUUtilization": [150, -2e-185, NAN]}
    assert not [metric for metric in converted(**columns).values if "gpu" in metric]
    values = converted(True, **columns).values
    assert_array_equal(values["task.gpu_memory_bytes"], [64 * 2**20, NAN, 0])
    assert_array_equal(values["task.gpu_utilization_percent"], [150, NAN, NAN])


@pytest.mark.parametrize("reads", [[0, 1248, 1268, 1288, 3, 23], [0, 0, 20, 40, 3, 23]])
def test_lustre_use_before_the_step_and_across_a_reset_is_not_counted(reads):
    series = converted(EpochTime=[0, 5, 10, 15, 20, 25], Reads=np.array(reads, np.uint64))
    assert_array_equal(series.values["node.lustre_reads_per_second"], [NAN, NAN, 4, 4, NAN, 4])
    assert (series.dimensions, series.origin) == ({"cluster": "c", "instance": "n"}, "7.batch")


@pytest.mark.parametrize(("packets", "megabytes"), [(320, 10.0), (10 * 2**20, 320 / 65536)], ids=["ofed", "sysfs"])
def test_both_network_plugins_give_the_same(packets, megabytes):
    values = converted(EpochTime=[0, 5], PacketsIn=[0, packets], InMB=[0, megabytes]).values
    assert values["node.network_received_bytes_per_second"][1] == 2 * 2**20
    assert values["node.network_received_packets_per_second"][1] == 64


@pytest.mark.parametrize(
    ("columns", "metric"),
    [
        ({"NodePower": [0, 300], "Socket0Power": [0, 90]}, "node.power_watts"),
        ({"Energy": [0, 1500], "CurrPower": [2**32 - 2, 300]}, "node.power_watts"),
        ({"GPU0Power": [0, 100], "GPU1Power": [0, 200]}, "node.gpu_power_watts"),
    ],
)
def test_power_of_each_plugin(columns, metric):
    values = converted(EpochTime=[0, 5], **columns).values
    assert list(values) == [metric]
    assert_array_equal(values[metric], [NAN, 300])


@pytest.mark.parametrize("size", [1, 2, 7])
@pytest.mark.parametrize("name", ["Tasks/0", "Tasks/2", "Energy", "Filesystem", "Network"])
def test_a_series_in_pieces_gives_what_it_gives_whole(shared_data, name, size):
    with h5py.File(shared_data / "slurm/slurm-26.05/profile/alice/302_0_node01.h5") as file:
        table = file["node01"][name][()]
    kind, context, pieces = kind_of(table.dtype.names), None, []
    whole = convert(kind, REPORTER, {column: table[column] for column in table.dtype.names}).series
    for start, end in pairwise(range(0, len(table) + size, size)):
        piece = {column: table[column][start:end] for column in table.dtype.names}
        _, series, context = convert(kind, REPORTER, piece, context=context)
        context = json.loads(json.dumps(context, allow_nan=False))
        pieces += [series] if series else []
    seconds = np.concatenate([piece.seconds for piece in pieces])
    assert (np.diff(seconds) > 0).all()
    for metric, column in whole.values.items():
        found = np.concatenate([piece.values[metric] for piece in pieces])
        assert_allclose(found[np.isfinite(found)], column[np.isfinite(column)], err_msg=metric)


def test_amounts_of_a_second_already_sent_carry_into_the_next_sample():
    context, found = None, []
    for second, cpu in [(10, 0.0), (12, 1.0), (12, 0.5), (12, 0.25), (14, 1.0), (16, 1.0)]:
        table = {"EpochTime": np.array([second]), "CPUTime": np.array([cpu])}
        _, series, context = convert("Tasks", REPORTER, table, context=context)
        found += list(series.values["task.cpu_seconds"]) if series else []
    assert found == [1, 1.75, 1]
