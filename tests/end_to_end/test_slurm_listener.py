"""The listener as a real process, killed, and with its broker taken away."""

from collections import defaultdict

import numpy as np
import pytest

from batchscope.schemas import topics
from deploy.local import Kafka
from deploy.local.network import free_port
from tests.support.processes import eventually
from tests.support.reading import query
from tests.support.slurm_live import captured, column_by_task, replay


def start(deployment, *arguments):
    service = deployment.start(*arguments, "--data", deployment.folder / "data")
    service.wait_for("Listening for Slurm")
    return service


def test_nothing_acknowledged_is_lost_to_kills_or_an_outage(start_server, deploy, shared_data):
    broker = start_server(Kafka())
    deployment, port, requests = deploy(kafka=broker.bootstrap), free_port(), captured(shared_data, "22.05")
    command = ("produce", "slurm", "--listen", port)

    def assert_all_in_kafka(sent):
        found = defaultdict(dict)
        for series in (
            s for batch in deployment.records(topics.SAMPLES) if batch.family == "task" for s in batch.series
        ):
            own = found[tuple(series.dimensions[name] for name in ("job", "step", "task"))]
            for second, value in zip(series.seconds, np.nan_to_num(series.values["task.cpu_seconds"]), strict=True):
                if own.setdefault(second, value) != value:
                    pytest.fail(f"a replay changed a sample of {series.dimensions}")
        for task, rows in column_by_task(sent, "CPUTime").items():
            assert found[task].keys() == dict(rows).keys()
            assert sum(found[task].values()) == pytest.approx(sum(value for _, value in rows))

    deployment.run("topics")
    service = start(deployment, *command)
    replay(port, requests[:8])
    eventually(lambda: assert_all_in_kafka(requests[:8]))
    replay(port, requests[8:14])
    service.kill()

    service = start(deployment, *command)
    eventually(lambda: assert_all_in_kafka(requests[:14]))
    broker.stop()
    replay(port, requests[14:28])
    service.kill()

    service = start(deployment, *command)
    replay(port, requests[28:])
    broker.start()
    eventually(lambda: assert_all_in_kafka(requests))
    service.stop()


@pytest.mark.slow
def test_run_counts_each_cpu_second_once_across_kills(deploy, shared_data):
    deployment, port, requests = deploy(), free_port(), captured(shared_data, "22.05")
    store = ("--data", deployment.folder / "data")

    def assert_stored(sent):
        used = sum(value for _, value in column_by_task(sent, "CPUTime")["203", "0", "0"])
        rows = query(store, "task.cpu_seconds", "--where", "job=203", "--where", "step=0")
        assert sum(row["sum"] for row in rows) == pytest.approx(used)
        return used

    service = start(deployment, "run", "--slurm-listen", port)
    replay(port, requests[:8])
    eventually(lambda: assert_stored(requests[:8]))
    replay(port, requests[8:])
    service.kill()
    service = start(deployment, "run", "--slurm-listen", port)
    # A quarter of a core for 125 s.
    assert eventually(lambda: assert_stored(requests)) == pytest.approx(31.25, rel=0.03)
    service.stop()
