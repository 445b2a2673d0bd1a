"""Reads every GPU on a thread of its own, so that one which hangs costs only its own samples."""

import threading
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, NamedTuple, Protocol

# How long a sample waits for the GPUs, of which a healthy one takes milliseconds.
WAIT_SECONDS = 0.4
MAX_GAP_SECONDS = 120


class Gpu(NamedTuple):
    """A GPU, or a MIG slice of one."""

    # Its UUID or, where it has none, its PCI address.
    id: str
    model: str
    # Among its maker's GPUs in PCI order, and the number of its file in /dev.
    position: int
    minor: int | None
    # A sliced GPU is given to no job. It has the power of its slices.
    form: Literal["whole", "sliced", "slice"] = "whole"


@dataclass
class Reading:
    gpu: Gpu
    # By the metric's name without its family. What the device does not tell is left out.
    values: dict[str, float] = field(default_factory=dict)
    # The processes that have opened it.
    pids: Sequence[int] = ()


class Failure(Exception):
    """A GPU or a driver cannot be read now."""


# Gives a GPU's readings since its last call. Raises Failure.
Reader = Callable[[], list[Reading]]


class Driver(Protocol):
    def readers(self) -> Mapping[str, Reader]:
        """By a name for messages. It is asked before each sample, and may be slow. Raises Failure."""


class Devices:
    def __init__(self, drivers: Sequence[Driver], warn: Callable[[str], None]) -> None:
        self._drivers, self._warn = drivers, warn
        self._readers: list[Mapping[str, Reader]] = [{} for _ in drivers]
        self._threads: dict[Hashable, threading.Thread] = {}
        # Also of those that do not answer now, so that the others keep their numbers.
        self._known: dict[str, list[Gpu]] = {}

    @property
    def gpus(self) -> list[Gpu]:
        return [gpu for readers in self._readers for name in readers for gpu in self._known.get(name, ())]

    def read(self, wait: float = WAIT_SECONDS) -> list[Reading]:
        deadline, found = time.monotonic() + wait, dict[str, list[Reading]]()

        def list_readers(index: int) -> None:
            self._readers[index] = self._drivers[index].readers()

        def read_one(name: str, reader: Reader) -> None:
            found[name] = reader()
            self._known[name] = [reading.gpu for reading in found[name]]

        self._run({f"GPU driver {i}": partial(list_readers, i) for i in range(len(self._drivers))}, deadline - wait / 2)
        readers = {name: reader for each in self._readers for name, reader in each.items()}
        self._run({name: partial(read_one, name, reader) for name, reader in readers.items()}, deadline)
        return [reading for name in readers for reading in found.get(name, ())]

    def _run(self, calls: Mapping[str, Callable[[], None]], deadline: float) -> None:
        started = []
        for name, call in calls.items():
            if (earlier := self._threads.get(name)) and earlier.is_alive():
                self._warn(f"{name} does not answer, and is left out until it does. Look at the kernel's log.")
                continue
            self._threads[name] = thread = threading.Thread(target=self._guarded, args=(name, call), daemon=True)
            thread.start()
            started.append(thread)
        for thread in started:
            thread.join(max(deadline - time.monotonic(), 0))

    def _guarded(self, name: str, call: Callable[[], None]) -> None:
        try:
            call()
        except Failure as failure:
            self._warn(f"{name} is left out while it cannot be read ({failure}). `batchscope doctor host` checks it.")


class Energy:
    """One GPU's joules since the last call: by its counter if it has one, and otherwise by its power."""

    def __init__(self) -> None:
        self._last: tuple[float, float | None] | None = None

    def add(self, values: dict[str, float], counter: float | None) -> None:
        now = time.monotonic()
        last, self._last = self._last, (now, counter)
        # After a long gap, the energy belongs to other minutes and perhaps to other jobs.
        if last is None or now - last[0] > MAX_GAP_SECONDS:
            return
        if counter is None and "power_watts" in values:
            values["energy_joules"] = values["power_watts"] * (now - last[0])
        # A counter starts again from 0 when the driver is loaded.
        elif counter is not None and last[1] is not None and counter >= last[1]:
            values["energy_joules"] = counter - last[1]
