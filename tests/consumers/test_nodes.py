"""The records of nodes, against what the real schedulers' own tools say."""

from contextlib import closing

import pytest

from batchscope.runtime.settings import Settings
from batchscope.schemas.collections.nodes import NODES
from batchscope.stores.opening import open_store
from deploy.local import CondorPool, Slurm
from tests.conftest import running
from tests.support.processes import batchscope, eventually

GIB = 2**30
pytestmark = pytest.mark.slow


def nodes(data, *flags, env):
    batchscope("run", *flags, "--once", "--data", data, env=env)
    with closing(open_store(Settings(data=data))) as store:
        return {body["node"]: body for _, _, body in store.find(NODES, {})}


def test_slurms_nodes_have_their_state_and_what_is_allocated(tmp_path):
    with running(Slurm()) as slurm:
        slurm.submit("sleep 600", "-c4", "--mem=2G", "--gres=gpu:1")

        def is_running():
            assert slurm.run("squeue", "-h", "-t", "R")

        eventually(is_running)
        slurm.run("scontrol", "update", "NodeName=node02", "State=DRAIN", "Reason=fan | 2")
        found = nodes(tmp_path, "--slurm-jobs", env=slurm.environment)
    sizes = ("cpus", "gpus", "memory_bytes", "allocated_cpus", "allocated_gpus", "allocated_memory_bytes")
    assert [found["node02"][name] for name in ("state", "reason", *sizes)] == [
        "draining",
        "fan | 2",
        64,
        2,
        250 * GIB,
        4,
        1,
        2 * GIB,
    ]
    assert 0 <= found["node02"]["seen_at"] - found["node02"]["since"] < 120
    assert [found["node01"].get(name) for name in ("state", "reason", "since", "allocated_cpus")] == [
        "idle",
        None,
        None,
        0,
    ]


def test_a_pools_slots_add_up_to_its_machine_and_a_drain_has_its_reason(tmp_path):
    with running(
        CondorPool(["NEGOTIATOR_INTERVAL = 2", "UPDATE_INTERVAL = 2", "ALLOW_ADMINISTRATOR = *@example.org"])
    ) as pool:
        pool.run("condor_submit", stdin="executable = /bin/sleep\narguments = 600\nrequest_cpus = 2\nqueue\n")

        def has(**expected):
            [node] = nodes(tmp_path, "--pool", pool.address, env=pool.env()).values()
            assert {name: node.get(name) for name in expected} == expected

        def is_running():
            assert pool.run("condor_q", "-af", "JobStatus").stdout.split() == ["2"]

        eventually(is_running)
        asked = ("-constraint", 'SlotType != "Dynamic"', "-af", "Machine", "TotalSlotCpus")
        name, *_ = words = pool.run("condor_status", *asked).stdout.split()
        eventually(lambda: has(state="mixed", cpus=sum(map(float, words[1::2])), allocated_cpus=2))
        pool.run("condor_drain", "-quick", "-reason", "new kernel", name)
        eventually(lambda: has(state="drained", reason="new kernel", allocated_cpus=0))
