"""AMD's GPUs, through the files of the amdgpu driver."""

import re
from collections.abc import Mapping
from pathlib import Path

from batchscope.producers.host.gpus.devices import Energy, Failure, Gpu, Reader, Reading
from batchscope.producers.host.procfs import read

VENDOR = "0x1002"
# Each metric with its file, and the factor to its unit. Of two files for one metric, the later wins.
_FILES = (
    ("busy_percent", "gpu_busy_percent", 1),
    ("memory_active_percent", "mem_busy_percent", 1),
    ("memory_used_bytes", "mem_info_vram_used", 1),
    ("memory_total_bytes", "mem_info_vram_total", 1),
    ("power_watts", "hwmon/hwmon*/power1_input", 1e-6),
    ("power_watts", "hwmon/hwmon*/power1_average", 1e-6),
)


class Amd:
    def __init__(self, sysfs: Path) -> None:
        self._sysfs = sysfs
        self._cards: dict[str, _Card] = {}

    def readers(self) -> Mapping[str, Reader]:
        # A name such as card0-DP-1 is a connector.
        cards = (card for card in self._sysfs.glob("class/drm/card*") if card.name[4:].isdecimal())
        folders = sorted({(card / "device").resolve() for card in cards if _text(card / "device/vendor") == VENDOR})
        ordered = {f"AMD GPU {_address(folder)}": folder for folder in sorted(folders, key=_address)}
        if ordered.keys() != self._cards.keys():
            self._cards = {name: _Card(self._sysfs, at, place) for place, (name, at) in enumerate(ordered.items())}
        return {name: card.read for name, card in self._cards.items()}


class _Card:
    def __init__(self, sysfs: Path, folder: Path, position: int) -> None:
        self._kfd, self._folder, self._position = sysfs / "class/kfd/kfd", folder, position
        self._energy = Energy()
        self._gpu: Gpu | None = None
        self._files: list[tuple[str, Path, float]] = []
        self._kfd_id = ""

    def read(self) -> list[Reading]:
        gpu = self._gpu or self._describe()
        texts = ((name, _text(path), factor) for name, path, factor in self._files)
        values = {name: int(text) * factor for name, text, factor in texts if text.isdecimal()}
        if self._files and not values:
            # The driver can come back with other files.
            self._gpu = None
            raise Failure("its files give nothing, as during a reset")
        # The second die of an MI200 gives 0, since the first has the power of both.
        if values.get("power_watts") == 0:
            del values["power_watts"]
        self._energy.add(values, None)
        held = self._kfd.glob(f"proc/*/vram_{self._kfd_id}") if self._kfd_id else ()
        return [Reading(gpu, values, [int(path.parent.name) for path in held if _text(path) not in ("", "0")])]

    def _describe(self) -> Gpu:
        folder = self._folder
        self._files = [(name, path, factor) for name, pattern, factor in _FILES for path in folder.glob(pattern)]
        minor = next((int(path.name[7:]) for path in folder.glob("drm/renderD[0-9]*")), None)
        for node in self._kfd.glob("topology/nodes/*"):
            if f"drm_render_minor {minor}" in _text(node / "properties").splitlines():
                self._kfd_id = _text(node / "gpu_id")
        unique = _text(folder / "unique_id").strip("0") and _text(folder / "unique_id")
        model = _text(folder / "product_name") or f"AMD {_text(folder / 'device')}".strip()
        self._gpu = Gpu(f"GPU-{unique}" if unique else _address(folder), model, self._position, minor)
        return self._gpu


def _address(folder: Path) -> str:
    if named := re.search(r"(?m)^PCI_SLOT_NAME=(\S+)", _text(folder / "uevent")):
        return named[1]
    return folder.parent.name if folder.name == "device" else folder.name


def _text(path: Path) -> str:
    return (read(str(path)) or b"").decode(errors="replace").strip()
