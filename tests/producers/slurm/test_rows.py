import numpy as np
from numpy.testing import assert_array_equal

from batchscope.producers.slurm.rows import task_series

NAN = np.nan


def series_of(*rows):
    """From rows of second, CPU seconds and resident KiB."""
    second, cpu, rss = zip(*rows, strict=True)
    cpu, rss = np.array(cpu, float), np.array(rss, np.uint64)
    table = {"EpochTime": np.array(second, np.uint64), "CPUTime": cpu, "RSS": rss, "VMSize": rss}
    return task_series({}, {**table, "ReadMB": cpu, "WriteMB": cpu})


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
