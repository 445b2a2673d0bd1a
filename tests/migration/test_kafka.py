"""Indices that the release wrote, migrated by the consumer while things go wrong."""

import httpx

from tests.support.processes import eventually
from tests.support.release import release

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
