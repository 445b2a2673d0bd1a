"""The energy of the node's processors and memory, from RAPL, and each job's estimated share of it."""

import time
from collections.abc import Callable, Mapping
from pathlib import Path

from batchscope.producers.host.gpus.devices import MAX_GAP_SECONDS
from batchscope.producers.host.procfs import read


def zones(sysfs: Path) -> list[Path]:
    """`core` and `uncore` are parts of a package, and `psys` and the mmio zones overlap it."""
    names = {zone: (read(f"{zone}/name") or b"").strip() for zone in sysfs.glob("class/powercap/intel-rapl:*")}
    return sorted(zone for zone, name in names.items() if name == b"dram" or name.startswith(b"package-"))


class Rapl:
    def __init__(self, sysfs: Path, note: Callable[[str], None]) -> None:
        self._zones, self._note = zones(sysfs), note
        self._ranges = [microjoules(zone, "max_energy_range_uj") for zone in self._zones]
        self._last: tuple[float, list[int | None]] = (0.0, [])
        self.read()

    @property
    def is_readable(self) -> bool:
        return bool(self._zones) and None not in self._last[1]

    def read(self) -> float | None:
        """Joules since the last call. None unless every zone tells."""
        (then, before), self._last = self._last, (time.monotonic(), [microjoules(zone) for zone in self._zones])
        if None in self._last[1]:
            self._note("The node's energy is left out: only root, or CAP_DAC_READ_SEARCH, may read RAPL.")
        # A long gap could hide a second wrap.
        if not before or self._last[0] - then > MAX_GAP_SECONDS:
            return None
        total = 0
        for old, new, limit in zip(before, self._last[1], self._ranges, strict=True):
            if old is None or new is None or (new < old and not limit):
                return None
            total += new - old + ((limit or 0) if new < old else 0)
        return total / 1e6


def microjoules(zone: Path, name: str = "energy_uj") -> int | None:
    text = (read(f"{zone}/{name}") or b"").strip()
    return int(text) if text.isdigit() else None


def shares(joules: float, busy_seconds: float, cpu_seconds: Mapping[str, float]) -> dict[str, float]:
    """By each job's part of the CPU time that the whole node used."""
    whole = max(busy_seconds, sum(cpu_seconds.values()))
    return {job: joules * seconds / whole if whole else 0.0 for job, seconds in cpu_seconds.items()}
