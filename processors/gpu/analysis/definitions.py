"""What a metric's definition is, and the built-in ones of definitions.toml."""

import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Any

from batchscope.processors.gpu.analysis.evaluator import counter_keys
from batchscope.processors.gpu.analysis.expressions import CHANNEL, Node, names, parse

ARCHITECTURES = ("gfx908", "gfx90a", "gfx942", "gfx950")
MAX_CHANNELS = 256
# In a unit, stands for the normalisation: "per wave".
PER = "{per}"


@dataclass(frozen=True)
class MetricDefinition:
    name: str
    unit: str
    # "each" gives a number per dispatch, and from it the value, minimum and maximum; "box" gives quartiles as well.
    # "value", "min", "max", "peak" and "percent" give that field. Any other key is the label of a further column.
    formulas: dict[str, Node]
    # The level file that its counters come from.
    level: str | None = None
    # How many rows it stands for, if it has one per channel.
    channels: Node | None = None

    def counters(self) -> Iterator[str]:
        for column in {column for formula in self.formulas.values() for column in names(formula, "column")}:
            for channel in range(MAX_CHANNELS if CHANNEL in column else 1):
                yield from counter_keys(column.replace(CHANNEL, str(channel)), self.level)


@dataclass(frozen=True)
class TableDefinition:
    id: str
    title: str
    metrics: list[MetricDefinition]


@dataclass(frozen=True)
class Definitions:
    tables: list[TableDefinition] = field(default_factory=list)
    variables: dict[str, Node] = field(default_factory=dict)
    skipped: list[str] = field(default_factory=list)

    def counters(self) -> set[str]:
        in_variables = {column for formula in self.variables.values() for column in names(formula, "column")}
        return in_variables.union(*(metric.counters() for table in self.tables for metric in table.metrics))


@cache
def built_in(architecture: str) -> Definitions:
    """On an unknown architecture, whatever differs between the known ones is blank."""
    source = _source()
    variables = {}
    for name, formula in source["variables"].items():
        if isinstance(formula, dict):
            formula = formula.get(architecture, formula.get("others")) if architecture in ARCHITECTURES else None
        variables[name] = parse(str(formula))
    tables = []
    for table in source["tables"]:
        metrics = [
            _metric(name, {"each": row} if isinstance(row, str) else row, table.get("unit", ""), architecture)
            for name, row in table["metrics"].items()
            if isinstance(row, str) or architecture in row.get("only_on", [architecture])
        ]
        if architecture not in table.get("not_on", []):
            tables.append(TableDefinition(table["id"], table["title"], metrics))
    return Definitions(tables, variables)


def _metric(name: str, row: dict[str, Any], unit: str, architecture: str) -> MetricDefinition:
    keys = ("peak",) if architecture in row.get("blank_on", []) else ("each", "value", "peak")
    formulas = {key: parse(str(row[key])) for key in keys if key in row}
    return MetricDefinition(name, row.get("unit", unit), formulas, row.get("level"))


@cache
def _source() -> dict[str, Any]:
    return tomllib.loads((files(__package__) / "definitions.toml").read_text(encoding="utf-8"))
