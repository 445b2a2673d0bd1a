import json
import re

from batchscope.schemas import topics
from tests.support.processes import batchscope, eventually
from tests.support.reading import query, search

SECRET = "FAKE-SECRET-do-not-index-1"


def check_metrics(store, folder):
    jobs, runs = (json.loads((folder / name).read_text()) for name in ("history.json", "epochs.json"))
    done = [job for job in jobs if job["JobStatus"] == 4]
    expected = {
        "completed_jobs": sum(job["ExitCode"] == 0 for job in done),
        "failed_jobs": sum(job["ExitCode"] != 0 for job in done),
        "removed_jobs": len(jobs) - len(done),
        "core_seconds": sum(job["RequestCpus"] * job["RemoteWallClockTime"] for job in jobs),
        # The one removed job that ran was ended by condor_rm, in its first run.
        "badput_core_seconds": sum(j["RequestCpus"] * (j["RemoteWallClockTime"] - j["CommittedTime"]) for j in done),
        "runs": len(runs),
    }
    span = ("--start", jobs[-1]["QDate"] - 600, "--end", jobs[0]["QDate"] + 600)
    assert {name: sum(row["sum"] for row in query(store, f"history.{name}", *span)) for name in expected} == expected


def secret_bearing_history(folder, scratch):
    """The capture, in which the secret is in the queue alone, with it put into every history record too."""
    assert SECRET in (folder / "queue.long").read_text()
    flags = []
    for name in ("history.raw", "epoch_history.raw"):
        text = re.sub(r"(?m)^Environment = .*", f'Environment = "KEY={SECRET}"', (folder / name).read_text())
        assert SECRET in text
        (scratch / name).write_text(text)
        flags += ["--history-file", scratch / name]
    return flags


def test_history_on_disk_is_back_filled_and_counts_once_however_often_it_is_given(shared_data, tmp_path):
    """github.com/htcondor/htcondor/pull/358"""
    folder, store = shared_data / "condor", ("--data", tmp_path / "data")
    flags = secret_bearing_history(folder, tmp_path)
    files = [folder / name for name in ("queue.long", "history.json", "epochs.long")]
    done = batchscope("run", *files, *flags, "--once", "--print", *store, env={"BATCHSCOPE_LOG_LEVEL": "debug"})
    check_metrics(store, folder)
    assert SECRET not in done.stdout + done.stderr
    assert not [path for path in store[1].iterdir() if SECRET.encode() in path.read_bytes()]


def test_history_flows_through_kafka_and_the_secret_is_in_no_topic_index_or_log(
    deploy, kafka, opensearch, shared_data, tmp_path
):
    folder, site = shared_data / "condor", deploy(kafka=kafka.bootstrap, elasticsearch=opensearch.url)
    flags = secret_bearing_history(folder, tmp_path)
    produced = site.run("produce", "condor", folder / "queue.long", *flags, "--once")
    services = [site.start("process"), site.start("consume", "elasticsearch")]

    def stored():
        counts = [len(search(opensearch.url, f"{site.prefix}-condor-{name}-*")) for name in ("jobs", "history", "runs")]
        assert counts == [63, 18, 20]
        check_metrics(("--elasticsearch", opensearch.url, "--prefix", site.prefix), folder)

    eventually(stored)
    retried = search(opensearch.url, f"{site.prefix}-condor-runs-*", "user:erin AND status:failed")
    assert sorted(run["run"] for run in retried) == [0, 1, 2]
    for service in services:
        service.stop()
    messages = repr([site.records(topic) for topic in topics.PUBLIC])
    documents = repr(search(opensearch.url, f"{site.prefix}-*"))
    assert "GlobalJobId" in messages and "GlobalJobId" in documents
    assert SECRET not in messages + documents + produced.stderr + "".join(service.log for service in services)
