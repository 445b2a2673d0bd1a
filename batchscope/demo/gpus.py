"""What the host agent sends of the metered node's GPUs and energy, at one sample a minute."""

import numpy as np

from batchscope.demo.model import CLUSTER, METERED, NOW, Day
from batchscope.schemas import samples
from batchscope.schemas.arrays import Floats
from batchscope.schemas.samples import Series
from batchscope.schemas.stream import Source

MODEL, MEMORY_BYTES = "Synthetic GPU 80GB", 80 * 2**30
IDLE_GPU_WATTS, BUSY_GPU_WATTS, IDLE_CPU_WATTS, WATTS_PER_CORE = 70, 400, 110, 9


def records(day: Day) -> Source:
    seconds = day.began_at + 60 * np.arange(NOW) + 59

    def series(family: str, values: dict[str, Floats], minutes: slice = slice(None), **dimensions: str) -> Source:
        place = {"cluster": CLUSTER, "instance": METERED.name, **dimensions}
        named = {f"{family}.{name}": column[minutes] for name, column in values.items()}
        yield from samples.batches(family, [Series(place, seconds[minutes], named)])

    busy, memory = np.zeros((2, METERED.gpus, NOW))
    for job, run in day.runs_on(METERED):
        used, cores = slice(job.used_gpus or job.gpus), run.cores.sum(axis=0)
        busy[used, run.start : run.end] = job.gpu_busy * cores / cores.max()
        memory[used, run.start : run.end] = job.gpu_memory * MEMORY_BYTES
    watts = IDLE_GPU_WATTS + (BUSY_GPU_WATTS - IDLE_GPU_WATTS) * busy
    gpus = {
        f"GPU-5a17e00{index}": {
            "busy_percent": 100 * busy[index],
            "memory_used_bytes": memory[index],
            "memory_total_bytes": np.full(NOW, float(MEMORY_BYTES)),
            "power_watts": watts[index],
            "energy_joules": 60 * watts[index],
        }
        for index in range(METERED.gpus)
    }
    cpu_joules, gpu_joules = 60 * (IDLE_CPU_WATTS + WATTS_PER_CORE * day.load(METERED)[0]), 60 * watts.sum(axis=0)
    unassigned = cpu_joules + gpu_joules
    for job, run in day.runs_on(METERED):
        minutes = slice(run.start, run.end)
        yield from series("job_energy", {"estimated_cpu_joules": cpu_joules}, minutes, job=job.id)
        unassigned[minutes] = 60 * watts[job.gpus :, minutes].sum(axis=0)
        for name, values in list(gpus.items())[: job.gpus]:
            idle = {"idle_energy_joules": values["energy_joules"] * (1 - values["busy_percent"] / 100)}
            yield from series("job_gpu", values | idle, minutes, job=job.id, model=MODEL, gpu=name)
    for name, values in gpus.items():
        yield from series("host_gpu", values, group="gpu", model=MODEL, gpu=name)
    whole = {"cpu_energy_joules": cpu_joules, "gpu_energy_joules": gpu_joules, "unassigned_energy_joules": unassigned}
    yield from series("host", whole, group="gpu")
