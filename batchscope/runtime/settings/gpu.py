"""Settings of GPU workloads."""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta


@dataclass(frozen=True, kw_only=True)
class GpuSettings:
    # The team that imported workloads belong to.
    team: Annotated[str, Meta(pattern="^[^/]+$")] = "default"
