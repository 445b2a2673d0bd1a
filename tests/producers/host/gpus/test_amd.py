from batchscope.producers.host.gpus.amd import Amd
from batchscope.producers.host.gpus.devices import Devices
from tests.support.host import FakeNode


def card(node, number, address, **files):
    usual = {"vendor": "0x1002", "uevent": f"DRIVER=amdgpu\nPCI_SLOT_NAME={address}", "device": "0x740c"}
    for name, text in (usual | files | {f"drm/renderD{128 + number}/dev": ""}).items():
        node.write(f"sys/class/drm/card{number}/device/{name}", f"{text}\n")


def test_cards_are_read_in_pci_order_and_what_they_lack_is_absent(tmp_path):
    node, warnings = FakeNode(tmp_path), []
    memory = {"mem_info_vram_used": 2**30, "mem_info_vram_total": 2**36}
    power = {"hwmon/hwmon3/power1_average": 312_000_000, "hwmon/hwmon3/power1_input": 5}
    card(node, 0, "0000:c1:00.0", gpu_busy_percent=0, unique_id="", **{"hwmon/hwmon4/power1_input": 0})
    card(node, 1, "0000:29:00.0", gpu_busy_percent=87, unique_id="9f2a", product_name="MI250X", **memory, **power)
    card(node, 2, "0000:03:00.0", vendor="0x1a03")
    node.write("sys/class/drm/card1-DP-1/device/vendor", "0x1002")
    node.write("sys/class/kfd/kfd/topology/nodes/4/properties", "simd_count 440\ndrm_render_minor 129\n")
    node.write("sys/class/kfd/kfd/topology/nodes/4/gpu_id", "5555\n")
    for pid, held in ((70, 4096), (71, 0)):
        node.write(f"sys/class/kfd/kfd/proc/{pid}/vram_5555", f"{held}\n")

    devices = Devices([Amd(tmp_path / "sys")], warnings.append)
    busy, second_die = devices.read(20)
    assert (busy.gpu[:4], busy.pids) == (("GPU-9f2a", "MI250X", 0, 129), [70])
    assert busy.values == {
        "busy_percent": 87,
        "memory_used_bytes": 2**30,
        "memory_total_bytes": 2**36,
        "power_watts": 312,
    }
    assert (second_die.gpu[:4], second_die.values) == (("0000:c1:00.0", "AMD 0x740c", 1, 128), {"busy_percent": 0})
    assert devices.read(20)[0].values["energy_joules"] > 0
    assert warnings == []

    for name in ("gpu_busy_percent", "hwmon/hwmon4/power1_input"):
        node.write(f"sys/class/drm/card0/device/{name}", "")
    assert [reading.gpu.id for reading in devices.read(20)] == ["GPU-9f2a"]
    assert "as during a reset" in warnings[0]
