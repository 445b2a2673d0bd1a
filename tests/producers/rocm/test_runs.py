import pytest

from batchscope.producers.files import paths
from batchscope.producers.rocm.workload import load
from batchscope.runtime.settings import Settings
from batchscope.schemas.errors import BadInput
from tests.support.rocm import events_of, refusal_of, write_workload

HEADER = "Process_Id,Agent_Id,Dispatch_Id,Kernel_Name,Start_Timestamp,End_Timestamp\n"


def write_traces(folder, **seconds):
    """Each process has one dispatch, from the first second to the other. As in containers, all have one id."""
    folder.mkdir(parents=True, exist_ok=True)
    for prefix, (start, end) in seconds.items():
        (folder / f"{prefix}_kernel_trace.csv").write_text(f"{HEADER}7,Agent 2,1,a,{start * 10**9},{end * 10**9}\n")
    return folder


def seconds_by_rank(events):
    found = {}
    for event in events:
        if event.chunk:
            found.setdefault(event.name, {})[event.chunk.rank] = event.chunk.duration_ns.sum() / 1e9
    return found


def test_runs_an_hour_apart_are_two_workloads_and_the_folder_is_not_analysed_as_one(shared_data):
    folder = shared_data / "job-faults/rocprofv3-two-runs"
    assert seconds_by_rank(paths.read([folder], Settings())) == {
        "rocprofv3-two-runs-before": {0: 0.004},
        "rocprofv3-two-runs-after": {0: 0.001},
    }
    with pytest.raises(BadInput, match=r"separate runs of rocprofv3 \(after, before\)"):
        load(folder)


@pytest.mark.parametrize(
    ("seconds", "expected", "warns"),
    [
        ({"old_1": (0, 5), "old_2": (1, 3), "new_v2": (6, 7)}, {"x-old": {0: 5, 1: 2}, "x-new_v2": {0: 1}}, False),
        ({"a": (0, 9), "b": (1, 2), "c": (5, 8), "d": (10, 14)}, {"x-a+b+c": {0: 9, 1: 1, 2: 3}, "x-d": {0: 4}}, False),
        ({"client": (0, 5), "server": (1, 3)}, {"x": {0: 5, 1: 2}}, False),
        ({"11": (0, 5), "12": (6, 8)}, {"x": {0: 5, 1: 2}}, False),
        ({"11": (0, 5), "12": (3600, 3602)}, {"x": {0: 5, 1: 2}}, True),
        ({"node01_0": (0, 5), "node02_1": (3600, 3602)}, {"x": {0: 5, 1: 2}}, True),
    ],
)
def test_names_and_times_tell_runs_from_ranks(tmp_path, caplog, seconds, expected, warns):
    assert seconds_by_rank(events_of(write_traces(tmp_path, **seconds), name="x")) == expected
    assert ("If they are separate runs" in caplog.text) == warns


def test_each_run_has_its_own_gpu_and_an_empty_one_gets_a_warning(tmp_path, caplog):
    write_traces(tmp_path, old=(0, 1), new=(5, 6))
    (tmp_path / "idle_kernel_trace.csv").write_text(HEADER)
    for prefix, architecture in (("old", "gfx90a"), ("new", "gfx942")):
        (tmp_path / f"{prefix}_agent_info.csv").write_text(f"Node_Id,Agent_Type,Name\n2,GPU,{architecture}\n")
    found = {event.name: event.manifest.system["gpu_arch"] for event in events_of(tmp_path, "x") if event.manifest}
    assert found == {"x-old": "gfx90a", "x-new": "gfx942"}
    assert "idle_kernel_trace.csv: this run has no dispatches" in caplog.text


def test_run_does_not_become_a_version_of_another_folder(tmp_path):
    write_traces(tmp_path / "x", old=(0, 1), new=(5, 6))
    write_workload(tmp_path / "x-old", [("a", 0, 1, 2)])
    assert "already has the name x-old" in str(list(paths.read([tmp_path], Settings()))[-1])


def test_separate_runs_in_the_folder_of_a_rank_are_refused(tmp_path):
    write_traces(tmp_path / "0", old=(0, 1), new=(5, 6))
    assert "0: it holds separate runs" in refusal_of(tmp_path)
