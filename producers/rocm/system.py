"""What a profile says about its machine."""

import logging
import math
from collections.abc import Mapping
from pathlib import Path

from batchscope.producers.rocm import tables
from batchscope.producers.rocm.vocabulary import AGENT_FIELDS, SYSTEM_FIELDS
from batchscope.schemas.errors import BadInput
from batchscope.schemas.workloads import SYSTEM_NUMBERS

log = logging.getLogger(__name__)

# These may be overridden even where they were not recorded.
TEXT_FIELDS = ("gpu_arch", "gpu_model", "hostname", "timestamp")


def from_sysinfo(path: Path) -> dict[str, str]:
    rows = tables.records(path)
    if not rows:
        raise BadInput(path, "it has no row of values", tables.FIX)
    system = {SYSTEM_FIELDS.get(name, name): value for name, value in rows[0].items()}
    if "gpu_arch" not in system:
        log.warning("%s: it has no column gpu_arch, or no value in it. Give --override gpu_arch=gfx...", path)
    return system


def from_agents(path: Path, gpu: int) -> dict[str, str]:
    """Of this GPU, or failing that of the first."""
    gpus = [agent for agent in tables.records(path) if agent.get("Agent_Type") == "GPU"]
    if not gpus:
        raise BadInput(path, "it has no column Agent_Type, or no GPU in it", tables.FIX)
    agent = next((agent for agent in gpus if agent.get("Node_Id") == str(gpu)), gpus[0])
    return {field: agent[column] for column, field in AGENT_FIELDS.items() if column in agent}


def ceilings(path: Path) -> list[dict[str, float]]:
    return [
        {name: float(text) for name, text in device.items() if tables.NUMBER.fullmatch(text)}
        for device in tables.records(path)
    ]


def check_overrides(folder: Path, system: Mapping[str, str], overrides: Mapping[str, str]) -> None:
    for name, value in overrides.items():
        if name not in (*system, *TEXT_FIELDS, *SYSTEM_NUMBERS):
            fix = f"Use one of {', '.join((*TEXT_FIELDS, *SYSTEM_NUMBERS))}."
            raise BadInput(folder, f"--override names {name}, which is not a field of sysinfo.csv", fix)
        if name in SYSTEM_NUMBERS and not (tables.NUMBER.fullmatch(value) and 0 < float(value) < math.inf):
            raise BadInput(folder, f"--override gives {name} the value {value!r}", "Give a number above 0.")
