"""Evaluates formulas over columns of dispatches. NaN is a blank, and spreads to whatever is computed from it."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from batchscope.processors.gpu.analysis.expressions import BLANK, CHANNEL, Node
from batchscope.schemas.arrays import Floats, Integers
from batchscope.schemas.dispatches import Workload
from batchscope.schemas.gpu_analysis import Average

# Each level file has this column, and it means something else in each.
_LEVEL_TOTAL = "SQ_ACCUM_PREV_HIRES"
_VERSION_1_COLUMNS = {
    "BeginNs": "Start_Timestamp",
    "EndNs": "End_Timestamp",
    "grd": "Grid_Size",
    "wgr": "Workgroup_Size",
    "lds": "LDS_Per_Workgroup",
    "scr": "Scratch_Per_Workitem",
    "vgpr": "Arch_VGPR",
    "arch_vgpr": "Arch_VGPR",
    "accum_vgpr": "Accum_VGPR",
    "sgpr": "SGPR",
}
_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "MIN": np.minimum,
    "MAX": np.maximum,
    "MOD": np.mod,
    "TO_INT": np.trunc,
    "ROUND": lambda values, digits: np.rint(values * 10**digits) / 10**digits,
    "NOISE_CLAMP": lambda difference, _reference: np.maximum(difference, 0),
    "OR_ZERO": np.nan_to_num,
}
_COMPARISONS: dict[str, Callable[..., Any]] = {
    "!=": np.not_equal,
    "==": np.equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}
_REDUCTIONS: dict[str, Callable[[Floats], Any]] = {
    "AVG": np.mean,
    "SUM": np.sum,
    "MIN": np.min,
    "MAX": np.max,
    "MEDIAN": np.median,
    "STD": lambda values: values.std(ddof=1) if len(values) > 1 else BLANK,
}


class Value(NamedTuple):
    # One element per dispatch, or no dimension for a single number.
    each: Floats
    # What each dispatch was divided by. The mean of x / y weighted by y is the sum of x over the sum of y.
    divisor: Floats | None = None


def counter_keys(column: str, level: str | None) -> list[str]:
    """Where a formula's column may be in `Workload.counters`, the best place first."""
    column = _VERSION_1_COLUMNS.get(column, column).replace("TCC_EA0_", "TCC_EA_")
    if column.endswith("_ACCUM"):
        return [f"{column.removesuffix('_ACCUM')}/{_LEVEL_TOTAL}"]
    if level is None:
        return [column]
    return [f"{level}/{column}"] if column == _LEVEL_TOTAL else [f"{level}/{column}", column]


class Evaluator:
    """Over the dispatches at `rows`. A variable stands for a formula, which is evaluated once."""

    def __init__(self, workload: Workload, rows: Integers, variables: Mapping[str, Node], average: Average) -> None:
        self._workload = workload
        self._rows = rows
        self._variables = variables
        self._average = average
        self._known: dict[str, Value] = {}

    def evaluate(self, node: Node, level: str | None = None, channel: int = 0) -> Value:
        """Columns come from the level file `level`, but those inside a variable do not."""
        with np.errstate(all="ignore"):
            return self._walk(node, level, channel)

    def amounts(self, variable: str) -> Floats:
        return np.broadcast_to(self.evaluate(Node("variable", variable)).each, self._rows.shape).copy()

    def reduce(self, function: str, value: Value) -> float:
        valid = np.isfinite(value.each)
        values = value.each[valid]
        if not len(values):
            return BLANK
        if function == "AVG" and self._average == "sums" and value.divisor is not None:
            weights = np.nan_to_num(value.divisor[valid])
            if total := weights.sum():
                return float((values * weights).sum() / total)
        return float(_REDUCTIONS[function](values))

    def _walk(self, node: Node, level: str | None, channel: int) -> Value:
        match node.kind:
            case "number":
                return Value(np.asarray(node.number))
            case "column":
                return Value(self._column(counter_keys(node.name.replace(CHANNEL, str(channel)), level)))
            case "variable":
                if node.name not in self._known:
                    self._known[node.name] = self._walk(self._variables.get(node.name, Node("number")), None, 0)
                return self._known[node.name]
            case "apply":
                return self._apply(node.name, [self._walk(argument, level, channel) for argument in node.arguments])

    def _column(self, keys: list[str]) -> Floats:
        # Formulas only ever subtract the two times, and floats cannot hold them exactly.
        if keys[-1] == "Start_Timestamp":
            return np.asarray(0.0)
        if keys[-1] == "End_Timestamp":
            return self._workload.duration_ns[self._rows]
        for key in keys:
            if key in self._workload.counters:
                return np.asarray(self._workload.counters[key][self._rows], dtype=np.float64)
        return np.asarray(BLANK)

    def _apply(self, name: str, arguments: list[Value]) -> Value:
        first, last = arguments[0], arguments[-1]
        if len(arguments) == 1 and name in _REDUCTIONS:
            return Value(np.asarray(self.reduce(name, first)))
        if name == "QUANTILE":
            return Value(np.asarray(quantile(first, self.reduce("MAX", last))))
        if name == "/":
            each = np.where(last.each == 0, BLANK, first.each / last.each)
            return Value(each, _product(first.divisor, last.each if last.each.ndim else None))
        if name == "if":
            return _choose(*arguments)
        if name in _COMPARISONS:
            holds = _COMPARISONS[name](first.each, last.each)
            return Value(np.where(np.isnan(first.each + last.each), BLANK, holds))
        each = np.asarray(_ELEMENTWISE[name](*(argument.each for argument in arguments)))
        if name == "*":
            return Value(each, _product(first.divisor, last.divisor))
        return Value(each, last.divisor if first.divisor is None else first.divisor)


def quantile(value: Value, fraction: float) -> float:
    values = value.each[np.isfinite(value.each)]
    return float(np.quantile(values, fraction)) if len(values) and 0 <= fraction <= 1 else BLANK


def _product(left: Floats | None, right: Floats | None) -> Floats | None:
    if left is None or right is None:
        return right if left is None else left
    return left * right


def _choose(condition: Value, then: Value, otherwise: Value) -> Value:
    holds = condition.each != 0
    each = np.where(np.isnan(condition.each), BLANK, np.where(holds, then.each, otherwise.each))
    if then.divisor is None and otherwise.divisor is None:
        return Value(each)
    # A stand-in such as "else 0" was divided by nothing, so it adds to neither sum.
    divisors = [0.0 if branch.divisor is None else branch.divisor for branch in (then, otherwise)]
    return Value(each, np.where(holds, divisors[0], divisors[1]))
