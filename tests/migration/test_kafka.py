"""Indices that the release wrote, migrated by the consumer while things go wrong."""

import httpx

from batchscope.migration import source
from batchscope.producers import stored
from batchscope.schemas.collections.condor import RUNS
from batchscope.schemas.job_facts import JobFacts
from tests.support.condor import only
from tests.support.processes import eventually
from tests.support.release import release
from tests.support.stores import rest, search_store

JOBS, T0 = 3000, 1_700_000_000


def test_a_migration_survives_a_kill_and_a_full_disk_and_a_repair_changes_no_figure(deploy, kafka, opensearch):
    site = deploy(kafka=kafka.bootstrap, elasticsearch=opensearch.url)
    rows = [f"{job}|ana|COMPLETED|{T0}|{T0}|{T0 + 3600}|cpu={job % 7 + 1}|n1\n" for job in range(1, JOBS + 1)]
    (site.folder / "sacct.txt").write_text("JobIDRaw|User|State|Submit|Start|End|AllocTRES|NodeList\n" + "".join(rows))
    release("run", "sacct.txt", env=site.env, cwd=site.folder)

    def totals(index):
        sums = {"hours": {"sum": {"field": "core_hours"}}, "lowest": {"min": {"field": "revision"}}}
        asked = {"size": 0, "track_total_hits": True, "aggs": sums}
        answer = httpx.post(f"{opensearch.url}/{site.prefix}-{index}-v1/_search", json=asked, timeout=60)
        assert answer.status_code == 200, answer.text
        found = answer.json()
        assert found["hits"]["total"]["value"] == JOBS
        assert found["aggregations"]["hours"]["value"] == sum(job % 7 + 1 for job in range(1, JOBS + 1))
        return found["aggregations"]["lowest"]["value"]

    def disk_is_full(full):
        block = {"index.blocks.read_only_allow_delete": full}
        httpx.put(f"{opensearch.url}/{site.prefix}-*/_settings", json=block, timeout=60).raise_for_status()

    first = site.start("consume", "elasticsearch")
    first.wait_for("bringing jobs into the ledger")
    first.kill()
    disk_is_full(True)
    worker, second = site.start("process"), site.start("consume", "elasticsearch")
    second.wait_for("Waiting for it")
    disk_is_full(None)
    second.wait_for("all jobs are in the ledger")
    revision = eventually(lambda: totals("ledger"))

    site.run("repair", "--kafka", kafka.bootstrap)

    def repaired():
        assert totals("ledger") > revision

    eventually(repaired)
    totals("slurm-jobs")
    for service in (worker, second):
        service.stop()


def test_what_a_consumer_wrote_a_moment_ago_is_migrated_too(opensearch, prefix, shared_data, tmp_path):
    servers = ["--elasticsearch", opensearch.url, "--data", tmp_path]
    release("run", shared_data / "condor/epoch_history.raw", *servers, "--prefix", f"{prefix}old")
    with search_store(opensearch.url, f"{prefix}old") as old, search_store(opensearch.url, prefix) as consumer:
        first, *others = old.find(RUNS, {})
        consumer.put(RUNS, [first])
        # The server's own refresh, which comes each second, stays away.
        rest(f"{opensearch.url}/{prefix}-*/_settings", "PUT", {"index.refresh_interval": "-1"})
        consumer.put(RUNS, others)
        with search_store(opensearch.url, prefix) as store:
            batches = only(JobFacts, list(source.migrate(store, stored.BEFORE_THE_LEDGER, settle=lambda: None)))
    assert others and sum(len(batch.facts) for batch in batches) == 1 + len(others)
