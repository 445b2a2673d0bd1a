"""A whole sample of a node that is made of files: which job gets which GPU, and how much energy."""

import psutil
import pytest

from batchscope.producers.host import sampler
from batchscope.producers.host.gpus.devices import Gpu, Reading
from batchscope.runtime.settings import Settings
from tests.support.host import TICKS, FakeNode

# The first on the bus has the second file, as on some servers.
A, B = Gpu("GPU-aaaaaaaa-1", "m", 0, 1), Gpu("GPU-bbbbbbbb-1", "m", 1, 0)
SLICED, SLICE = A._replace(form="sliced"), Gpu("MIG-cccccccc-1", "m", 0, 1, "slice")
RANGE = 262_143_328_850


class Node(FakeNode):
    """With A 90% busy and B idle."""

    def __init__(self, folder):
        super().__init__(folder)
        self.pids, self.gpus = {}, [A, B]
        self.write("proc/meminfo", "".join(f"{name}: 1000 kB\n" for name in self.MEMORY))
        self.write("proc/net/dev", "\n\n")
        self.busy(0)

    MEMORY = ("MemTotal", "MemFree", "MemAvailable", "Buffers", "Cached", "Shmem", "Active", "Inactive")

    def busy(self, seconds):
        self.write("proc/stat", f"cpu {seconds * TICKS} 0 0 100 0 0 0 0 0 0\n")

    def slurm_job(self, job, step="batch", gres="AutoDetect=nvml\n", cpu=0, **environment):
        pid = 100 * job + (step != "batch") * 10
        self.stepd(pid, f"{job}.{step}", **{"root/etc/slurm/gres.conf": gres})
        text = "".join(f"{name}={value}\0" for name, value in {"SLURMD_NODENAME": "n2", **environment}.items())
        self.process(pid + 1, "work", pid, environ=text, cpu=cpu)

    def condor_job(self, job, assigned):
        self.starter(100 * job, f"{job}.0", **{"cwd/.machine.ad": f'Cpus = 1\nAssignedGPUs = "{assigned}"\n'})
        self.process(100 * job + 1, "work", 100 * job)

    def readers(self):
        def reading(gpu):
            values = {"busy_percent": 90 * (gpu.position == 0), "energy_joules": 1000}
            return Reading(gpu, values, self.pids.get(gpu, ()))

        return {"all": lambda: list(map(reading, self.gpus))}

    def start(self):
        paths = {"host_proc": self.folder / "proc", "host_sys": self.folder / "sys"}
        self._jobs = sampler.Sampler(Settings(**paths, host_instance="n1"))

    def rows(self, family):
        self.uptime += 10
        self.write("proc/uptime", f"{self.uptime}.00 0\n")
        return [row for row in self._jobs.rows(0) if row.family in family.split()]

    def gpus_of_jobs(self):
        """By job and the letter of the GPU: how busy it was, or why that is not known."""
        found = {}
        for row in self.rows("job_gpu"):
            value = row.values.get("job_gpu.busy_percent", next(iter(row.values)).removeprefix("job_gpu."))
            found[row.dimensions["job"].partition(".")[0], row.dimensions["gpu"].rpartition("-")[0][-1:]] = value
        return found


@pytest.fixture
def node(tmp_path, monkeypatch):
    made = Node(tmp_path)
    monkeypatch.setattr(psutil, "PROCFS_PATH", "/proc")
    monkeypatch.delenv("SLURM_CONF", raising=False)
    monkeypatch.setattr(sampler, "Nvidia", lambda: made)
    # A busy machine must not make a GPU late.
    monkeypatch.setattr(sampler.Devices.read, "__defaults__", (60,))
    return made


@pytest.mark.parametrize(
    ("gres", "found"),
    [
        ("AutoDetect=nvml\n", {("1", "a"): 90, ("2", "b"): 0}),
        ("AutoDetect=nvml\nName=gpu File=/dev/nvidia[0-1]\n", {("1", "a"): 90, ("2", "b"): 0}),
        ("Name=gpu File=/dev/nvidia[0-1]\n", {("1", "b"): 0, ("2", "a"): 90}),
        (
            "AutoDetect=nvml\nNodeName=n[2-3] AutoDetect=off Name=gpu File=/dev/nvidia0\n"
            "NodeName=n1 Name=gpu File=/dev/nvidia1\n",
            {("1", "b"): 0, ("2", ""): "unmatched"},
        ),
        ("", {("1", ""): "unmatched", ("2", ""): "unmatched"}),
    ],
)
def test_slurms_numbers_are_read_as_gres_conf_says(node, gres, found):
    node.start()
    node.slurm_job(1, gres=gres, SLURM_JOB_GPUS=0, CUDA_VISIBLE_DEVICES=0)
    node.slurm_job(2, gres=gres, SLURM_JOB_GPUS=1, CUDA_VISIBLE_DEVICES=0)
    assert node.gpus_of_jobs() == found


def test_a_step_on_another_node_does_not_go_by_the_gpus_of_the_batch_script(node):
    node.start()
    node.slurm_job(1, "0", SLURM_JOB_GPUS=0, SLURM_STEP_GPUS=1)
    assert node.gpus_of_jobs() == {("1", "b"): 0}


def test_a_slice_is_found_by_its_uuid_and_never_by_a_number(node):
    node.gpus = [SLICED, SLICE, B]
    node.start()
    node.slurm_job(1, SLURM_JOB_GPUS=1, CUDA_VISIBLE_DEVICES=SLICE.id)
    node.slurm_job(2, SLURM_JOB_GPUS=0, CUDA_VISIBLE_DEVICES=0)
    assert node.gpus_of_jobs() == {("1", "c"): 90, ("2", ""): "unmatched"}


@pytest.mark.parametrize("assigned", ["GPU-bbbbbbbb", B.id, "CUDA1"])
def test_htcondor_names_a_gpu_in_three_ways(node, assigned):
    node.start()
    node.condor_job(1, assigned)
    assert node.gpus_of_jobs() == {("1", "b"): 0}


def test_a_gpu_that_jobs_share_is_neithers(node):
    node.start()
    for job in (1, 2):
        node.slurm_job(job, SLURM_JOB_GPUS=0, SLURM_SHARDS_ON_NODE=2)
    for job in (3, 4):
        node.condor_job(job, "GPU-bbbbbbbb")
    node.pids = {A: [101], B: [301, 401]}
    assert set(node.gpus_of_jobs().values()) == {"shared"}


def test_a_job_that_claims_anothers_busy_gpu_gains_nothing_and_costs_the_other_nothing(node):
    node.start()
    node.slurm_job(1, SLURM_JOB_GPUS=0)
    node.slurm_job(2, SLURM_JOB_GPUS=0)
    node.pids = {A: [101]}
    assert node.gpus_of_jobs() == {("1", "a"): 90, ("2", "a"): "shared"}


def test_a_claim_that_is_changed_later_is_not_read(node):
    node.start()
    node.slurm_job(2, SLURM_JOB_GPUS=1)
    node.gpus_of_jobs()
    node.slurm_job(2, SLURM_JOB_GPUS=0)
    assert node.gpus_of_jobs() == {("2", "b"): 0}


@pytest.mark.parametrize(
    ("pids", "found"),
    [
        ({A: [201]}, {("1", "a"): "disputed", ("2", "b"): "disputed"}),
        ({A: [101, 900]}, {("1", "a"): "disputed", ("2", "b"): 0}),
        ({A: [101, 12345]}, {("1", "a"): 90, ("2", "b"): 0}),
    ],
    ids=["another job", "no job", "ended"],
)
def test_a_process_on_a_gpu_that_is_not_its_jobs_makes_both_unknown(node, pids, found):
    node.start()
    node.slurm_job(1, SLURM_JOB_GPUS=0)
    node.slurm_job(2, SLURM_JOB_GPUS=1)
    node.process(900, "by hand", 1)
    node.pids = pids
    assert node.gpus_of_jobs() == found


def test_two_jobs_share_the_energy_by_their_cpu_time_across_a_wrap_of_the_counter(node):
    def counters(**microjoules):
        zones = {"package_0": "0", "dram": "0:1", "core": "0:0", "psys": "1"}
        for name, value in microjoules.items():
            files = {"name": name.replace("_", "-"), "energy_uj": value, "max_energy_range_uj": RANGE}
            for file, text in files.items():
                node.write(f"sys/class/powercap/intel-rapl:{zones[name]}/{file}", f"{text}\n")

    counters(package_0=RANGE - 500_000_000, dram=0, core=0, psys=0)
    node.start()
    # 1,800 J in the package and 200 J in the memory. The jobs use 30 and 10 of the node's 50 CPU seconds.
    counters(package_0=1_300_000_000, dram=200_000_000, core=10**9, psys=10**10)
    node.busy(50)
    node.slurm_job(1, cpu=30, SLURM_JOB_GPUS=0)
    node.slurm_job(2, cpu=10, SLURM_PROFILE="task")
    found = {
        (row.dimensions.get("job"), name): value
        for row in node.rows("host job_energy job_gpu")
        for name, value in row.values.items()
        if "joules" in name
    }
    assert found == pytest.approx(
        {
            ("1", "job_energy.estimated_cpu_joules"): 1200,
            ("2", "job_energy.estimated_cpu_joules"): 400,
            ("1", "job_gpu.energy_joules"): 1000,
            ("1", "job_gpu.idle_energy_joules"): 100,
            (None, "host.cpu_energy_joules"): 2000,
            (None, "host.gpu_energy_joules"): 2000,
            (None, "host.unassigned_energy_joules"): 1400,
        }
    )
