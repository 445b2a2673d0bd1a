"""Whether the host agent can read this node's GPUs and energy, and whether its figures agree with nvidia-smi's."""

import csv
import shutil
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from statistics import fmean

from batchscope.producers.host import energy
from batchscope.producers.host.gpus import amd, nvidia
from batchscope.producers.host.gpus.devices import Devices, Gpu
from batchscope.producers.host.procfs import read
from batchscope.query.units import human
from batchscope.runtime.settings import Settings
from batchscope.schemas.findings import Finding, Severity

MAKERS = {"0x10de": "NVIDIA", amd.VENDOR: "AMD"}
# nvidia-smi's name for each metric, the factor to its unit, and by how much two means may differ.
_COMPARED = {
    "busy_percent": ("utilization.gpu", 1, 15),
    "memory_used_bytes": ("memory.used", 2**20, 2**30),
    "power_watts": ("power.draw", 1, 50),
}
_UNITS = {"busy_percent": "", "memory_used_bytes": "bytes", "power_watts": "watts"}

Values = defaultdict[str, list[float]]


def makers(settings: Settings) -> set[str]:
    """Of the GPUs on the PCI bus, whether or not they have a driver."""
    found = set()
    for device in settings.host_sys.glob("bus/pci/devices/*"):
        vendor, kind = ((read(f"{device}/{name}") or b"").decode().strip() for name in ("vendor", "class"))
        # Display controllers, and processing accelerators.
        if vendor in MAKERS and kind.startswith(("0x03", "0x12")):
            found.add(MAKERS[vendor])
    return found


def examine(settings: Settings, seconds: int) -> Iterator[Finding]:
    warnings: dict[str, None] = {}
    devices = Devices([nvidia.Nvidia(), amd.Amd(settings.host_sys)], warnings.setdefault)
    ours: defaultdict[Gpu, Values] = defaultdict(lambda: defaultdict(list))
    theirs: defaultdict[str, Values] = defaultdict(lambda: defaultdict(list))
    devices.read(wait=20)
    for _ in range(seconds if devices.gpus else 0):
        time.sleep(1)
        for reading in devices.read(wait=5):
            for name, value in reading.values.items():
                ours[reading.gpu][name].append(value)
        _ask_nvidia_smi(theirs)
    for warning in warnings:
        yield Finding(Severity.ERROR, "a GPU", warning.partition(". ")[0], "Check the driver and the kernel's log.")
    if not devices.gpus:
        yield from _missing_drivers(settings)
    for gpu, values in ours.items():
        yield from _compare(gpu, values, theirs.get(gpu.id, {}))
    if any(gpu.form == "slice" for gpu in devices.gpus):
        cause = "a slice is matched to its job only by its UUID, so a Slurm job that has a whole GPU here may not be"
        yield Finding(Severity.NOTE, "MIG", cause, "From Slurm 26.05, add env_uuid to Flags in gres.conf.")
    yield from _examine_rapl(settings)


def _missing_drivers(settings: Settings) -> Iterator[Finding]:
    fixes = {
        "NVIDIA": f"Install the driver with {nvidia.LIBRARY}. In Kubernetes, set hostAgent.nvidia.",
        "AMD": "Load the amdgpu driver. In a container, mount the node's /sys and set host_sys.",
    }
    for maker in sorted(makers(settings)):
        yield Finding(Severity.WARNING, f"{maker} GPUs", "the node has some, and none can be read", fixes[maker])


def _compare(gpu: Gpu, ours: Values, theirs: Mapping[str, list[float]]) -> Iterator[Finding]:
    def shown(name: str, values: list[float]) -> str:
        return human(fmean(values), _UNITS[name]) + "% busy" * (name == "busy_percent")

    place, known = f"{gpu.id} ({gpu.model})", [name for name in _COMPARED if ours[name]]
    said = ", ".join(shown(name, ours[name]) for name in known) or "it tells nothing"
    compared = [name for name in known if theirs.get(name)]
    if compared:
        said += f"; nvidia-smi says {', '.join(shown(name, theirs[name]) for name in compared)}"
    if any(abs(fmean(ours[name]) - fmean(theirs[name])) > _COMPARED[name][2] for name in compared):
        yield Finding(Severity.WARNING, place, said, "Try again under a steady load. If they still differ, report it.")
    else:
        lacking = gpu.form != "sliced" and not ours["busy_percent"]
        yield Finding(Severity.NOTE, place, said, "Its jobs get no efficiency." if lacking else "Nothing to do.")


def _ask_nvidia_smi(found: defaultdict[str, Values]) -> None:
    if program := shutil.which("nvidia-smi"):
        fields = ",".join(["uuid", *(field for field, _, _ in _COMPARED.values())])
        command = [program, f"--query-gpu={fields}", "--format=csv,noheader,nounits"]
        try:
            lines = subprocess.run(command, capture_output=True, text=True, timeout=10).stdout.splitlines()
        except subprocess.TimeoutExpired:
            return
        for uuid, *cells in filter(None, csv.reader(lines, skipinitialspace=True)):
            for (name, (_, factor, _)), cell in zip(_COMPARED.items(), cells, strict=False):
                if cell.replace(".", "", 1).isdecimal():
                    found[uuid][name].append(float(cell) * factor)


def _examine_rapl(settings: Settings) -> Iterator[Finding]:
    if not (zones := energy.zones(settings.host_sys)):
        cause = "the node has no energy counters, as a virtual machine has none"
        yield Finding(Severity.NOTE, "RAPL", cause, "On a real machine, load the module intel_rapl_msr.")
    elif any(energy.microjoules(zone) is None for zone in zones):
        fix = "Run the agent as root or with CAP_DAC_READ_SEARCH, as its systemd unit does."
        yield Finding(Severity.WARNING, "RAPL", "this user may not read the energy counters", fix)
