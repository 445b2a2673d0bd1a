import json

from tests.support.processes import batchscope

JOBS = [("ann", 1, 2), ("ann", 2, 4), ("bob", 2, 8), ("bob", 2, 16)]


def test_a_counter_is_queried_by_its_attributes_even_after_they_change(tmp_path):
    def load(at, group_by):
        ads = [
            {"ClusterId": cpus, "ProcId": 0, "ServerTime": at, "Owner": owner, "JobStatus": status, "RequestCpus": cpus}
            for owner, status, cpus in JOBS
        ]
        (tmp_path / "queue.json").write_text(json.dumps([{"MyType": "Job", **ad} for ad in ads]))
        counters = json.dumps([{"name": "cores", "value": "RequestCpus", "group_by": group_by}])
        batchscope("run", "queue.json", env={"BATCHSCOPE_COUNTERS": counters}, cwd=tmp_path)

    def sums(by, *more):
        printed = batchscope("query", "counters.cores", "--by", by, *more, "--format", "jsonl", cwd=tmp_path).stdout
        return [(row[by], row["sum"]) for row in map(json.loads, printed.splitlines())]

    load(1_700_000_040, ["JobStatus"])
    load(1_700_000_100, ["Owner", "JobStatus"])
    assert sums("Owner", "--where", "jobstatus=2") == [("ann", 4), ("bob", 24)]
    assert sums("JobStatus", "--where", "group_by=JobStatus", "--end", "1700000100") == [("1", 2), ("2", 28)]
    assert sums("JobStatus") == [("1", 2), ("2", 28)]
    refused = batchscope("query", "counters.cores", "--by", "Ownr", cwd=tmp_path, expect=2)
    assert "Its group_by is Owner,JobStatus" in refused.stderr
