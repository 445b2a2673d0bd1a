"""NVIDIA's GPUs, through NVML."""

import ctypes
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from batchscope.producers.host.gpus.devices import Energy, Failure, Gpu, Reader, Reading

LIBRARY = "libnvidia-ml.so.1"
# How often to look for a driver that was not there, and to start anew with one that has failed.
RETRY_SECONDS = 60
# NVML's numbers for the activity counters of Hopper and later.
_ACTIVITY = {
    1: "busy_percent",
    2: "sm_active_percent",
    3: "sm_occupancy_percent",
    5: "tensor_active_percent",
    10: "memory_active_percent",
}
# NVML's codes for an answer that this device, driver or user cannot get: invalid argument, not supported, no
# permission, not found, insufficient size, function not found, no data, argument version mismatch.
_NO_ANSWER = (2, 3, 4, 6, 7, 13, 21, 25)
# Uninitialised, driver not loaded, and library and driver of different versions.
_RELOADED = (1, 9, 18)


class Nvidia:
    def __init__(self) -> None:
        self._nvml: Any = None
        self._cards: dict[str, _Card] = {}
        self._next_try = 0.0

    def readers(self) -> Mapping[str, Reader]:
        errors = [card.error for card in self._cards.values() if card.error]
        is_due = time.monotonic() >= self._next_try and (bool(errors) or not self._cards)
        if is_due or any(error in _RELOADED for error in errors):
            self._next_try = time.monotonic() + RETRY_SECONDS
            self._start()
        return {name: card.read for name, card in self._cards.items()}

    def _start(self) -> None:
        if self._nvml is None:
            try:
                ctypes.CDLL(LIBRARY)
            except OSError:
                return
            # Only now, since a node without a driver has no use for its megabytes.
            import pynvml

            self._nvml = pynvml
        nvml = self._nvml
        with suppress(nvml.NVMLError):
            if self._cards:
                nvml.nvmlShutdown()
        try:
            nvml.nvmlInit()
            count = nvml.nvmlDeviceGetCount()
        except nvml.NVMLError as error:
            # One image often serves the nodes with and without GPUs.
            if self._cards or error.value != nvml.NVML_ERROR_DRIVER_NOT_LOADED:
                raise Failure(str(error)) from error
            return
        names = {f"NVIDIA GPU {index}": index for index in range(count)}
        self._cards = {name: self._cards.get(name) or _Card(nvml, index) for name, index in names.items()}
        for card in self._cards.values():
            card.error = None


class _Card:
    def __init__(self, nvml: Any, index: int) -> None:
        self._nvml, self._index = nvml, index
        self._energy = Energy()
        # In NVML's microseconds since 1970.
        self._sampled_until = int(time.time() * 1e6)
        # By UUID, the last sample of the activity counters. None where the device has none.
        self._activity: dict[str, Any] = {}
        self.error: int | None = None

    def read(self) -> list[Reading]:
        try:
            return self._read()
        except self._nvml.NVMLError as error:
            self.error, self._activity = error.value, {}
            raise Failure(str(error)) from error

    def _read(self) -> list[Reading]:
        nvml = self._nvml
        handle = nvml.nvmlDeviceGetHandleByIndex(self._index)
        is_sliced = (self._ask(nvml.nvmlDeviceGetMigMode, handle) or [0])[0]
        name, minor = (self._ask(call, handle) for call in (nvml.nvmlDeviceGetName, nvml.nvmlDeviceGetMinorNumber))
        gpu = Gpu(nvml.nvmlDeviceGetUUID(handle), name or "NVIDIA", self._index, minor)
        if is_sliced:
            readings = [Reading(gpu._replace(form="sliced")), *self._slices(handle, gpu)]
        else:
            readings = [self._use(handle, gpu, lambda sample: nvml.nvmlGpmSampleGet(handle, sample))]
            if (busy := self._busy(handle)) is not None:
                readings[0].values["busy_percent"] = busy
        values = readings[0].values
        if (milliwatts := self._ask(nvml.nvmlDeviceGetPowerUsage, handle)) is not None:
            values["power_watts"] = milliwatts / 1000
        millijoules = self._ask(nvml.nvmlDeviceGetTotalEnergyConsumption, handle)
        self._energy.add(values, None if millijoules is None else millijoules / 1000)
        for gone in self._activity.keys() - {reading.gpu.id for reading in readings}:
            if sample := self._activity.pop(gone):
                nvml.nvmlGpmSampleFree(sample)
        return readings

    def _slices(self, handle: Any, parent: Gpu) -> list[Reading]:
        nvml, found = self._nvml, []
        for index in range(self._ask(nvml.nvmlDeviceGetMaxMigDeviceCount, handle) or 0):
            if (own := self._ask(nvml.nvmlDeviceGetMigDeviceHandleByIndex, handle, index)) is not None:
                name = self._ask(nvml.nvmlDeviceGetName, own) or parent.model
                gpu = parent._replace(id=nvml.nvmlDeviceGetUUID(own), model=name, form="slice")
                found.append((own, gpu, self._ask(nvml.nvmlDeviceGetGpuInstanceId, own)))
        instances = [instance for *_, instance in found]
        # The counters are those of a GPU instance, which several slices can share.
        return [
            self._use(own, gpu, partial(nvml.nvmlGpmMigSampleGet, handle, instance) if is_alone else None)
            for own, gpu, instance in found
            for is_alone in [instance is not None and instances.count(instance) == 1]
        ]

    def _use(self, handle: Any, gpu: Gpu, take_sample: Callable[[Any], object] | None) -> Reading:
        nvml = self._nvml
        values = self._activity_since(gpu.id, take_sample) if take_sample else {}
        # The second version leaves out what the driver reserves.
        memory = self._ask(nvml.nvmlDeviceGetMemoryInfo, handle, nvml.nvmlMemory_v2)
        if memory := memory or self._ask(nvml.nvmlDeviceGetMemoryInfo, handle):
            values |= {"memory_used_bytes": memory.used, "memory_total_bytes": memory.total}
        processes = self._ask(nvml.nvmlDeviceGetComputeRunningProcesses, handle) or ()
        return Reading(gpu, values, [process.pid for process in processes])

    def _busy(self, handle: Any) -> float | None:
        """The mean of the driver's own samples since the last call. A plain reading covers a second at most."""
        nvml = self._nvml
        _, samples = self._ask(
            nvml.nvmlDeviceGetSamples, handle, nvml.NVML_GPU_UTILIZATION_SAMPLES, self._sampled_until
        ) or (0, [])
        if samples := [sample for sample in samples if sample.timeStamp > self._sampled_until]:
            self._sampled_until = max(sample.timeStamp for sample in samples)
            busy = sum(sample.sampleValue.uiVal for sample in samples) / len(samples)
        else:
            busy = getattr(self._ask(nvml.nvmlDeviceGetUtilizationRates, handle), "gpu", -1)
        return busy if 0 <= busy <= 100 else None

    def _activity_since(self, uuid: str, take_sample: Callable[[Any], object]) -> dict[str, float]:
        nvml, last = self._nvml, self._activity.get(uuid)
        if last is None and uuid in self._activity:
            return {}
        self._activity[uuid] = sample = self._ask(nvml.nvmlGpmSampleAlloc)
        if sample is not None and self._ask(take_sample, sample) is None:
            nvml.nvmlGpmSampleFree(sample)
            self._activity[uuid] = sample = None
        if last is None:
            return {}
        question = nvml.c_nvmlGpmMetricsGet_t(nvml.NVML_GPM_METRICS_GET_VERSION, len(_ACTIVITY), last, sample or last)
        metrics = question.metrics[: len(_ACTIVITY)]
        for metric, number in zip(metrics, _ACTIVITY, strict=True):
            metric.metricId = number
        is_answered = sample is not None and self._ask(nvml.nvmlGpmMetricsGet, question) is not None
        nvml.nvmlGpmSampleFree(last)
        usable = (metric for metric in metrics if is_answered and not metric.nvmlReturn and 0 <= metric.value < 101)
        return {_ACTIVITY[metric.metricId]: min(metric.value, 100) for metric in usable}

    def _ask(self, call: Callable[..., Any], *arguments: object) -> Any:
        try:
            return call(*arguments)
        except self._nvml.NVMLError as error:
            if error.value in _NO_ANSWER:
                return None
            raise
