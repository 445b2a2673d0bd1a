"""Jobs of known load on a real Slurm with accounting.

The loads are in CPU seconds and in memory that is held across several samples, so a busy machine only slows them.
"""

import json
import os
import pwd
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

from batchscope.producers.slurm.jobs import accounting
from batchscope.producers.slurm.jobs.accounting import DAY
from batchscope.schemas.dead_letters import DeadLetter
from tests.deploy.local.test_servers import assert_listens_on_loopback_only
from tests.support import processes
from tests.support.condor import only
from tests.support.processes import COMMAND, Service, batchscope, eventually
from tests.support.slurm_jobs import MIB, jobs_in, poll_once

# load.pl CPU_SECONDS MIB [STEPS]. With STEPS, it holds its memory until that many steps of its job hold theirs.
LOAD = """
my ($seconds, $mib, $steps) = @ARGV;
vec(my $held, $mib * 2**20 - 1, 8) = 1;
while (1) { my ($user, $system) = times; last if $user + $system >= $seconds }
mkdir "ready.$ENV{SLURM_JOB_ID}.$$";
sleep 1 while (() = glob "ready.$ENV{SLURM_JOB_ID}.*") < $steps;
sleep 6;
"""
# A line break, and then a row for each of the layouts that release 0.1.0 polled with.
HOSTILE = (
    "x\n999|999|victim|victim|lab|batch|COMPLETED|{0}|{0}|{0}|0|node01|cpu=64|cpu=64|1G|0:0|00:00:00||forged"
    "\n998|998|N/A|victim|victim|lab|batch|RUNNING|{0}|{0}|N/A|node01|64|1G|N/A|cpu=64|0|0:0|forged"
).format(int(time.time()))


def program(*changes):
    """The product, after these assignments to its constants."""
    modules = "from batchscope.producers.slurm.jobs import accounting, poll"
    return [
        sys.executable,
        "-c",
        "; ".join([modules, *changes, "import runpy; runpy.run_module('batchscope', run_name='__main__')"]),
    ]


def listed(data):
    lines = batchscope("jobs", "--all", "--limit", 1000, "--format", "jsonl", "--data", data).stdout.splitlines()
    return [json.loads(line) for line in lines]


def accounted(slurm, job, column):
    return slurm.run("sacct", "-n", "-P", "-X", "-D", "-j", job, "-o", column).split()


def wait_until_ended(slurm, *jobs):
    """With every step in the database."""

    def ended():
        rows = [
            line.split("|") for line in slurm.run("sacct", "-nP", "-j", ",".join(jobs), "-o", "JobIDRaw,End").split()
        ]
        assert set(jobs) <= {job for job, _ in rows}
        assert all(end.isdecimal() and int(end) < time.time() - 2 for _, end in rows)
        assert not slurm.run("squeue", "-h", "-j", ",".join(jobs))

    eventually(ended, 300)


def submit_all(slurm, user):
    script = slurm.work / "load.pl"
    script.write_text(LOAD)
    script.chmod(0o644)
    slurm.add_account("physics", user)

    def submit(name, text, *options):
        return slurm.submit(text.replace("LOAD", f"perl {script}"), "-J", name, "-A", "physics", *options, user=user)

    return SimpleNamespace(
        timeout=submit("timeout", "srun LOAD 1 80; sleep 600", "-t", "1"),
        in_turn=submit("in turn", "srun LOAD 2 300; srun LOAD 1 100; sleep 20", "-c2", "--mem=1G"),
        side_by_side=submit(
            "side by side",
            "for i in 1 2; do srun -n1 --exact --mem=400M LOAD 1 200 2 & done; wait",
            "-n2",
            "-N1",
            "--mem=1G",
        ),
        array=submit("array", "LOAD 1 $((60 + 60 * SLURM_ARRAY_TASK_ID))", "--array=0-2", "--mem=500M"),
        het=submit(
            "het",
            "srun --het-group=0 LOAD 1 80 & srun --het-group=1 LOAD 2 160; wait",
            *("-c2", "--mem=1G", ":", "-J", "het", "-A", "physics", "-c4", "--mem=2G"),
        ),
        requeued=submit(
            "requeued",
            'if [ "$SLURM_RESTART_COUNT" ]; then srun LOAD 1 70; '
            "else srun LOAD 2 140; scontrol requeue $SLURM_JOB_ID; sleep 600; fi",
            *("--requeue", "--mem=500M"),
        ),
        hostile=submit(HOSTILE, "LOAD 1 50", "-o", "/dev/null"),
        never_started=submit("never started", "true", "--hold"),
    )


@pytest.fixture(scope="module")
def ran(slurm, tmp_path_factory):
    """The jobs, once they have ended under the eyes of a poller."""
    folder, user = tmp_path_factory.mktemp("polled"), (*slurm.users, slurm.administrator)[0]
    # Minutes become seconds, so that these short jobs too have steps that ended before a poll's window.
    quick = program("poll.MINUTE = 5", "accounting.OVERLAP_SECONDS = 5")
    env = slurm.environment | {"BATCHSCOPE_PUBLISH_SECONDS": "0.5"}
    poller = Service(["run", "--slurm-jobs", "--data", folder / "data"], env, folder / "log", quick)
    try:
        poller.wait_for("Backfill from sacct")
        jobs = submit_all(slurm, user)
        slurm.run("scancel", jobs.never_started)

        def waits_again():
            assert accounted(slurm, jobs.requeued, "State")[:1] == ["REQUEUED"]
            assert slurm.run("squeue", "-h", "-j", jobs.requeued, "-o", "%T") == "PENDING\n"

        eventually(waits_again, 300)
        # Slurm would wait for two minutes. A run that starts in the second of the requeue fails, because the node
        # has revoked the job's credential for all of that second.
        time.sleep(2)
        slurm.run("scontrol", "update", f"job={jobs.requeued}", "StartTime=now")
        wait_until_ended(slurm, *vars(jobs).values())
        # Records are read in order, so this one comes after all that was still on its way.
        last = slurm.submit("true")

        def has_read_all():
            assert (last, "accounting") in {(run["job"], run["source"]) for run in listed(folder / "data")}

        eventually(has_read_all)
        poller.stop()
    finally:
        poller.kill()
    assert "ERROR" not in poller.log
    return SimpleNamespace(jobs=jobs, user=user, polled=folder / "data")


@pytest.fixture(scope="module")
def only_sacct(slurm, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bin")
    (folder / "sacct").symlink_to(slurm.bin / "sacct")
    return slurm.environment | {"PATH": str(folder)}


@pytest.fixture(scope="module")
def backfilled(slurm, ran, only_sacct, tmp_path_factory):
    """Two days later, with the border of two days just before the end of the job whose steps ran in turn."""
    data, [end] = tmp_path_factory.mktemp("backfilled"), accounted(slurm, ran.jobs.in_turn, "End")
    later = program(f"accounting._last_second = lambda: {int(end) - 2 + 2 * DAY}")
    for days, has_jobs in (1, False), (3, True):
        env = os.environ | only_sacct | {"BATCHSCOPE_SLURM_JOBS_BACKFILL_DAYS": str(days)}
        subprocess.run([*later, "run", "--slurm-jobs", "--once", "--data", data], env=env, check=True, timeout=240)
        assert bool(listed(data)) == has_jobs
    return data


@pytest.fixture(scope="module", params=["polled", "backfilled"])
def runs(request, ran):
    """By a job's name, its runs in the order of their ids and starts."""
    found = {}
    every = listed(ran.polled if request.param == "polled" else request.getfixturevalue("backfilled"))
    for run in sorted(every, key=lambda run: (int(run["job"]), run.get("started_at") or 0)):
        found.setdefault(run["name"], []).append(run)
    return found


def assert_used(run, cpu_seconds, mib):
    """The shell, srun and perl add a little."""
    assert run["source"] == "accounting"
    assert cpu_seconds - 0.1 <= run["cpu_seconds"] <= cpu_seconds + 0.8
    assert mib <= run["peak_memory_bytes"] / MIB <= mib + 45


def test_the_cluster_listens_on_loopback_only(slurm):
    assert_listens_on_loopback_only(slurm)


def test_steps_in_turn_add_their_cpu_time_and_not_their_memory(runs, ran):
    [run] = runs["in turn"]
    assert_used(run, 2 + 1, 300)
    assert (run["job"], run["user"], run["account"], run["status"]) == (
        ran.jobs.in_turn,
        ran.user,
        "physics",
        "completed",
    )
    assert (run["request_cpus"], run["request_memory_bytes"], run["qos"]) == (2, 1024 * MIB, "normal")


def test_steps_side_by_side_add_their_memory(runs):
    [run] = runs["side by side"]
    assert_used(run, 1 + 1, 200 + 200)


def test_each_element_of_an_array_has_its_own_load(runs, ran):
    elements = {run["array_id"]: run for run in runs["array"]}
    assert sorted(run["array_id"] for run in runs["array"]) == [f"{ran.jobs.array}_{index}" for index in range(3)]
    for index, mib in enumerate((60, 120, 180)):
        assert_used(elements[f"{ran.jobs.array}_{index}"], 1, mib)


def test_each_part_of_a_heterogeneous_job_has_its_own_load(runs, ran):
    first, second = runs["het"]
    assert_used(first, 1, 80)
    assert_used(second, 2, 160)
    parts = [(run["het_job"], run["het_offset"], run["request_cpus"]) for run in (first, second)]
    assert parts == [(ran.jobs.het, 0, 2), (ran.jobs.het, 1, 4)]


def test_each_run_of_a_requeued_job_has_its_own_load(runs):
    first, second = runs["requeued"]
    assert [(run["run"], run["status"]) for run in (first, second)] == [(0, "requeued"), (1, "completed")]
    assert_used(first, 2, 140)
    assert_used(second, 1, 70)


def test_a_job_that_timed_out_keeps_the_step_that_ended_long_before(runs):
    [run] = runs["timeout"]
    assert (run["status"], run["time_limit_seconds"]) == ("timeout", 60)
    assert run["wall_seconds"] >= 60
    assert_used(run, 1, 80)


def test_a_job_that_never_started_has_no_use(runs):
    [run] = runs["never started"]
    assert (run["status"], run["source"]) == ("cancelled", "accounting")
    assert [run.get(field) for field in ("started_at", "cpu_seconds", "peak_memory_bytes")] == [None] * 3


def test_a_hostile_name_comes_back_whole_and_forges_nothing(runs, ran):
    [run] = runs[HOSTILE]
    assert (run["job"], run["user"]) == (ran.jobs.hostile, ran.user)
    assert_used(run, 1, 50)
    assert "victim" not in {run["user"] for some in runs.values() for run in some}


def test_a_run_has_its_sluid_where_sacct_knows_of_them(runs, slurm):
    [run] = runs["in turn"]
    expected = [None] if slurm.version == "22.05" else accounted(slurm, run["job"], "SLUID")
    assert [run.get("sluid")] == expected


def test_the_queue_says_why_a_job_waits_whatever_its_name(slurm, monkeypatch):
    for name, value in slurm.environment.items():
        monkeypatch.setenv(name, value)
    job = slurm.submit("true", "--hold", "-t", "90", "-N2", "-J", HOSTILE)
    items = poll_once()
    slurm.run("scancel", job)
    held = jobs_in(items)[job]
    assert (held.name, held.pending_reason) == (HOSTILE, "JobHeldUser")
    assert (held.qos, held.time_limit_seconds, held.cpus) == ("normal", 90 * 60, 2)
    assert only(DeadLetter, items) == []
    assert "victim" not in {run.user for run in jobs_in(items).values()}


def test_a_record_that_waited_out_an_outage_of_slurmdbd_is_read(slurm, only_sacct, monkeypatch):
    for name, value in only_sacct.items():
        monkeypatch.setenv(name, value)
    saved = {}
    poll_once(saved)
    slurm.stop_accounting()
    try:
        job = slurm.submit("true")

        def has_ended():
            assert slurm.run("squeue", "-h", "-t", "all", "-j", job, "-o", "%T") == "COMPLETED\n"

        eventually(has_ended)
        [failure] = only(DeadLetter, poll_once(saved))
        assert failure.origin == "sacct"
        # A real controller takes a while to send what it has kept. This one is paused for that time.
        os.kill(slurm.controller_pid, signal.SIGSTOP)
    finally:
        slurm.start_accounting()
    try:
        monkeypatch.setattr(accounting, "_last_second", lambda: int(time.time()) + 30 * 60)
        too_early = poll_once(saved)
    finally:
        os.kill(slurm.controller_pid, signal.SIGCONT)
    assert only(DeadLetter, too_early) == []
    assert job not in jobs_in(too_early)
    wait_until_ended(slurm, job)
    assert jobs_in(poll_once(saved))[job].state == "completed"


def test_a_user_from_whom_jobs_are_hidden_is_told_so_and_the_fix_works(slurm, ran, tmp_path):
    become, user = processes.as_user("games"), pwd.getpwnam("games")
    slurm.add_account("monitoring", user.pw_name)
    os.chown(tmp_path, user.pw_uid, user.pw_gid)

    def as_user(*arguments):
        env = os.environ | slurm.environment
        return subprocess.run([*become, *COMMAND, *arguments], env=env, capture_output=True, text=True, timeout=240)

    def poll(data):
        done = as_user("run", "--slurm-jobs", "--once", "--data", data)
        assert done.returncode == 0, done.stderr
        return done.stderr, ran.jobs.in_turn in {run["job"] for run in listed(data)}

    fix = "sacctmgr modify user games set AdminLevel=Operator"
    log, sees_others = poll(tmp_path / "before")
    assert not sees_others
    doctor = as_user("doctor")
    assert doctor.returncode == 1
    for said in (log, doctor.stdout, as_user("doctor", "slurm").stdout):
        assert "slurm.conf and slurmdbd.conf" in said
        assert "PrivateData=jobs hides other users' jobs from games" in said
        assert fix in said

    slurm.run(*fix.split(), "-i")
    log, sees_others = poll(tmp_path / "after")
    assert sees_others
    assert "PrivateData" not in log
    assert as_user("doctor").returncode == 0
