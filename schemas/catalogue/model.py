"""What the catalogue says of a metric."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Metric:
    name: str
    # A gauge is a level. A delta is an amount since the previous sample.
    kind: Literal["gauge", "delta"]
    unit: str
    description: str


@dataclass(frozen=True)
class Family:
    """Metrics that share their dimensions, and so a row. Their names start with the family's and a dot."""

    name: str
    dimensions: tuple[str, ...]
    metrics: dict[str, Metric]
    # Sampled families go through the minute fold. Polls and GPU workloads make their rows themselves.
    sampled: bool = False
    # An open family takes any name after the dot, each a gauge that this text describes.
    open_description: str | None = None

    @property
    def rollups(self) -> tuple[tuple[str, ...], ...]:
        """The coarser levels that are stored besides the lowest, coarsest first."""
        levels = (("cluster",), ("cluster", "group"), ("cluster", "job"))
        return tuple(level for level in levels if self.sampled and set(level) < set(self.dimensions))

    @property
    def coarsest(self) -> tuple[str, ...]:
        return (*self.rollups, self.dimensions)[0]

    def metric(self, name: str) -> Metric | None:
        if name not in self.metrics and self.open_description and name.startswith(f"{self.name}."):
            return Metric(name, "gauge", "", self.open_description)
        return self.metrics.get(name)


def by_name(*metrics: Metric) -> dict[str, Metric]:
    return {metric.name: metric for metric in metrics}
