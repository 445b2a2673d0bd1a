"""The analysis of a GPU workload, by one path whether it is stored or in a folder."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from msgspec import to_builtins

from batchscope.processors.gpu.analysis import api
from batchscope.processors.gpu.analysis.api import Options
from batchscope.query.gpu import workloads
from batchscope.schemas.documents import Store
from batchscope.schemas.errors import WrongUsage
from batchscope.schemas.gpu_analysis import SPEED_OF_LIGHT, Analysis

MAX_IDS = 1_000_000


def of_version(store: Store, version: workloads.Version, options: Options) -> Analysis:
    return api.analyse(workloads.load(store, version, api.counters_needed(options)), options)


def of_folder(folder: Path, options: Options) -> Analysis:
    from batchscope.producers.rocm.workload import load  # a reader of the store never needs the CSV parser

    return api.analyse(load(folder, api.counters_needed(options)), options)


def as_json(analysis: Analysis, top: int | None = None) -> dict[str, Any]:
    """The analysis, and its Speed-of-Light once more by metric name."""
    report: dict[str, Any] = to_builtins(analysis)
    metrics = [metric for table in report["tables"] if table["id"] == SPEED_OF_LIGHT for metric in table["metrics"]]
    fields = ("value", "unit", "peak", "percent_of_peak", "min", "max")
    speed_of_light = {metric["name"]: {field: metric[field] for field in fields} for metric in metrics}
    return {**report, "kernels": report["kernels"][:top], "speed_of_light": speed_of_light}


def parse_ids(place: str, lists: Iterable[str] | None) -> tuple[int, ...]:
    """From texts such as 3,10-20."""
    ids: list[int] = []
    for text in (text for each in lists or () for text in each.split(",")):
        match = re.fullmatch(r"([0-9]{1,18})(?:-([0-9]{1,18}))?", text.strip())
        span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not 0 < len(span) <= MAX_IDS - len(ids):
            raise WrongUsage(place, f"{text!r} is not an id or a range of up to {MAX_IDS:,}", "Give ids as in 3,10-20.")
        ids += span
    return tuple(ids)
