from batchscope.query import gauges, statistics
from batchscope.query.viewer import ADMIN
from tests.support.stores import T0, batch


def test_busy_figures_are_those_of_the_last_whole_minute_and_lapse(each_store):
    for metric, values in {"task.cpu_cores": (10, 12, 3), "host_gpu.busy_percent": (100, 250, 50)}.items():
        rows = [(("alpha",), T0 + 60 * minute, 1, {metric: [value]}) for minute, value in enumerate(values)]
        each_store.put_statistics([batch(["cluster"], rows)])

    def busy(now):
        return {name: value for name, _, value in gauges.current(each_store, ADMIN, now, 0, []) if "busy" in name}

    assert busy(T0 + 170) == {"busy_cores": 12, "busy_gpus": 2.5}
    assert [row.total for row in statistics.query(each_store, "task.cpu_cores", start=T0 + 60, end=T0 + 120)] == [12]
    assert busy(T0 + 900) == {}
