import json
import time

import pytest

from batchscope.query.alerts import service
from tests.support.jobs import slurm_job
from tests.support.processes import batchscope
from tests.support.stores import search_store


def test_a_replay_of_the_demo_finds_its_idle_job_and_no_healthy_one(demo_data):
    done = batchscope("alerts", "--start", "2d", "--format", "jsonl", "--data", demo_data)
    alerts = [alert for alert in map(json.loads, done.stdout.splitlines()) if alert["rule"] != "weekly_digest"]
    assert ("idle_cores", "5023", "chen") in [(alert["rule"], alert["job"], alert["user"]) for alert in alerts]
    # As the demo's story has them. Which are caught on the hour depends on the time of day.
    unhealthy = {
        "idle_cores": ("assemble-genome", "align-reads"),
        "idle_gpu": ("tune-embeddings", "train-on-four", "embed-queries"),
        "memory_near_limit": ("lattice-large", "merge-variants", "index-genome", "merge-events"),
    }
    assert all(any(f"({name})" in alert["evidence"] for name in unhealthy[alert["rule"]]) for alert in alerts), alerts
    assert "2 idle_cores" in done.stderr and "would have gone out" in done.stderr
    assert "oversized_array, hold_burst, node_down, node_silent" in done.stderr


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--send --start 2d", "the past is never sent"),
        ("--once", "Add --send"),
        ("--start 400d", "limit of 366 days"),
        ("--start 1d --end 2d", "not before the end"),
    ],
)
def test_flags_that_do_not_go_together(demo_data, flags, cause):
    assert cause in batchscope("alerts", *flags.split(), "--data", demo_data, expect=2).stderr


def test_the_service_takes_a_search_server_and_a_folder_of_its_own(opensearch, prefix, tmp_path):
    with search_store(opensearch.url, prefix) as store:
        slurm_job(store)
        batchscope(
            "alerts", "--send", "--once", "--elasticsearch", opensearch.url, "--prefix", prefix, "--data", tmp_path
        )
        assert service(store, time.time()).is_running
    assert [path.name for path in tmp_path.rglob("*.sqlite")] == ["alerts.sqlite"]
