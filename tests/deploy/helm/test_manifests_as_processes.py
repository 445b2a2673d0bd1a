"""What the rendered pods would run, run against the local servers."""

import base64
import time
from pathlib import Path

import batchscope
from batchscope.schemas import topics
from deploy.local.network import free_port
from tests.support.helm import Pod, Rendered
from tests.support.processes import eventually
from tests.support.reading import render, search
from tests.support.slurm_live import post, task_row

SAMPLES = Path(batchscope.__file__).parent / "samples"


def component(**settings):
    """The processes share one network, so each needs its own ports."""
    return {"enabled": True, "settings": {"health_port": free_port(), **settings}}


def test_probes_answer_and_data_arrives(deploy, tmp_path, kafka, opensearch, graphite, condor_pool):
    site = deploy(kafka=kafka.bootstrap, elasticsearch=opensearch.url)
    token = Path(condor_pool.env()["_CONDOR_SEC_TOKEN_DIRECTORY"], "token").read_text()
    secrets = {"site": {"token": token, "keys": '{"grafana": "key-of-the-test"}\n', "slurm": "slurm-password\n"}}
    pool = {"name": "grid", "collector": condor_pool.address, "token": {"name": "site", "key": "token"}}
    loopback_only = [{"name": "_CONDOR_NETWORK_INTERFACE", "value": "127.0.0.1"}]
    values = {
        "settings": {
            **{name: getattr(site.settings, name) for name in ("kafka", "elasticsearch", "prefix", "cluster")},
            "graphite": f"{graphite.host}:{graphite.pickle_port}",
            "kafka_partitions": site.settings.kafka_partitions,
            "kafka_create_topics": False,
            "publish_seconds": 0.5,
            "slurm_listen_user": "slurm",
        },
        "secrets": {
            "serve_keys": {"name": "site", "key": "keys"},
            "slurm_listen_password": {"name": "site", "key": "slurm"},
        },
        "processor": component(),
        "consumers": {"elasticsearch": component(), "graphite": component()},
        "api": component(serve_port=free_port()),
        "condor": {"pools": [{**pool, **component(cluster=site.prefix, poll_seconds=10), "env": loopback_only}]},
        "slurmListener": component(slurm_listen=f"0.0.0.0:{free_port()}"),
        "slurmProfiles": {**component(), "claim": "profiles"},
        "hostAgent": component(host_sample_seconds=1),
    }
    rendered = Rendered(values=values)
    pods = {name: Pod(rendered, name, tmp_path, secrets, {"profiles": SAMPLES / "slurm"}) for name in rendered.pods}
    setup = pods.pop("setup").start().service
    assert setup.process.wait(120) == 0, setup.log

    def assert_stored(metric, **parameters):
        asked = {"metric": metric, **parameters}
        answer = pods["api"].get("http", "/api/v1/statistics", params=asked, auth=("grafana", "key-of-the-test"))
        assert answer.status_code == 200 and answer.json()["rows"], answer.text
        return answer.json()["rows"]

    def arrived():
        assert [row["sum"] for row in assert_stored("task.cpu_seconds", where="job=7")] == [25]
        assert_stored("host.memory_used_percent")
        # The pool answers nobody without a token.
        assert search(opensearch.url, f"{site.prefix}-condor-slots-*")
        assert render(
            graphite, f"clusters.{site.prefix}.slots.Partitionable.totals.TotalCpus", minute - 300, minute + 600
        )
        sampled = [series for batch in site.records(topics.SAMPLES) for series in batch.series]
        assert "102" in {series.dimensions.get("job") for series in sampled}

    try:
        for pod in pods.values():
            pod.start()
        for pod in pods.values():
            eventually(pod.assert_probes_pass)
            assert "batchscope_seconds_since_progress" in pod.get("health", "/metrics").text
        minute, listener = int(time.time()) // 60 * 60 - 60, pods["slurm-listener"].ports["slurm"]
        body = task_row(minute + 20, cpu=10) + task_row(minute + 40, cpu=15)
        signed = {"Authorization": f"Basic {base64.b64encode(b'slurm:slurm-password').decode()}"}
        assert post(listener, body) == 401
        assert post(listener, body, headers=signed) == 204
        assert pods["api"].get("http", "/api/v1/jobs").status_code == 401
        eventually(arrived, 60)
        for pod in pods.values():
            pod.service.stop()
    finally:
        for name, pod in pods.items():
            if hasattr(pod, "service"):
                pod.service.kill()
                print(f"--- {name}\n{pod.service.log}")
