"""The ledger in both forms, and everything that reads it."""

import json
import shutil
import time
from dataclasses import replace

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient
from msgspec import structs

from batchscope import demo, embedded
from batchscope.producers.inputs import Inputs
from batchscope.runtime.kafka import admin, client
from batchscope.runtime.kafka.publisher import Publisher
from batchscope.runtime.kafka.reader import Reader
from batchscope.runtime.settings import Settings
from batchscope.schemas import topics
from batchscope.schemas.dead_letters import DeadLetter
from batchscope.schemas.jobs import FinishedJob
from batchscope.schemas.slurm_jobs import SlurmJob, SlurmJobBatch
from batchscope.schemas.stream import RawRecord
from tests.support.minutes import Sample, batch_of
from tests.support.processes import eventually
from tests.support.reading import command, search
from tests.support.slurm_jobs import LISTINGS
from tests.support.web import serving

METRICS = ("task.cpu_seconds", "task.cpu_cores", "task.rss_bytes")


def latest(records):
    return {record.id: record for record in sorted(records, key=lambda record: record.revision)}


def plain(record, names=None):
    """What is known of it, as JSON has it."""
    fields = record if isinstance(record, dict) else structs.asdict(record)
    known = {name: list(value) if isinstance(value, tuple) else value for name, value in fields.items()}
    return {name: value for name, value in known.items() if value not in (None, []) and name in (names or known)}


def listed(http):
    page = http.get("/api/v1/jobs", params={"limit": 1000}).json()
    assert page["next_token"] is None
    return {job["id"]: plain(job) for job in page["jobs"]}


def test_both_forms_and_every_reader_agree_about_every_job(deploy, kafka, opensearch, shared_data, tmp_path):
    site = deploy(kafka=kafka.bootstrap, elasticsearch=opensearch.url)
    site.start("process"), site.start("consume", "elasticsearch")
    captures = [shared_data / "condor" / name for name in ("queue.long", "history.long", "epochs.long")]
    captures += [shared_data / "slurm/profile", *sorted(shared_data.glob("slurm/cli/squeue*.json"))]
    settings = Settings(data=tmp_path / "embedded", cluster=demo.CLUSTER, slurm_gpu_accounting=True)
    sources = [
        demo.records(tmp_path, settings),
        *Inputs(paths=captures).sources(replace(settings, cluster="real"), lambda _: None),
        *Inputs(paths=sorted(LISTINGS.glob("s[aq]*ed.*"))).sources(replace(settings, cluster="other"), lambda _: None),
    ]
    items = [item for source in sources for item in source if isinstance(item, RawRecord | DeadLetter)]
    # Other samples do not reach the ledger, and would take OpenSearch long to index.
    records = [item for item in items if isinstance(item, RawRecord) and getattr(item, "family", "task") == "task"]
    publisher = Publisher(site.settings, admin.ensure_topics(site.settings), retry=False)
    for record in records:
        publisher.send(record)
    publisher.confirm()
    assert embedded.run(settings, lambda _: [iter(records)]) == []
    site.wait_until_read("process", topics.SAMPLES, topics.ADS, topics.HISTORY, topics.SLURM_JOBS, topics.JOB_FACTS)

    store = ("--elasticsearch", opensearch.url, "--prefix", site.prefix)
    with serving("--data", settings.data) as of_folder, serving(*store) as of_server:
        expected = listed(of_folder)
        assert len(expected) > 250
        assert {(job["scheduler"], "from_samples" in job) for job in expected.values()} == {
            (scheduler, sampled) for scheduler in ("slurm", "htcondor") for sampled in (True, False)
        }

        def same():
            found = listed(of_server)
            assert found.keys() == expected.keys()
            for id_, job in found.items():
                assert job == {
                    k: pytest.approx(v, rel=1e-9) if type(v) is float else v for k, v in expected[id_].items()
                }
            return found

        jobs = eventually(same, 180)
        for job in jobs.values():
            asked = {"cluster": job["cluster"], "run": job.get("run"), "submitted": job.get("submitted_at")}
            report = of_folder.get(f"/api/v1/jobs/{job['job']}", params=plain(asked)).json()
            # A report also gives an HTCondor job the number of its only run.
            reported = report["run"] if job["scheduler"] == "slurm" else report["job"] | {"run": None}
            assert plain(reported) == expected[job["id"]]

    ledger = latest(site.records(topics.LEDGER))
    assert {id_: plain(job) for id_, job in ledger.items() if job.in_totals} == jobs
    finished = latest(site.records(topics.JOBS))
    assert {id_ for id_, job in jobs.items() if job["source"] in ("history", "accounting")} <= finished.keys()
    assert not any(ledger[id_].is_queued for id_ in finished)
    for id_, job in finished.items():
        assert plain(job) == plain(ledger[id_], FinishedJob.__struct_fields__)
    printed = command("jobs", "--all", "--limit", 1000, "--format", "jsonl", *store).splitlines()
    untimed = [name for name in structs.asdict(next(iter(ledger.values()))) if not name.endswith("_at")]
    assert {job["id"]: plain(job, untimed) for job in map(json.loads, printed)} == {
        id_: plain(job, untimed) for id_, job in jobs.items()
    }
    figures = ("cluster", "job", "run", "status", "user", "core_hours", "cpu_seconds", "wasted_core_hours")
    documents = [plain(document, figures) for document in search(opensearch.url, f"{site.prefix}-slurm-jobs-v1")]
    slurm = [plain(job, figures) for job in jobs.values() if job["scheduler"] == "slurm"]
    assert sorted(sorted(each.items()) for each in documents) == sorted(sorted(each.items()) for each in slurm)
    assert site.records(topics.DEAD_LETTERS) == []


def test_a_run_that_outlasts_the_changelogs_retention_survives_a_lost_disk(deploy, kafka, tmp_path):
    site = deploy(kafka=kafka.bootstrap, kafka_partitions=1, horizon_days=6 / 86400, publish_seconds=0.2)
    publisher = Publisher(site.settings, admin.ensure_topics(site.settings), retry=False)
    start = int(time.time()) // 3600 * 3600 - 7200
    known = {"id": "7", "cpus": 4, "nodes": "n1", "submitted_at": start, "started_at": start}
    publisher.send(SlurmJobBatch("c", start + 60, [SlurmJob(state="running", user="ana", name="long", **known)]))
    for second in range(start, start + 7200, 60):
        for metric in METRICS:
            publisher.send(batch_of(Sample(("c", "7", "0", "n1", "0"), second, metric, 1)))
    publisher.confirm()
    worker = site.start("process", "--data", tmp_path / "worker")

    def record():
        return latest(site.records(topics.LEDGER)).get(f"c/7#{start}")

    def measured():
        assert record() and record().cpu_seconds == 120

    eventually(measured)
    # Kafka deletes by the segment and by its own timer, so its retention is applied here by hand.
    changelog, reader = topics.JOB_STATE.full_name(site.prefix), Reader(site.settings, "test")
    old = reader.bounds(changelog, 0)[1]
    connection = AdminClient(client.config(site.settings))
    for deleted in connection.delete_records([TopicPartition(changelog, 0, old)]).values():
        deleted.result()

    def renewed():
        assert reader.bounds(changelog, 0)[1] >= old + 2

    eventually(renewed)
    reader.close()
    site.wait_until_read("process", topics.SAMPLES, topics.SLURM_JOBS, topics.JOB_FACTS)
    worker.kill()
    shutil.rmtree(tmp_path / "worker")
    publisher.send(SlurmJobBatch("c", start + 7200, [SlurmJob(state="completed", ended_at=start + 7199, **known)]))
    publisher.confirm()
    site.start("process", "--data", tmp_path / "worker")

    def whole():
        assert (record().status, record().user, record().name, record().cpu_seconds) == (
            "completed",
            "ana",
            "long",
            120,
        )

    eventually(whole)
