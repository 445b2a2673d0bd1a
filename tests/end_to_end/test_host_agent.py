"""`produce host` against a real pool and a real broker."""

import time

import pytest

from batchscope.schemas import topics
from deploy.local import Kafka
from tests.support.processes import eventually

MIB = 2**20
# Three children, one after another, each use 1 s of CPU and move 20 MiB each way. Then the job holds 150 MiB.
LOAD = """
for (1 .. 3) {
    if (fork) { wait; next }
    open my $in, "<", "/dev/zero"; open my $out, ">", "/dev/null";
    for (1 .. 20) { sysread $in, my $block, 2**20; syswrite $out, $block }
    while (1) { my ($user, $system) = times; exit if $user + $system >= 1 }
}
vec(my $held, 150 * 2**20 - 1, 8) = 1;
sleep 4;
"""
EVERY_SECOND = {"BATCHSCOPE_HOST_SAMPLE_SECONDS": "1"}


def series_of(site, family, **wanted):
    batches = [batch for batch in site.records(topics.SAMPLES) if batch.family == family]
    return [series for batch in batches for series in batch.series if wanted.items() <= series.dimensions.items()]


def values_of(found, metric):
    return [value for series in found for value in series.values.get(metric, ())]


def test_the_known_load_of_a_job_is_recovered_beside_an_idle_one(deploy, kafka, condor_pool, prefix):
    site = deploy(kafka=kafka.bootstrap)
    agent = site.start("produce", "host", "--group", "g", "--data-disk", site.folder, env=EVERY_SECOND)
    agent.wait_for("Sampling")
    script = condor_pool.work / f"{prefix}.pl"
    script.write_text(LOAD)
    script.chmod(0o644)
    submit = (
        "transfer_executable = false\n"
        f"executable = /usr/bin/perl\narguments = {script}\nqueue\n"
        "executable = /bin/sleep\narguments = 4\nqueue\n"
    )
    # A line for each cluster, such as "2.0 - 2.0". Another executable starts a new one.
    ids = [
        line.split()[0] for line in condor_pool.run("condor_submit", "-terse", "-", stdin=submit).stdout.splitlines()
    ]
    schedd = condor_pool.run("condor_status", "-schedd", "-af", "Name").stdout.strip()

    def ended():
        assert not condor_pool.run("condor_q", *ids, "-af", "ProcId").stdout

    eventually(ended)
    agent.stop()

    busy, idle = (series_of(site, "task", job=f"{job}@{schedd}") for job in ids)
    assert sum(values_of(busy, "task.cpu_seconds")) == pytest.approx(3.25, abs=0.3)
    assert sum(values_of(busy, "task.read_bytes")) == pytest.approx(60 * MIB, rel=0.02)
    assert sum(values_of(busy, "task.write_bytes")) == pytest.approx(60 * MIB, rel=0.02)
    assert 150 * MIB < max(values_of(busy, "task.rss_bytes")) < 165 * MIB
    assert max(values_of(idle, "task.rss_bytes")) < 10 * MIB
    assert sum(values_of(idle, "task.cpu_seconds")) < 0.2

    node = {series.seconds[0]: series.values for series in series_of(site, "host", group="g")}
    shared = [s for s in series_of(site, "job_host", job=f"{ids[0]}@{schedd}") if s.seconds[0] in node]
    assert len(shared) >= 3
    for series in shared:
        assert len(series.values) == 6
        for name, column in series.values.items():
            assert column[0] == node[series.seconds[0]][name.removeprefix("job_")][0]


def test_it_samples_through_an_outage_at_its_start_and_a_later_one(deploy, start_server):
    broker = start_server(Kafka())
    site = deploy(kafka=broker.bootstrap, kafka_partitions=1)
    broker.kill()
    agent = site.start("produce", "host", env=EVERY_SECOND)
    agent.wait_for("Sampling")
    began = time.time()

    def delivered_until(moment):
        seconds = sorted(int(second) for series in series_of(site, "host") for second in series.seconds)
        assert seconds and seconds[-1] >= moment
        return seconds

    agent.wait_for("Waiting for it")
    broker.start()
    agent.wait_for("The server is back")
    eventually(lambda: delivered_until(began))
    broker.kill()
    time.sleep(2)
    broker.start()
    back = time.time()
    seconds = eventually(lambda: delivered_until(back))
    agent.stop()
    assert seconds[0] <= began + 2
    assert len(set(seconds)) == len(seconds)
    # A starved machine may miss one beat. An outage would take many.
    assert len(seconds) >= seconds[-1] - seconds[0] - 1
