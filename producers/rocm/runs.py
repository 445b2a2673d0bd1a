"""Tells the ranks of one rocprofv3 run from separate runs that wrote to the same folder.

The files name no host, and each host's clock counts from its own boot. Times alone therefore prove nothing: processes
are separate runs only if their names also differ in more than their numbers, which may be ranks, ids or hosts.
"""

import logging
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from batchscope.producers.rocm.names import ROCPROFV3_FILE
from batchscope.producers.rocm.tables import Table
from batchscope.producers.rocm.vocabulary import END, START
from batchscope.schemas.workloads import NANOSECONDS

log = logging.getLogger(__name__)

# Ranks with little work can miss each other by this much.
RANK_SKEW_NS = NANOSECONDS


class Process(NamedTuple):
    prefix: str
    dispatches: Path | None
    agents: Path | None

    @property
    def words(self) -> str:
        return "_".join(re.findall(r"[^\W\d_]+", self.prefix))


class Span(NamedTuple):
    first_ns: int
    last_ns: int
    name: str


def by_name(folder: Path, files: Mapping[str, Path]) -> dict[str, list[Process]]:
    """The processes of each run. The only run of a folder has no name. Raises BadInput."""
    processes = _processes(files)
    traced = {process: process.dispatches for process in processes if process.dispatches}
    if len(traced) < 2:
        return {"": processes}
    spans: defaultdict[str, list[Span]] = defaultdict(list)
    for process, path in traced.items():
        if span := _span(path, process.prefix.removesuffix("_")):
            spans[process.words].append(span)
    for alike in spans.values():
        _warn_if_apart(folder, alike)
    whole = [Span(min(alike).first_ns, max(s.last_ns for s in alike), words) for words, alike in spans.items()]
    if len(runs := _overlapping(whole, 0)) < 2:
        return {"": processes}
    names: dict[str, str] = {}
    for run in runs:
        name = "+".join(sorted(spans[words][0].name if len(spans[words]) == 1 else words for words in run))
        names |= dict.fromkeys(run, name)
    found: defaultdict[str, list[Process]] = defaultdict(list)
    for process in processes:
        if process.words in names:
            found[names[process.words]].append(process)
        elif process.dispatches:
            log.warning("%s: this run has no dispatches", process.dispatches)
    return dict(sorted(found.items()))


def _processes(files: Mapping[str, Path]) -> list[Process]:
    prefixes = {match["prefix"] for name in files if (match := ROCPROFV3_FILE.fullmatch(name))}
    return [
        Process(
            prefix,
            files.get(f"{prefix}counter_collection.csv") or files.get(f"{prefix}kernel_trace.csv"),
            files.get(f"{prefix}agent_info.csv"),
        )
        for prefix in sorted(prefixes, key=lambda prefix: (len(prefix), prefix))
    ]


def _span(path: Path, name: str) -> Span | None:
    table = Table(path)
    if table.is_empty:
        return None
    table.require(START, END)
    table.load([START, END])
    start_ns, duration_ns = table.times()
    return Span(int(start_ns.min()), int((start_ns + duration_ns).max()), name)


def _overlapping(spans: list[Span], slack_ns: int) -> list[list[str]]:
    """The names, in groups that have more than `slack_ns` between them."""
    groups: list[list[str]] = []
    reach_ns = 0
    for span in sorted(spans):
        if not groups or span.first_ns > reach_ns + slack_ns:
            groups.append([])
        groups[-1].append(span.name)
        reach_ns = max(reach_ns, span.last_ns)
    return groups


def _warn_if_apart(folder: Path, spans: list[Span]) -> None:
    if len(groups := _overlapping(spans, RANK_SKEW_NS)) > 1:
        log.warning(
            "%s: the times of %s and %s do not overlap, so they are taken as ranks on different hosts."
            " If they are separate runs, give each a folder of its own.",
            *(folder, groups[0][0], groups[1][0]),
        )
