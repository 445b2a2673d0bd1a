import time

from tests.support.processes import eventually
from tests.support.reading import render, search


def test_a_submitted_job_appears_in_opensearch_and_in_graphite(deploy, condor_pool, kafka, opensearch, graphite):
    carbon = f"{graphite.host}:{graphite.pickle_port}"
    site = deploy(kafka=kafka.bootstrap, elasticsearch=opensearch.url, graphite=carbon, poll_seconds=2)
    services = [site.start("process"), site.start("consume", "elasticsearch"), site.start("consume", "graphite")]
    services.append(site.start("produce", "condor", "--pool", condor_pool.address, env=condor_pool.env()))
    user = site.prefix
    description = "executable = /bin/sleep\narguments = 600\nrequest_memory = 64\nqueue\n"
    condor_pool.run("condor_submit", user=user, stdin=description)

    def running_everywhere():
        documents = search(opensearch.url, f"{site.prefix}-condor-jobs-*", f"user:{user} AND status:running")
        assert [document["request_memory_bytes"] for document in documents] == [64 * 2**20]
        path, now = f"clusters.{site.prefix}.jobs.users.{user}.running.totals.count", int(time.time())
        assert 1 in render(graphite, path, now - 300, now).get(path, {}).values()

    try:
        eventually(running_everywhere)
    finally:
        condor_pool.run("condor_rm", user, user=user)
    for service in services:
        service.stop()
