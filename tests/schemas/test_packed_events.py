import numpy as np

from batchscope.schemas.packed_events import pack, unpack
from batchscope.schemas.workloads import WorkloadEvent


def test_counters_at_the_edge_of_each_width_come_back_exactly():
    edges = [-(2**63), -1, 255, 256, 2**16 - 1, 2**16, 2**32 - 1, 2**32, 2**63 - 1]
    counters = {str(edge): np.array([0, edge]) for edge in edges}
    event = WorkloadEvent("t", "n", "", "c", counters=counters, fractional_counters={"f": np.array([np.nan, 0.1])})
    back = unpack(pack(event))
    assert {name: values.tolist() for name, values in back.counters.items()} == {str(e): [0, e] for e in edges}
    assert {values.dtype.name for values in back.counters.values()} == {"int64"}
    np.testing.assert_array_equal(back.fractional_counters["f"], [np.nan, 0.1])
    narrowed = unpack(pack(event), {"256"})
    assert [*narrowed.counters, *narrowed.fractional_counters] == ["256"]
