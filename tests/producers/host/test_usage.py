import os

import pytest

from tests.support.host import MIB, FakeNode

HDF5 = "AcctGatherProfileType=acct_gather_profile/hdf5\n"


@pytest.fixture
def node(tmp_path):
    return FakeNode(tmp_path).start_agent()


def test_two_jobs_on_a_node_each_have_their_own_memory(node):
    # https://github.com/ClusterCockpit/cc-backend/issues/66
    node.stepd(10, "7.batch", mib=5)
    node.process(11, "a) b (c", 10, mib=100, environ="SLURM_JOB_ID=8\0")
    node.stepd(12, "7.0")
    node.process(13, "task", 12, mib=20)
    node.stepd(20, "8.batch")
    node.process(21, "task", 20, mib=700)
    node.process(30, "sshd", 1, mib=9000)
    assert {job: use["task.rss_bytes"] for job, use in node.sample().items()} == {"7": 120 * MIB, "8": 700 * MIB}


@pytest.mark.parametrize("late", [False, True])
def test_children_that_end_count_once(node, late):
    node.starter(10, "2.0", cpu=50)
    node.process(11, "sh", 10, cpu=1, read=10)
    node.process(12, "work", 11, cpu=6, read=600)
    uses = [node.sample()]
    node.end(12)
    if late:
        uses.append(node.sample())
    # The child went on to 8 s, and another of 3 s came and went unseen.
    node.process(11, "sh", 10, cpu=1, reaped=11, read=1110)
    uses += [node.sample(), node.sample()]
    assert sum(use["2.0@schedd"]["task.cpu_seconds"] for use in uses) == 12
    assert sum(use["2.0@schedd"]["task.read_bytes"] for use in uses) == 1110


def test_orphans_stay_in_the_job(node):
    node.starter(10, "2.0")
    node.process(11, "sh", 10, session=11)
    node.process(12, "daemon", 11, cpu=1, session=12)
    node.sample()
    node.process(12, "daemon", 1, cpu=5, session=12)
    node.process(13, "background", 1, cpu=2, session=11)
    assert node.sample()["2.0@schedd"]["task.cpu_seconds"] == 6


def test_a_restart_does_not_report_earlier_use_again(tmp_path):
    node = FakeNode(tmp_path)
    node.starter(10, "2.0")
    node.process(11, "work", 10, cpu=500)
    node.start_agent()
    node.process(11, "work", 10, cpu=505)
    use = node.sample()["2.0@schedd"]
    assert (use["task.cpu_seconds"], use["task.cpu_cores"]) == (5, 0.5)


@pytest.mark.parametrize(
    ("version", "job", "below"),
    [
        (2, "/system.slice/slurmstepd.scope/job_7", "/step_0/user/task_0"),
        (2, "/system.slice/n1_slurmstepd.scope/sEKNKTV3WPV500", "/step_batch/user/task_0"),
        (1, "/slurm/uid_1000/job_7", "/step_0/task_0"),
        (2, "/system.slice/htcondor/condor_var_lib_condor_execute_slot1_1@n1", ""),
        (1, "/htcondor/condor_var_lib_condor_execute_slot1_1@n1", ""),
    ],
)
@pytest.mark.parametrize("climb", ["", "/../..", "from beside it in system.slice"])
def test_a_cgroup_of_its_own_gives_cpu_and_memory(node, version, job, below, climb):
    node.stepd(10, "7.0") if "slurm" in job else node.starter(10, "7.0")
    path = "/.." + job.removeprefix("/system.slice") + below if "beside" in climb else climb + job + below
    membership = f"0::{path}\n" if version == 2 else f"4:memory:{path}\n2:cpu,cpuacct:{path}\n0::/\n"
    node.process(11, "work", 10, cpu=1, mib=1, cgroup=membership)
    found = []
    for seconds in (4, 11):
        if version == 2:
            node.write(f"sys/fs/cgroup{job}/cpu.stat", f"usage_usec {seconds}000000\nuser_usec 1\n")
            node.write(f"sys/fs/cgroup{job}/memory.stat", "anon 3000\nfile 90000\nfile_mapped 500\n")
        else:
            node.write(f"sys/fs/cgroup/cpuacct{job}/cpuacct.usage", f"{seconds}000000000\n")
            node.write(f"sys/fs/cgroup/memory{job}/memory.stat", "rss 0\ntotal_rss 3000\ntotal_mapped_file 500\n")
        (use,) = node.sample().values()
        found += [use["task.cpu_seconds"], use["task.rss_bytes"]]
    assert found == pytest.approx([4, 3500, 7, 3500])


def test_a_shared_cgroup_is_not_charged_to_the_job(node):
    node.starter(10, "2.0")
    node.process(11, "work", 10, cpu=1, cgroup="0::/user.slice/user@1000.service\n")
    node.write("sys/fs/cgroup/user.slice/user@1000.service/cpu.stat", "usage_usec 5000000\n")
    assert node.sample()["2.0@schedd"]["task.cpu_seconds"] == 1


@pytest.mark.parametrize(
    ("setting", "conf", "gather", "environ", "reported"),
    [
        ("auto", f"#{HDF5}", "", "SLURM_PROFILE=task\0", True),
        ("auto", HDF5, "ProfileHDF5Default=Energy", "", True),
        ("auto", HDF5, "profilehdf5default = Energy,Task", "", False),
        ("auto", HDF5, "", "SLURM_PROFILE=All\0", False),
        ("auto", "AcctGatherProfileType=acct_gather_profile/influxdb", "ProfileInfluxDBDefault=ALL", "", False),
        ("auto", "Include acct_gather.conf", HDF5 + "ProfileHDF5Default=Task", "", False),
        ("auto", "Include acct_*.conf", HDF5 + "ProfileHDF5Default=Task", "", False),
        ("auto", "Include /etc/slurm/acct_gather.conf", HDF5 + "ProfileHDF5Default=Energy", "", True),
        ("auto", "Include missing.conf", "", "", False),
        ("always", HDF5, "ProfileHDF5Default=Task", "", True),
        ("never", "", "", "", False),
    ],
)
def test_a_job_that_slurm_profiles_is_listed_without_its_own_use(tmp_path, setting, conf, gather, environ, reported):
    node = FakeNode(tmp_path).start_agent(host_slurm_usage=setting)
    node.stepd(10, "7.batch", conf, gather)
    node.process(11, "work", 10, cpu=1, environ=environ)
    assert bool(node.sample()["7"]) == reported
    assert bool(node.warnings) == ("missing" in conf)


@pytest.mark.parametrize(
    ("plugin", "open_file", "reported"),
    [
        ("hdf5", "/shared/profile/alice/7_0_node01.h5", False),
        ("hdf5", "/var/log/slurmd.log", True),
        ("influxdb", "/var/log/slurmd.log", False),
        ("none", "/var/log/slurmd.log", True),
    ],
)
def test_a_step_that_srun_profiles_has_nothing_in_its_environment(node, plugin, open_file, reported):
    node.stepd(10, "7.0", f"AcctGatherProfileType=acct_gather_profile/{plugin}")
    node.process(11, "work", 10, cpu=1)
    (node.folder / "proc/10/fd").mkdir()
    (node.folder / "proc/10/fd/6").symlink_to(open_file)
    assert bool(node.sample()["7"]) == reported
    assert bool(node.warnings) == (plugin == "influxdb")


@pytest.mark.parametrize("given", [{"cmdline": "slurmd\0-Df\0/opt/s.conf\0"}, {"environ": "SLURM_CONF=/opt/s.conf\0"}])
def test_the_configuration_is_the_one_that_slurmd_was_given(node, given):
    node.process(2, "slurmd", 1, **given)
    node.stepd(10, "7.batch", HDF5, "ProfileHDF5Default=Task")
    node.write("proc/10/root/opt/s.conf", "ClusterName=x")
    node.process(11, "work", 10, cpu=1)
    assert node.sample()["7"]["task.cpu_seconds"] == 1


def test_only_the_schedulers_own_supervisors_name_jobs(node):
    node.process(2, "slurmd", 1)
    node.stepd(10, "7.batch")
    node.starter(11, "2.0", parent=10, uid=1000, cpu=1)
    node.process(12, "sh", 10)
    node.stepd(20, "8.batch", uid=1000)
    assert list(node.sample()) == ["7"]


def test_a_docker_job_is_not_reported_as_idle(node):
    node.starter(10, "2.0", "WantDocker = true\n")
    node.process(11, "docker", 10)
    assert node.sample() == {"2.0@schedd": {}}


def test_an_ad_that_is_a_pipe_holds_nothing_up(node):
    node.starter(10, "2.0")
    node.starter(20, "3.0")
    (node.folder / "proc/10/cwd/.job.ad").unlink()
    os.mkfifo(node.folder / "proc/10/cwd/.job.ad")
    assert list(node.sample()) == ["3.0@schedd"]
