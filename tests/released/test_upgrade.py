"""The current worker and consumer take over from the release's, with input waiting at every stage."""

from contextlib import closing

import pytest

from tests.released.compare import assert_kept, freed
from tests.released.servers import documents, messages, unread, wait_until_read
from tests.support.processes import Deployment, eventually

# The release's consumer groups, and the topics that each reads.
WORKER = ("process", "samples", "ads", "history", "slurm-jobs", "workloads", "internal-partials")
CONSUMER = ("elasticsearch", "statistics", "ads", "history", "slurm-jobs", "workload-results")
JOB_INDICES = ("slurm-jobs", "condor-jobs", "condor-history", "condor-runs")
OTHER_INDICES = ("statistics", "condor-slots", "gpu-workloads", "gpu-kernels")
OTHER_TOPICS = ("samples", "ads", "history", "slurm-jobs", "workloads", "statistics", "pool-points", "workload-results")


def produce(program, site, inputs, part):
    for producer, paths in part.items():
        program.run("produce", producer, *paths, env=site.env | inputs.env, cwd=site.folder)


def finished_jobs(site):
    """The highest revision of each id."""
    best = {}
    for key, job in sorted(messages(site, "jobs"), key=lambda message: message[1]["revision"]):
        assert key == job["id"]
        best[key] = job
    return best


def released_fields(site, index):
    """`merged` was the release's working copy, and never declared."""
    return {
        key: {name: value for name, value in freed(body, "written_at", "sent_us").items() if name != "merged"}
        for key, body in documents(site, index).items()
    }


@pytest.fixture
def site(deploy, kafka, opensearch):
    return deploy(kafka=kafka.bootstrap, elasticsearch=opensearch.url, cluster="mypool")


@pytest.fixture
def untouched(old, inputs, kafka, opensearch, prefix, tmp_path_factory):
    """A site that stays on the release. One embedded run fills its indices, and a worker its `jobs` topic."""
    servers = {"kafka": kafka.bootstrap, "elasticsearch": opensearch.url, "cluster": "mypool"}
    with closing(Deployment(tmp_path_factory.mktemp("untouched"), f"{prefix}old", **servers)) as site:
        old.run("topics", env=site.env)
        worker = site.start("process", program=old.command)
        old.run("run", *inputs.everything, env=site.env | inputs.env, cwd=site.folder)
        whole = {name: [path for part in inputs.parts for path in part[name]] for name in ("slurm", "condor")}
        produce(old, site, inputs, whole)
        wait_until_read(site, *WORKER)
        worker.stop()
        yield site


def test_an_upgrade_with_input_in_flight_loses_and_refuses_nothing(old, new, site, untouched, inputs, old_answers):
    cache = ("--data", site.folder / "worker-cache")
    old.run("setup", env=site.env)
    worker = site.start("process", *cache, program=old.command)
    consumer = site.start("consume", "elasticsearch", program=old.command)
    produce(old, site, inputs, inputs.parts[0])
    wait_until_read(site, *WORKER)
    wait_until_read(site, *CONSUMER)
    consumer.stop()
    produce(old, site, inputs, inputs.parts[1])
    wait_until_read(site, *WORKER)
    worker.stop()
    produce(old, site, inputs, inputs.parts[2])
    assert all(unread(site, "process", topic) for topic in ("samples", "history", "slurm-jobs"))
    assert all(unread(site, "elasticsearch", topic) for topic in ("statistics", "history", "slurm-jobs"))

    caches = list(cache[1].glob("worker/minutes-*"))
    services = [site.start("process", *cache), site.start("consume", "elasticsearch")]
    indices = {index: released_fields(untouched, index) for index in JOB_INDICES + OTHER_INDICES}
    published = {key: freed(job, "revision") for key, job in finished_jobs(untouched).items()}
    assert published and all(indices.values())

    def as_without_an_upgrade():
        for index in JOB_INDICES:
            old_answers.assert_records_kept(indices[index], documents(site, index))
        for index in OTHER_INDICES:
            assert_kept({index: indices[index]}, {index: documents(site, index)})
        # A record that is not in totals may be new, since no sum changes by it.
        jobs = {key: job for key, job in finished_jobs(site).items() if job["in_totals"] or key in published}
        old_answers.assert_records_kept(published, jobs)
        store = ["--elasticsearch", site.env["BATCHSCOPE_ELASTICSEARCH"], "--prefix", site.prefix]
        old_answers.assert_given_by(new, store)

    eventually(as_without_an_upgrade, 180)
    # What the services still had in hand must not spoil it.
    for service in services:
        service.stop()
    as_without_an_upgrade()
    # After a rollback, the release would misread what has been added to its cache.
    assert [folder.exists() for folder in caches] == [False]
    assert messages(site, "dead-letters") == []
    assert all(messages(site, topic) for topic in OTHER_TOPICS)
