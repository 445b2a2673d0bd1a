"""Settings of GPU workloads."""

from dataclasses import dataclass
from typing import Annotated

from batchscope.runtime.settings.core import Positive
from batchscope.schemas.patterns import matching


@dataclass(frozen=True, kw_only=True)
class GpuSettings:
    # The team that imported workloads belong to.
    team: Annotated[str, matching("^[^/]+$", "a name without /")] = "default"
    # The most that the tables of an imported workload may unpack to. They are read into memory.
    gpu_workload_megabytes: Positive = 1024
