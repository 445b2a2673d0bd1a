"""The whole node's percentages and rates."""

import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import psutil

from batchscope.runtime.settings import Settings

# By device, the bytes in and out.
Traffic = Mapping[str, tuple[int, int]]


class Node:
    def __init__(self, settings: Settings, warn: Callable[[str], None]) -> None:
        psutil.PROCFS_PATH = str(settings.host_proc)
        self._sysfs = settings.host_sys
        self._disks = {"system": settings.host_system_disk, "data": settings.host_data_disk}
        self._warn = warn
        self._read_at = time.monotonic()
        self._cpu, self._network, self._storage = _cpu_seconds(), self._interfaces(), self._drives()
        # The CPU time of all processes, between the last two readings.
        self.busy_seconds = 0.0

    def read(self) -> dict[str, float]:
        """Since the last call, by the metric's name without its family. What cannot be read is left out."""
        now, cpu, network, storage = time.monotonic(), _cpu_seconds(), self._interfaces(), self._drives()
        memory = psutil.virtual_memory()
        values = {
            "cpu_load_percent": 100 * psutil.getloadavg()[0] / (os.cpu_count() or 1),
            "memory_used_percent": 100 * (1 - memory.available / memory.total),
            **self._space(),
            **_rates("network_received", "network_sent", self._network, network, now - self._read_at),
            **_rates("disk_read", "disk_write", self._storage, storage, now - self._read_at),
        }
        # The kernel's count of I/O wait can go backwards.
        idle, busy = (max(0.0, new - old) for new, old in zip(cpu, self._cpu, strict=True))
        self.busy_seconds = busy
        if idle + busy:
            values["cpu_idle_percent"] = 100 * idle / (idle + busy)
            values["cpu_used_percent"] = 100 * busy / (idle + busy)
        self._read_at, self._cpu, self._network, self._storage = now, cpu, network, storage
        return values

    def _space(self) -> dict[str, float]:
        values = {}
        for disk, path in self._disks.items():
            try:
                if path and (space := psutil.disk_usage(str(path))).used + space.free:
                    # As df has it: the blocks reserved for root are neither used nor free.
                    values[f"{disk}_disk_used_percent"] = 100 * space.used / (space.used + space.free)
            except OSError as error:
                self._warn(f"{path}: the {disk} disk is left out ({error.strerror}). Check that it is mounted.")
        return values

    def _interfaces(self) -> Traffic:
        counters = psutil.net_io_counters(pernic=True, nowrap=False)
        found = {name: (count.bytes_recv, count.bytes_sent) for name, count in counters.items() if name != "lo"}
        # A container has only virtual ones.
        return _hardware(found, self._sysfs / "class/net") or found

    def _drives(self) -> Traffic:
        try:
            counters = psutil.disk_io_counters(perdisk=True, nowrap=False)
        except (OSError, NotImplementedError):
            return {}
        found = {name: (count.read_bytes, count.write_bytes) for name, count in counters.items()}
        return _hardware(found, self._sysfs / "block")


def _hardware(traffic: Traffic, folder: Path) -> Traffic:
    """Bonds, bridges, partitions and volumes would count the same bytes again."""
    return {name: pair for name, pair in traffic.items() if os.access(f"{folder}/{name}/device", os.F_OK)}


def _cpu_seconds() -> tuple[float, float]:
    """Idle and busy. Guests' time is already in `user` and `nice`."""
    times = psutil.cpu_times()
    return times.idle + times.iowait, times.user + times.nice + times.system + times.irq + times.softirq + times.steal


def _rates(inward: str, outward: str, before: Traffic, now: Traffic, seconds: float) -> dict[str, float]:
    # A device that is new, or whose counters were reset, has no rate yet.
    devices = [name for name in now if name in before and now[name][0] >= before[name][0]]
    return {
        f"{name}_bytes_per_second": sum(max(0, now[at][side] - before[at][side]) for at in devices) / seconds
        for side, name in enumerate((inward, outward))
        if devices
    }
