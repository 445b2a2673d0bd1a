"""Jobs on real schedulers, with stand-in GPUs. One keeps its GPU busy, and the other never opens its own."""

import json
import stat
import tempfile
from pathlib import Path

import pytest

from deploy.local import CondorPool, Slurm
from deploy.local.gpus import GIB, StandInGpus
from tests.conftest import running
from tests.support.processes import Service, batchscope, eventually

# An agent sees every job on the machine, so the two must not run at once.
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("gpus")]

# use.sh GPU SECONDS
USE = "cd {folder}/$1; echo $$ > pids; echo 75 > new; mv new busy; echo {used} > new; mv new used; exec sleep $2\n"


@pytest.fixture
def gpus(nvml_library):
    with tempfile.TemporaryDirectory() as name:
        made = StandInGpus(Path(name), nvml_library, 2)
        (made.folder / "use.sh").write_text(USE.format(folder=name, used=10 * GIB))
        for path in (made.folder, *made.folder.rglob("*")):
            path.chmod(0o777)
        yield made


def assert_each_has_its_own(gpus, folder, flags, environment, submit):
    env = environment | gpus.environment | {"BATCHSCOPE_HOST_SAMPLE_SECONDS": "1", "BATCHSCOPE_PUBLISH_SECONDS": "0.5"}
    agent = Service(["run", "--host", "--data", folder / "data"], env, folder / "log")
    try:
        agent.wait_for("Sampling")
        busy, idle, wait = submit()
        eventually(wait, 180)
        agent.stop()
    finally:
        agent.kill()

    def reports():
        batchscope("run", *flags, "--once", "--data", folder / "data", env=env)
        made = [batchscope("job", job, "--format", "json", "--data", folder / "data").stdout for job in (busy, idle)]
        assert [json.loads(each)["run"]["status"] for each in made] == ["completed"] * 2
        return map(json.loads, made)

    working, idling = eventually(reports, 60)
    assert (working["run"]["gpu_efficiency"], idling["run"]["gpu_efficiency"]) == (pytest.approx(0.75, abs=0.15), 0)
    assert [each["run"]["peak_gpu_memory_bytes"] for each in (working, idling)] == [10 * GIB, 0]
    assert {use["gpu"][4] for each in (working, idling) for use in each["gpus"]} == {"a", "b"}
    assert idling["run"]["wasted_gpu_hours"] == idling["run"]["gpu_hours"] > 0
    assert idling["run"]["gpu_model"] == "Stand-in 80GB"
    # 70 W, for all but the seconds before the first sample.
    assert idling["run"]["gpu_energy_joules"] == pytest.approx(70 * 15, rel=0.3)


def test_on_slurm(gpus, tmp_path):
    with running(Slurm(["FirstJobId=70000"])) as slurm:
        user = (*slurm.users, None)[0]

        def submit():
            idle = slurm.submit("sleep 15", "--gres=gpu:1", user=user)
            busy = slurm.submit(f"exec sh {gpus.folder}/use.sh $SLURM_JOB_GPUS 15", "--gres=gpu:1", user=user)

            def wait():
                assert not slurm.run("squeue", "-h")

            return busy, idle, wait

        assert_each_has_its_own(gpus, tmp_path, ["--slurm-jobs"], slurm.environment, submit)

        whole, shared = (slurm.submit("true", "--hold", *more) for more in (["--exclusive"], []))
        batchscope("run", "--slurm-jobs", "--once", "--data", tmp_path / "data", env=slurm.environment)
        made = (batchscope("job", job, "--format", "json", "--data", tmp_path / "data") for job in (whole, shared))
        assert [json.loads(each.stdout)["job"]["is_exclusive"] for each in made] == [True, False]


def test_on_htcondor(gpus, tmp_path):
    config = [*gpus.for_htcondor, "NEGOTIATOR_INTERVAL = 2", "SCHEDD_CLUSTER_INITIAL_VALUE = 70000"]
    with running(CondorPool(config)) as pool:
        script = pool.work / "job.sh"
        script.write_text(
            '#!/bin/sh\n[ "$1" = idle ] && exec sleep 15\n'
            f'exec sh {gpus.folder}/use.sh "$(grep -c "^AssignedGPUs = .GPU-b" "$_CONDOR_MACHINE_AD")" 15\n'
        )
        script.chmod(stat.S_IRWXU | stat.S_IROTH | stat.S_IXOTH)

        def submit():
            jobs = "arguments = idle\nqueue\narguments = busy\nqueue\n"
            pool.run("condor_submit", stdin=f"executable = {script}\nrequest_gpus = 1\n{jobs}")

            def wait():
                assert not pool.run("condor_q", "-af", "ProcId").stdout

            return "70000.1", "70000.0", wait

        assert_each_has_its_own(gpus, tmp_path, ["--pool", pool.address], pool.env(), submit)


def test_the_doctor_compares_the_agents_figures_with_nvidia_smis(gpus, tmp_path):
    gpus.set(0, busy=60)
    smi = tmp_path / "nvidia-smi"
    smi.write_text("#!/bin/sh\necho 'GPU-aaaaaaaa-0000, 58, 0, 70.1\nGPU-bbbbbbbb-0000, 90, 0, [N/A]'\n")
    smi.chmod(0o755)
    env = gpus.environment | {"PATH": str(tmp_path), "BATCHSCOPE_HOST_SYS": str(tmp_path)}
    said = " ".join(batchscope("doctor", "host", "--seconds", 1, env=env, expect=1).stdout.split())
    assert "60% busy, 0 B, 70 W; nvidia-smi says 58% busy" in said
    assert said.count("If they still differ") == 1


def test_the_doctor_names_a_missing_driver(tmp_path):
    device = tmp_path / "bus/pci/devices/0000:17:00.0"
    device.mkdir(parents=True)
    (device / "vendor").write_text("0x1002\n")
    (device / "class").write_text("0x038000\n")
    env = {"BATCHSCOPE_HOST_SYS": str(tmp_path), "PATH": str(tmp_path)}
    assert "Load the amdgpu driver" in batchscope("doctor", env=env, expect=1).stdout
