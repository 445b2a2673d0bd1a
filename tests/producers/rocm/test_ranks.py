import numpy as np

from batchscope.producers.files import paths
from batchscope.producers.rocm.workload import load
from batchscope.runtime.settings import Settings
from batchscope.schemas import workloads
from tests.support.rocm import DATE_SECONDS, events_of, refusal_of, write_workload


def test_folder_per_rank_is_one_workload_with_ranks_and_hosts_apart(tmp_path):
    """https://github.com/ROCm/rocprofiler-compute/issues/170"""
    write_workload(tmp_path / "2", [("copy", 0, 100, 110, 5), ("add", 1, 120, 140, 6)], ["SQ_WAVES"])
    sysinfo = write_workload(tmp_path / "10", [("add", 0, 9000, 9040)]) / "sysinfo.csv"
    sysinfo.write_text(sysinfo.read_text().replace("gpu01", "gpu02"))
    events = list(paths.read([tmp_path], Settings()))
    for workload in (load(tmp_path), workloads.joined(events)):
        assert (workload.rank.tolist(), workload.gpu.tolist()) == ([2, 2, 10], [0, 1, 0])
        assert workload.duration_ns[workload.kernel == workload.kernel_names.index("add")].sum() == 60
        np.testing.assert_equal(workload.counters, {"SQ_WAVES": [5, 6, np.nan]})
    starts = [(event.chunk.instance, event.chunk.start_ns[0] + event.chunk.wall_offset_ns) for event in events[:-1]]
    assert starts == [("gpu01", DATE_SECONDS * 10**9), ("gpu02", DATE_SECONDS * 10**9)]


def test_idle_rank_is_passed_over_and_an_unfinished_one_refuses_all(tmp_path, caplog):
    write_workload(tmp_path / "0", [])
    write_workload(tmp_path / "1", [("a", 0, 1, 2)])
    assert load(tmp_path).rank.tolist() == [1]
    assert "0: this rank has no dispatches" in caplog.text
    (tmp_path / "2").mkdir()
    assert "2: it has no pmc_perf.csv" in refusal_of(tmp_path)


def test_processes_of_rocprofv3_become_ranks(tmp_path):
    for process in (99, 100):
        trace = f"Agent_Id,Dispatch_Id,Kernel_Name,Start_Timestamp,End_Timestamp\nAgent 2,1,a,0,{process}\n"
        (tmp_path / f"{process}_kernel_trace.csv").write_text(trace)
    chunks = [event.chunk for event in events_of(tmp_path)[:-1]]
    assert [(chunk.rank, chunk.duration_ns.tolist()) for chunk in chunks] == [(0, [99]), (1, [100])]


def test_workload_beside_the_ranks_is_read_too_but_not_under_the_same_name(tmp_path):
    for name in ("0", "1", "MI200"):
        write_workload(tmp_path / "x" / name, [("a", 0, 1, 2)])
    whole = [event for event in paths.read([tmp_path], Settings()) if event.manifest]
    assert [(event.name, event.manifest.dispatches) for event in whole] == [("x", 2), ("x-MI200", 1)]
    assert "already has the name y" in str(list(paths.read([tmp_path], Settings(), workload_name="y"))[-1])
