"""From a table's definition to its numbers."""

import math

from batchscope.processors.gpu.analysis.definitions import MAX_CHANNELS, PER, MetricDefinition, TableDefinition
from batchscope.processors.gpu.analysis.evaluator import Evaluator, quantile
from batchscope.processors.gpu.analysis.expressions import CHANNEL
from batchscope.schemas.gpu_analysis import Metric, Normalise, Table

_QUARTILES = {"Q1": 0.25, "Median": 0.5, "Q3": 0.75}


def finite(number: float) -> float | None:
    return float(number) if math.isfinite(number) else None


def tabulate(table: TableDefinition, evaluator: Evaluator, normalise: Normalise) -> Table:
    metrics = []
    for definition in table.metrics:
        rows = 1.0
        if definition.channels is not None:
            rows = finite(evaluator.reduce("MAX", evaluator.evaluate(definition.channels))) or 0
        metrics += [_metric(definition, evaluator, normalise, row) for row in range(min(int(rows), MAX_CHANNELS))]
    return Table(table.id, table.title, metrics)


def _metric(definition: MetricDefinition, evaluator: Evaluator, normalise: Normalise, channel: int) -> Metric:
    fields: dict[str, float | None] = {}
    for label, formula in definition.formulas.items():
        result = evaluator.evaluate(formula, definition.level, channel)
        if label in ("each", "box"):
            for key, function in (("value", "AVG"), ("min", "MIN"), ("max", "MAX")):
                fields[key] = finite(evaluator.reduce(function, result))
        else:
            fields[label] = finite(evaluator.reduce("AVG", result))
        if label == "box":
            fields |= {key: finite(quantile(result, fraction)) for key, fraction in _QUARTILES.items()}
    value, lowest, highest, peak = (fields.pop(key, None) for key in ("value", "min", "max", "peak"))
    percent = fields.pop("percent", finite(100 * value / peak) if value is not None and peak else None)
    name, unit = definition.name.replace(CHANNEL, str(channel)), definition.unit.replace(PER, f"per {normalise}")
    return Metric(name, value, lowest, highest, unit, peak, percent, fields)
