"""Samples the node and its jobs on a thread of its own, which a broker's outage does not hold up."""

import logging
import math
import os
import threading
import time
import zlib

from batchscope.producers.host.backlog import Backlog, to_batches
from batchscope.producers.host.sampler import Sampler
from batchscope.runtime.settings import Settings
from batchscope.schemas.errors import WrongUsage
from batchscope.schemas.stream import Idle, Source

log = logging.getLogger(__name__)

# A rate needs two readings, at least this far apart.
SHORTEST_SECONDS = 0.5
# What `once` measures over.
ONCE_SECONDS = 1.0
# How long after a sample is due the source looks for it.
SECONDS_TO_SAMPLE = 0.25


def sample(settings: Settings, *, once: bool) -> Source:
    """Sampling begins with this call, and not with the first read of the source."""
    _check(settings)
    sampler = Sampler(settings)
    if once:
        return _once(sampler)
    thread = SamplingThread(sampler, Schedule(sampler.instance, settings.host_sample_seconds))
    thread.start()
    log.info("Sampling %s every %d s.", sampler.instance, settings.host_sample_seconds)
    return thread.source()


def _check(settings: Settings) -> None:
    for path, name in ((settings.host_system_disk, "host_system_disk"), (settings.host_data_disk, "--data-disk")):
        if path and not os.access(path, os.F_OK):
            raise WrongUsage(path, "it is missing or out of reach", f"Give {name} a folder on that disk.")
    if not all(os.access(settings.host_proc / name, os.R_OK) for name in ("stat", "meminfo", "uptime", "net/dev")):
        raise WrongUsage(settings.host_proc, "it is not Linux's /proc", "Set host_proc to where that is mounted.")
    if not os.access(settings.host_sys, os.F_OK):
        raise WrongUsage(settings.host_sys, "it is missing", "Set host_sys to where the node's /sys is mounted.")


class Schedule:
    """Fixed moments of the clock, so that none drifts into the next minute. The node's name chooses which."""

    def __init__(self, instance: str, period: int) -> None:
        self.period = period
        self._offset = zlib.crc32(instance.encode()) % (period * 1000) / 1000

    def after(self, moment: float) -> float:
        return (math.floor((moment - self._offset) / self.period) + 1) * self.period + self._offset


class SamplingThread(threading.Thread):
    def __init__(self, sampler: Sampler, schedule: Schedule) -> None:
        super().__init__(name="host-sampler", daemon=True)
        self._sampler = sampler
        self._schedule = schedule
        self._backlog = Backlog()
        self._closed = threading.Event()
        self._failure: Exception | None = None

    def run(self) -> None:
        try:
            while True:
                now = time.time()
                due = self._schedule.after(now + SHORTEST_SECONDS)
                if self._closed.wait(due - now):
                    return
                if abs(time.time() - due) > self._schedule.period:
                    # The node was suspended, or its clock was set.
                    due = self._schedule.after(time.time() - self._schedule.period)
                self._backlog.add(self._sampler.rows(int(due)))
        except Exception as failure:
            self._failure = failure

    def source(self) -> Source:
        try:
            while True:
                taken = self._backlog.take()
                yield from taken
                if self._failure and not taken:
                    raise self._failure
                now = time.time()
                yield Idle(0 if taken else self._schedule.after(now - SECONDS_TO_SAMPLE) + SECONDS_TO_SAMPLE - now)
        finally:
            self._closed.set()


def _once(sampler: Sampler) -> Source:
    yield Idle(ONCE_SECONDS)
    yield from to_batches(sampler.rows(int(time.time())))
