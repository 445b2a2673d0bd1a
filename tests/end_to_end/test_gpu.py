"""GPU workloads through Kafka, the worker and the consumer into OpenSearch."""

import json
import math

import pytest

from batchscope.runtime.kafka.publisher import KafkaDestination
from batchscope.schemas import topics
from tests.support import captures
from tests.support.processes import eventually

pytestmark = pytest.mark.slow

VIEWS = (("--table", "all"), ("--format", "json", "--average", "mean", "--normalise", "wave", "--dispatch", "5-40"))


def test_report_15_a_teams_workloads_are_shared_and_last_until_removed(deploy, kafka, opensearch, shared_data):
    """https://github.com/ROCm/rocm-systems/pull/978"""
    site = deploy(kafka=kafka.bootstrap, elasticsearch=opensearch.url)
    folder, older = shared_data / "rocm/mi325x-torch-matmul", shared_data / "rocm/mi200-vcopy"
    labels = ("--team", "a-team-with-a-long-name", "--name", "train")

    def rows(*arguments):
        return [json.loads(line) for line in site.run(*arguments, "--format", "jsonl").stdout.splitlines()]

    def holds(*folders):
        assert [row["version"] for row in rows("gpu", "list", "train")] == list(range(1, len(folders) + 1))
        seconds = sum(row["sum"] for row in rows("query", "gpu.kernel_seconds"))
        assert math.isclose(seconds, sum(captures.kernel_nanoseconds(each).total() for each in folders) / 1e9)

    for each in (older, folder, folder):
        site.run("produce", "rocm", each, *labels)
    site.start("process")
    site.start("consume", "elasticsearch")
    site.run("run", folder, *labels, "--data", "embedded", env={"BATCHSCOPE_ELASTICSEARCH": ""})
    eventually(lambda: holds(older, folder))
    for view in VIEWS:
        expected = site.run("gpu", "show", folder, *view).stdout
        assert "matmul_kernel" in expected
        assert site.run("gpu", "show", "train", *view).stdout == expected
        assert site.run("gpu", "show", "train", *view, "--data", "embedded").stdout == expected
    assert "train@1" in site.run("gpu", "compare", "train").stdout

    site.run("gpu", "remove", "train", "--yes", "--kafka", kafka.bootstrap)
    eventually(holds)
    for absent in ("train", "nobody/train"):
        alone = {"BATCHSCOPE_ELASTICSEARCH": "", "BATCHSCOPE_TEAM": labels[labels.index("--team") + 1]}
        said = site.run("gpu", "remove", absent, "--yes", "--kafka", kafka.bootstrap, env=alone, expect=1).stderr
        assert "has no such workload" in said

    # A new import, and then everything from before it once more, on all three topics.
    earlier = [
        each for topic in (topics.WORKLOAD_RESULTS, topics.WORKLOADS, topics.STATISTICS) for each in site.records(topic)
    ]
    site.run("produce", "rocm", older, *labels)
    eventually(lambda: holds(older))
    replayer = KafkaDestination(site.settings, retry=False)
    replayer.connect()
    replayer.checkpoint(earlier, {})
    site.wait_until_read("process", topics.WORKLOADS)
    site.wait_until_read("elasticsearch", topics.WORKLOAD_RESULTS, topics.STATISTICS)
    holds(older)
    assert site.run("gpu", "show", "train").stdout == site.run("gpu", "show", older).stdout


def test_removal_from_an_embedded_run_and_its_server(deploy, opensearch, shared_data):
    site = deploy(elasticsearch=opensearch.url)
    stores = (("--data", "embedded"), ("--elasticsearch", opensearch.url))
    site.run("run", shared_data / "rocm/mi200-vcopy", *stores[0])
    assert all("mi200-vcopy" in site.run("gpu", "list", *store).stdout for store in stores)
    site.run("gpu", "remove", "mi200-vcopy", *stores[0], *stores[1], stdin="y\n")
    assert not any(site.run("gpu", "list", *store).stdout for store in stores)


def test_forgotten_link_is_added_in_both_forms(deploy, kafka, opensearch, shared_data):
    site = deploy(kafka=kafka.bootstrap, elasticsearch=opensearch.url)
    folder = shared_data / "rocm/mi200-vcopy"

    def is_linked(*store):
        def rows(*arguments):
            return [json.loads(line) for line in site.run(*arguments, *store, "--format", "jsonl").stdout.splitlines()]

        assert [(row["version"], row["job"]) for row in rows("gpu", "list", "mi200-vcopy")] == [(1, "103")]
        for where in ((), ("--where", "job=103")):
            seconds = sum(row["sum"] for row in rows("query", "gpu.kernel_seconds", *where))
            assert math.isclose(seconds, captures.kernel_nanoseconds(folder).total() / 1e9)

    for link in ((), ("--job", "103")):
        site.run("produce", "rocm", folder, *link)
        site.run("run", folder, *link, "--data", "embedded", env={"BATCHSCOPE_ELASTICSEARCH": ""})
    is_linked("--data", "embedded")
    site.start("process")
    site.start("consume", "elasticsearch")
    eventually(is_linked)
