"""Reads the metric definitions of a ROCm install. What cannot be understood is skipped and named."""

import re
from pathlib import Path
from typing import Any

import yaml

from batchscope.processors.gpu.analysis.definitions import (
    PER,
    Definitions,
    MetricDefinition,
    TableDefinition,
    built_in,
)
from batchscope.processors.gpu.analysis.expressions import CHANNEL, BadFormula, Node, names, parse
from batchscope.schemas.errors import WrongUsage
from batchscope.schemas.workloads import SYSTEM_NUMBERS

MAX_FILE_BYTES = 2_000_000
_MAX_NESTING = 50
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_PLACEHOLDER = "::_1"
_FIELDS = {
    "value": "value",
    "avg": "value",
    "mean": "value",
    "min": "min",
    "max": "max",
    "peak": "peak",
    "pop": "percent",
}
_TEXT_FIELDS = {"metric", "unit", "units", "tips", "alias", "type", "transaction", "xfer", "coherency", "coll_level"}
_FIX = "Give <ROCm>/libexec/rocprofiler-compute/rocprof_compute_soc/analysis_configs, or a folder in it."


def folders(root: Path) -> list[Path]:
    """Those that hold one architecture's panels."""
    found = sorted(folder for folder in root.glob("gfx*") if folder.is_dir())
    if not found and not any(root.glob("*.yaml")):
        raise WrongUsage(f"--definitions {root}", "there are no YAML definitions there", _FIX)
    return found or [root]


def folder_for(root: Path, architecture: str) -> Path:
    for folder in folders(root):
        if folder.name == architecture or not folder.name.startswith("gfx"):
            return folder
    raise WrongUsage(f"--definitions {root}", f"there are no definitions for {architecture or 'this GPU'}", _FIX)


def load(folder: Path) -> Definitions:
    loaded = Definitions()
    for path in sorted(folder.glob("*.yaml")):
        try:
            sources = _read(path)["Panel Config"]["data source"]
            items = [item for source in sources for item in source.items()]
        except (OSError, ValueError, yaml.YAMLError) as error:
            loaded.skipped.append(f"{path.name}: {' '.join(str(error).split())}")
            continue
        except (KeyError, TypeError, AttributeError):
            loaded.skipped.append(f"{path.name}: it has no Panel Config with a list of data sources")
            continue
        for kind, table in items:
            if kind != "metric_table":
                # Those two are the top kernels, system information and roofline, which are shown anyway.
                if str(kind) not in ("raw_csv_table", "None"):
                    loaded.skipped.append(f"{path.name}: {kind} is not a table of metrics")
            elif isinstance(table, dict) and isinstance(table.get("id"), int):
                _add_table(table, path.name, loaded)
            else:
                loaded.skipped.append(f"{path.name}: a table has no id")
    return loaded


def _read(path: Path) -> Any:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"it is larger than {MAX_FILE_BYTES} bytes")
    content = path.read_bytes()
    # The C loader recurses with no limit of its own.
    depth = 0
    for event in yaml.parse(content, Loader=_LOADER):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > _MAX_NESTING:
            raise ValueError(f"it is nested more than {_MAX_NESTING} deep")
    return yaml.load(content, Loader=_LOADER)


def _add_table(table: dict[str, Any], file: str, loaded: Definitions) -> None:
    number = f"{table['id'] // 100}.{table['id'] % 100}"
    rows, header = _mapping(table.get("metric")), _mapping(table.get("header"))
    metrics = []
    for name, row in rows.items():
        if name == "placeholder_range":
            continue
        try:
            channels = _mapping(rows.get("placeholder_range")).get(name)
            metrics.append(_metric(str(name), row, header, None if channels is None else _formula(channels)))
        except BadFormula as error:
            loaded.skipped.append(f"{file}: {number} {name}: {error}")
    if metrics:
        loaded.tables.append(TableDefinition(number, _text(table.get("title")), metrics))


def _metric(name: str, row: object, header: dict[str, Any], channels: Node | None) -> MetricDefinition:
    if not isinstance(row, dict):
        raise BadFormula("it has no fields")
    formulas = {}
    for key, formula in row.items():
        # A switch is not a formula.
        if key not in _TEXT_FIELDS and not isinstance(formula, bool):
            label = "box" if key == "expr" else _FIELDS.get(key) or _text(header.get(key)) or str(key)
            formulas[label] = _formula(formula)
    unit = re.sub(r"^\((.*?)\s*\+\s*\$normUnit\)$", rf"\1 {PER}", _text(row.get("unit", row.get("units"))))
    level = _text(row.get("coll_level")) or None
    return MetricDefinition(name.replace(_PLACEHOLDER, CHANNEL), unit, formulas, level, channels)


def _formula(source: object) -> Node:
    if not isinstance(source, str | int | float | None):
        raise BadFormula("a field is not a formula")
    formula = parse(_text(source).replace(_PLACEHOLDER, CHANNEL) or "None")
    for variable in names(formula, "variable"):
        if variable not in built_in("").variables and variable not in (*SYSTEM_NUMBERS, "denom"):
            raise BadFormula(f"there is no variable ${variable}")
    return formula


def _mapping(source: object) -> dict[str, Any]:
    return source if isinstance(source, dict) else {}


def _text(source: object) -> str:
    return str(source) if isinstance(source, str | int | float) else ""
