"""Usage and sizing against what the real schedulers say and do."""

import json
import shlex
import time

import pytest

from deploy.local import CondorPool, Slurm
from tests.conftest import running
from tests.support.processes import batchscope, eventually

pytestmark = pytest.mark.slow

HOLD_MEMORY = "vec(my $held, 60 * 2**20 - 1, 8) = 1; sleep 5;"


def rows(*arguments):
    return [json.loads(line) for line in batchscope(*arguments, "--format", "jsonl").stdout.splitlines()]


@pytest.fixture(scope="module")
def cluster():
    # sreport ends at the nearest full hour, so it shows the present one only after half past.
    with running(Slurm(zone=f"UTC-0:{(31 - time.gmtime().tm_min) % 60}")) as server:
        (server.work / "load.pl").write_text(HOLD_MEMORY)
        (server.work / "load.pl").chmod(0o644)
        yield server


def poll(cluster, data):
    # The poller leaves the present second for the next poll.
    time.sleep(2)
    batchscope("run", "--slurm-jobs", "--once", "--data", data, env=cluster.environment)


def wait_for_queue(cluster, *filters, count):
    def check():
        assert len(cluster.run("squeue", "-h", "-r", "-o", "%i", *filters).split()) == count

    eventually(check, 120)


def test_usage_equals_sreport_by_user_and_account(cluster, tmp_path):
    one, other, *_ = (*cluster.users, cluster.administrator, cluster.administrator)
    cluster.add_account("physics", *{one, other})
    cluster.add_account("biology", other)
    cluster.submit("sleep 4", "-A", "physics", "-c3", user=one)
    cluster.submit("sleep 2", "-A", "physics", "-c2", "--array=0-2", user=other)
    cluster.submit("sleep 3; false", "-A", "biology", "-N2", "-n5", user=other)
    cluster.submit("sleep 3", "-A", "biology", "-c2", ":", "-A", "biology", "-c4", user=other)
    wait_for_queue(cluster, count=0)

    start, end = "now-2hours", "now+1hours"

    def compare():
        cluster.run("sacctmgr", "-i", "rollup", start, end)
        report = ("cluster", "AccountUtilizationByUser", f"start={start}", f"end={end}", "format=Login,Account,Used")
        lines = [line.split("|") for line in cluster.run("sreport", "-nP", "-t", "seconds", *report).splitlines()]
        theirs = {(user, account): int(seconds) for user, account, seconds in lines if user}
        poll(cluster, tmp_path)
        ours = rows("usage", "--by", "user,account", "--start", "2h", "--data", tmp_path)
        assert {account for _, account in theirs} == {"physics", "biology"}
        assert {(row["user"], row["account"]): round(row["core_hours"] * 3600) for row in ours} == theirs
        assert [sum(row[name] for row in ours) for name in ("jobs", "failed_jobs")] == [6, 1]

    eventually(compare, 60)


def test_the_scontrol_line_changes_the_waiting_elements_only(cluster, tmp_path):
    user = (*cluster.users, cluster.administrator)[0]
    cluster.add_account("sizing", user)
    script = "if [ $SLURM_ARRAY_TASK_ID -lt 10 ]; then perl load.pl; else sleep 600; fi"
    options = ("-A", "sizing", "--array=0-14", "--mem=4G", "-t", "600", "--hold")
    array = cluster.submit(script, *options, user=user)
    cluster.run("scontrol", "release", f"{array}_[0-9]")
    wait_for_queue(cluster, "-j", array, count=5)
    cluster.run("scontrol", "release", f"{array}_10")
    wait_for_queue(cluster, "-j", array, "-t", "R", count=1)

    def sized():
        poll(cluster, tmp_path)
        [found] = rows("size", array, "--data", tmp_path)
        assert (found["completed"], found["running"], found["waiting"]) == (10, 1, 4)
        return found

    found = eventually(sized, 60)
    assert 60 * 2**20 < found["most_peak_memory_bytes"] < found["advised_memory_bytes"] <= 2**29
    assert found["advised_time_limit_seconds"] == 600
    # This one starts after the line was made.
    cluster.run("scontrol", "release", f"{array}_11")
    wait_for_queue(cluster, "-j", array, "-t", "R", count=2)
    cluster.run(*shlex.split(found["command"]), user=user, check=False)
    smaller = f"{found['advised_memory_bytes'] / 2**20:.0f}M,10:00:00"
    requests = dict(line.split() for line in cluster.run("squeue", "-hr", "-j", array, "-o", "%K %m,%l").splitlines())
    assert requests == {"10": "4G,10:00:00", "11": "4G,10:00:00", "12": smaller, "13": smaller, "14": smaller}
    cluster.run("scancel", array)


def test_the_scontrol_line_for_fewer_cores_is_one_that_slurm_follows(cluster, tmp_path):
    """Advice on cores needs members of ten minutes, so those that have ended are made up."""
    array = cluster.submit("sleep 600", "--array=5-6", "-c8", "--mem-per-cpu=500M", "-t", "600", "--hold")
    poll(cluster, tmp_path)
    now, owner = int(time.time()), cluster.administrator
    header = "JobIDRaw|JobID|User|State|Submit|Start|End|NodeList|AllocTRES|TotalCPU\n"
    ended = f"{owner}|COMPLETED|{now - 3600}|{now - 3600}|{now}|node01|cpu=8,mem=4000M,node=1|01:30:00\n"
    (tmp_path / "sacct").write_text(header + "".join(f"{90000 + n}|{array}_{n}|{ended}" for n in range(5)))
    batchscope("run", tmp_path / "sacct", "--data", tmp_path)
    [found] = rows("size", array, "--data", tmp_path)
    cluster.run(*shlex.split(found["command"]))
    cluster.run("scontrol", "release", array)
    wait_for_queue(cluster, "-j", array, "-t", "R", count=2)
    given = cluster.run("squeue", "-h", "-j", array, "-O", "tres-alloc:100").split()
    assert [each.split(",")[:2] for each in given] == [["cpu=2", "mem=4000M"]] * 2
    cluster.run("scancel", array)


def test_on_a_pool_usage_equals_the_history_and_the_qedit_line_changes_the_idle_jobs_only(tmp_path):
    with running(CondorPool(["NEGOTIATOR_INTERVAL = 2", "STARTER_UPDATE_INTERVAL = 1"])) as pool:
        (pool.work / "load.pl").write_text(HOLD_MEMORY)
        (pool.work / "load.pl").chmod(0o644)
        pool.run(
            "condor_submit",
            stdin="executable = /usr/bin/perl\ntransfer_executable = false\nrequest_memory = 1024\n"
            f"arguments = {pool.work}/load.pl\nqueue 5\narguments = -e sleep(600)\nqueue\n"
            'requirements = Machine == "nowhere"\nqueue 2\n',
        )
        pool.run("condor_submit", user="bob", stdin="executable = /bin/sleep\narguments = 2\nrequest_cpus = 2\nqueue\n")

        def ask(tool, *attributes):
            return [line.split() for line in pool.run(*tool.split(), "-af", *attributes).stdout.splitlines()]

        def sized():
            assert len(ask("condor_history", "Owner")) == 6
            batchscope("run", "--pool", pool.address, "--once", "--data", tmp_path, env=pool.env())
            [found] = rows("size", "1", "--data", tmp_path)
            assert (found["completed"], found["running"], found["waiting"]) == (5, 1, 2)
            return found

        found = eventually(sized, 240)
        pool.run(*shlex.split(found["command"]))
        smaller = f"{found['advised_memory_bytes'] / 2**20:.0f}"
        assert ask("condor_q -all", "ProcId", "RequestMemory") == [["5", "1024"], ["6", smaller], ["7", smaller]]
        assert int(smaller) < 1024

        theirs = {"alice": 0.0, "bob": 0.0}
        for owner, seconds in ask("condor_history", "Owner", "RemoteWallClockTime*CpusProvisioned"):
            theirs[owner] += float(seconds)
        ours = rows("usage", "--by", "user", "--status", "completed", "--data", tmp_path)
        assert {row["user"]: row["core_hours"] * 3600 for row in ours} == pytest.approx(theirs, abs=0.01)
