"""The real pynvml, against the stand-in library."""

import ctypes
import time

import pynvml
import pytest

from batchscope.producers.host.gpus import nvidia
from batchscope.producers.host.gpus.devices import Devices
from deploy.local.gpus import GIB, StandInGpus

A, B = "GPU-aaaaaaaa-0000", "GPU-bbbbbbbb-0000"


@pytest.fixture
def gpus(tmp_path, nvml_library, monkeypatch):
    stand_in = StandInGpus(tmp_path, nvml_library, 2)
    monkeypatch.setenv("STAND_IN_GPUS", str(tmp_path))
    monkeypatch.setattr(nvidia, "LIBRARY", str(nvml_library))
    monkeypatch.setattr(pynvml, "nvmlLib", ctypes.CDLL(nvml_library))
    return stand_in


class Agent:
    def __init__(self):
        self.warnings = []
        self.devices = Devices([nvidia.Nvidia()], self.warnings.append)

    def read(self, wait=20):
        return {reading.gpu.id: reading.values for reading in self.devices.read(wait)}


def test_a_gpu_gives_its_mean_use_its_memory_and_the_rise_of_its_counter(gpus):
    gpus.set(0, busy=100, samples="20 60", used=3 * GIB, milliwatts=250_500, millijoules=1_000_000, pids="11 12")
    gpus.set(0, activity1=99, activity2=12, activity5=7)
    gpus.set(1, busy=35)
    agent = Agent()
    agent.read()
    gpus.set(0, millijoules=3_500_000)
    first, second = agent.devices.read(20)
    assert (first.gpu[:4], first.pids) == ((A, "Stand-in 80GB", 0, 0), [11, 12])
    assert first.values == {
        "busy_percent": 40,
        "sm_active_percent": 12,
        "tensor_active_percent": 7,
        "memory_used_bytes": 3 * GIB,
        "memory_total_bytes": 80 * GIB,
        "power_watts": 250.5,
        "energy_joules": 2500,
    }
    assert second.values["busy_percent"] == 35
    assert agent.warnings == []


def test_what_a_gpu_does_not_support_is_absent(gpus):
    gpus.set(0, busy=None, milliwatts=None, minor=None)
    gpus.set(1, used=None)
    agent = Agent()
    agent.read()
    found = agent.read()
    assert found[A].keys() == {"memory_used_bytes", "memory_total_bytes"}
    # Without a counter, energy is from the power.
    assert found[B].keys() == {"busy_percent", "power_watts", "energy_joules"}
    assert agent.warnings == []


def test_slices_have_their_memory_and_activity_and_their_gpu_has_the_power(gpus):
    gpus.set(0, slices=7, busy=None)
    for place, (instance, more) in {0: (1, {"activity1": 80}), 2: (5, {})}.items():
        gpus.set(f"0.{place}", uuid=f"MIG-{place}", name="MIG 1g.10gb", instance=instance, used=GIB, total=10 * GIB)
        gpus.set(f"0.{place}", **more)
    agent = Agent()
    agent.read()
    found, memory = agent.read(), {"memory_used_bytes": GIB, "memory_total_bytes": 10 * GIB}
    assert found[A].keys() == {"power_watts", "energy_joules"}
    assert (found["MIG-0"], found["MIG-2"]) == (memory | {"busy_percent": 80}, memory)
    assert [gpu.form for gpu in agent.devices.gpus] == ["sliced", "slice", "slice", "whole"]


def test_a_lost_gpu_costs_only_its_own_samples_and_keeps_its_number(gpus):
    agent = Agent()
    agent.read()
    gpus.set(0, error=15)
    assert agent.read().keys() == agent.read().keys() == {B}
    assert [gpu.id for gpu in agent.devices.gpus] == [A, B]
    assert "NVIDIA GPU 0 is left out while it cannot be read (GPU is lost)" in agent.warnings[0]
    gpus.set(0, error=None)
    assert agent.read().keys() == {A, B}


def test_a_gpu_that_hangs_is_not_waited_for(gpus):
    agent = Agent()
    agent.read()
    gpus.set(0, hang=1)
    try:
        assert agent.read(wait=1).keys() == {B}
        # Waiting for it would take the test past its time limit.
        assert agent.read(wait=10_000).keys() == {B}
        assert "NVIDIA GPU 0 does not answer" in agent.warnings[0]
    finally:
        gpus.set(0, hang=None)
    while A not in agent.read():
        time.sleep(0.05)


def test_after_a_reload_of_the_driver_the_counters_start_anew(gpus):
    gpus.set(0, millijoules=9_000_000)
    agent = Agent()
    agent.read()
    gpus.set(".", loads=1, error=9)
    assert agent.read() == agent.read() == {}
    gpus.set(".", error=None)
    gpus.set(0, millijoules=1000)
    assert "energy_joules" not in agent.read()[A]
    gpus.set(0, millijoules=6000)
    assert agent.read()[A]["energy_joules"] == 5


@pytest.mark.parametrize("has_library", [True, False])
def test_a_node_without_a_driver_says_nothing(gpus, monkeypatch, has_library):
    gpus.set(".", error=9)
    if not has_library:
        monkeypatch.setattr(nvidia, "LIBRARY", "libnothing.so.1")
    agent = Agent()
    assert (agent.read(), agent.warnings) == ({}, [])
