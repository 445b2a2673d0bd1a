"""The GPU as the workload recorded it: corrections, the numbers that formulas use, and reasons to doubt them."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from batchscope.schemas.errors import WrongUsage
from batchscope.schemas.gpu_analysis import Doubt
from batchscope.schemas.workloads import SYSTEM_NUMBERS

# What the older profilers did not record.
_DEFAULTS = {"lds_banks_per_cu": 32.0, "num_xcd": 1.0, "pipes_per_gpu": 4.0, "wave_size": 64.0}
# Early MI300 steppings, which have the same counters.
_SAME_AS = {"gfx940": "gfx942", "gfx941": "gfx942"}
_MOST_CUS_PER_DIE = {"gfx942": 38, "gfx950": 32}
_CHANNELS_PER_DIE = 16
_BYTES_PER_CHANNEL_CYCLE = 32


@dataclass(frozen=True)
class Hardware:
    system: dict[str, str]
    architecture: str
    # Only those that are known and above 0.
    numbers: dict[str, float]


def check_overrides(overrides: Mapping[str, str]) -> None:
    for name, text in overrides.items():
        place = f"--override {name}={text}"
        if name not in (*SYSTEM_NUMBERS, "gpu_arch"):
            fix = f"Use one of gpu_arch, {', '.join(SYSTEM_NUMBERS)}."
            raise WrongUsage(place, "no metric uses that field", fix)
        if name in SYSTEM_NUMBERS and _positive(text) is None:
            raise WrongUsage(place, "the value is not a number above 0", "Give the number alone, with no unit.")


def describe(recorded: Mapping[str, str], overrides: Mapping[str, str]) -> Hardware:
    system = {**recorded, **overrides}
    numbers = _DEFAULTS | {name: number for name in SYSTEM_NUMBERS if (number := _positive(system.get(name, "")))}
    if "num_hbm_channels" not in numbers and (channels := _positive(system.get("num_memory_channels", ""))):
        numbers["num_hbm_channels"] = channels
    if "hbm_bw" not in overrides and {"num_hbm_channels", "max_mclk"} <= numbers.keys():
        numbers["hbm_bw"] = _BYTES_PER_CHANNEL_CYCLE * numbers["num_hbm_channels"] * numbers["max_mclk"] / 1000
        system["hbm_bw"] = f"{numbers['hbm_bw']:g}"
    architecture = system.get("gpu_arch", "").split(":")[0]
    return Hardware(system, _SAME_AS.get(architecture, architecture), numbers)


def doubts(hardware: Hardware) -> Iterator[Doubt]:
    yield from _die_doubts(hardware)
    numbers = hardware.numbers
    if "max_sclk" not in numbers:
        yield Doubt(
            "The shader clock is recorded as 0 or not at all, so the peaks that depend on it are blank",
            "Give it in MHz with --override max_sclk=MHZ.",
        )
    if "hbm_bw" not in numbers and "num_hbm_channels" in numbers:
        yield Doubt(
            "The memory clock is recorded as 0 or not at all, so the memory peak is blank",
            "Give it in MHz with --override max_mclk=MHZ.",
        )
    elif "hbm_bw" not in numbers:
        yield Doubt("The memory peak is not recorded, so it is blank", "Give it in GB/s with --override hbm_bw=GBPS.")


def _die_doubts(hardware: Hardware) -> Iterator[Doubt]:
    """Some ROCm releases describe one die of a GPU that has several."""
    numbers, most = hardware.numbers, _MOST_CUS_PER_DIE.get(hardware.architecture)
    if most is None or "cu_per_gpu" not in numbers:
        return
    units, recorded = numbers["cu_per_gpu"], numbers["num_xcd"]
    dies = max(recorded, math.ceil(units / most))
    channels = _CHANNELS_PER_DIE * dies
    fixes = {"num_xcd": dies} if dies > recorded else {}
    if dies > 1 and numbers.get("total_l2_chan", channels) <= _CHANNELS_PER_DIE:
        fixes["total_l2_chan"] = channels
    if dies > 1 and {"hbm_bw", "max_mclk"} <= numbers.keys():
        memory_channels = 1000 * numbers["hbm_bw"] / numbers["max_mclk"] / _BYTES_PER_CHANNEL_CYCLE
        if round(memory_channels) <= _CHANNELS_PER_DIE:
            fixes["num_hbm_channels"] = channels
    flags = " ".join(f"--override {name}={number:g}" for name, number in fixes.items())
    if dies > recorded:
        yield Doubt(
            f"The die count looks wrong: num_xcd is {recorded:g} for {units:g} compute units, and a die has at most "
            f"{most}. Utilisations come out too low, and percentages of the L2 and memory peaks too high",
            f"If this GPU has {dies:g} dies, add {flags}.",
        )
    elif fixes:
        yield Doubt(
            f"The GPU has {dies:g} dies but the channels of one, so percentages of peak come out too high",
            f"Add {flags}.",
        )


def _positive(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return number if 0 < number < math.inf else None
