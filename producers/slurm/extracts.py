"""The CSV that `sh5util -E` writes, also after a spreadsheet has saved it again."""

import csv
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from batchscope.producers.files.opening import Damaged, Input, lines_of, text_of
from batchscope.producers.slurm import rows, tables
from batchscope.producers.slurm.tables import Run
from batchscope.runtime.settings import Settings
from batchscope.schemas.dead_letters import refusal
from batchscope.schemas.errors import BadInput
from batchscope.schemas.stream import Source

# They are all held, to be sorted.
MAX_LINES = 10_000_000
_SEPARATORS = ",;\t|"
_HEAD_LINES = 20
_MEASURES = (
    *dict.fromkeys(column for columns in tables.REQUIRED.values() for column in columns),
    *(column for column, *_ in rows.GPU_LEVELS),
    *rows.POWER_COLUMNS,
    "Pages",
)
_SPELLING = {name.lower(): name for name in ("Step", "Node", "Series", "ElapsedTime", rows.TIME, *_MEASURES)}
_STEP = re.compile(r"-?[0-9]+|batch|extern|interactive")
_NODE = re.compile(r"[\w.-]+", re.ASCII)
_WHOLE = re.compile(r"([0-9]{1,12})(?:[.,]0+)?")
_EXTRACT_AGAIN = "Extract it again, or give the .h5 file."


class Header(NamedTuple):
    line: int
    separator: str
    kind: rows.SeriesType
    columns: list[str]
    measures: tuple[str, ...]


def recognises(head: bytes) -> bool:
    """True for every kind of extract, so that `read` can name those that are of no use."""
    return any(map(_separator_of_header, text_of(head).splitlines()[:_HEAD_LINES]))


def read(file: Input, settings: Settings) -> Source:
    """All of the extract's samples, or one refusal and none."""
    try:
        with file.text() as text:
            runs = _runs(file.name, lines_of(text))
        found = tables.batches(file.name, tables.job_of(file.name, settings), runs, settings)
    except BadInput as error:
        yield refusal(error)
    except (Damaged, csv.Error, OSError) as error:
        yield refusal(BadInput(file.name, f"cannot read it ({error})", _EXTRACT_AGAIN))
    else:
        yield from found


def _runs(name: str, lines: Iterable[str]) -> list[Run]:
    grouped: dict[tuple[int, str, str, str, int], list[list[float]]] = defaultdict(list)
    headers = {}
    for place, header, row in _rows(name, lines):
        if not _STEP.fullmatch(step := row["Step"].lower()) or not _NODE.fullmatch(row["Node"]):
            raise BadInput(place, f"{row['Step']!r} and {row['Node']!r} are not a step and a node", _EXTRACT_AGAIN)
        task = str(_whole(place, row, "Series")) if header.kind == "Tasks" else ""
        second = _whole(place, row, rows.TIME)
        # The runs of a requeued job have the same step, and differ in when it started.
        started = second - _whole(place, row, "ElapsedTime")
        numbers = [_number(place, row, column, header.separator) for column in header.measures]
        grouped[header.line, step, row["Node"], task, started].append([second, *numbers])
        headers[header.line] = header
    if not grouped:
        raise BadInput(name, "the extract has a header and no rows", _EXTRACT_AGAIN)
    runs = []
    for (line, step, node, task, _), found in grouped.items():
        # The rows may have been sorted by any column. Lustre's, of one second, are in order when their totals are.
        columns = np.array(sorted(found)).T
        table = dict(zip((rows.TIME, *headers[line].measures), columns, strict=True))
        runs.append(Run(headers[line].kind, step, node, task, table))
    return runs


def _rows(name: str, lines: Iterable[str]) -> Iterator[tuple[str, Header, dict[str, str]]]:
    """Several extracts may follow one another, each with its header."""
    header = None
    for number, line in enumerate(lines, 1):
        if number > MAX_LINES:
            raise BadInput(name, f"it has over {MAX_LINES:,} lines", "Give the .h5 file, or extract each step alone.")
        if separator := _separator_of_header(line):
            header = _header(name, number, line, separator)
        elif header and not line.startswith("#") and any(cells := _cells(line, header.separator)):
            place, width = f"{name}:{number}", len(header.columns)
            if len(cells) < width or any(cells[width:]):
                raise BadInput(place, f"the row has {len(cells)} fields and the header {width}", _EXTRACT_AGAIN)
            yield place, header, dict(zip(header.columns, cells, strict=False))


def _separator_of_header(line: str) -> str | None:
    if "dtime" in (line := line.lower()):
        for separator in _SEPARATORS:
            cells = {cell.strip(' "\ufeff\r\n') for cell in line.split(separator)}
            # The misspelling is that of `sh5util -I`.
            if "step" in cells and cells & {"elapsedtime", "elaspedtime"}:
                return separator
    return None


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def _header(name: str, number: int, line: str, separator: str) -> Header:
    columns = [_SPELLING.get(cell.lower(), cell) for cell in _cells(line.lstrip("\ufeff"), separator)]
    while not columns[-1]:
        columns.pop()
    fix = "Give the .h5 file, or extract with `sh5util -E -l Node:TimeSeries`."
    if "ElaspedTime" in columns:
        raise BadInput(name, "it is an item extract (sh5util -I), whose rows have no wall-clock time", fix)
    if f"Min_{rows.TIME}" in columns:
        raise BadInput(name, "it is a totals extract (sh5util -E -l Node:Totals), which cannot be placed in time", fix)
    place = f"{name}:{number}"
    kind = tables.checked_kind(place, columns)
    measures = tuple(column for column in columns if column in _MEASURES or column.endswith("Power"))
    for column in ("Step", "Node", "ElapsedTime", rows.TIME, *measures, *(["Series"] if kind == "Tasks" else [])):
        if columns.count(column) != 1:
            raise BadInput(place, f"the header needs exactly one column {column}", _EXTRACT_AGAIN)
    return Header(number, separator, kind, columns, measures)


def _whole(place: str, row: dict[str, str], column: str) -> int:
    if found := _WHOLE.fullmatch(row[column]):
        return int(found[1])
    raise BadInput(place, f"{column} is {row[column]!r}, not a whole number in plain digits", _EXTRACT_AGAIN)


def _number(place: str, row: dict[str, str], column: str, separator: str) -> float:
    text = row[column]
    # sh5util writes six decimals, so a comma before exactly three digits could as well group thousands.
    is_decimal_comma = not re.fullmatch(r"[1-9]\d{0,2},\d{3}", text) or (separator == ";" and column.endswith("MB"))
    try:
        number = float(text.replace(",", ".") if is_decimal_comma else text)
    except ValueError:
        number = math.nan
    is_count = not column.endswith(("MB", "Time"))
    # The GPU columns hold anything at all, which is sorted out with the rest of the arithmetic.
    if column.startswith("GPU") or (0 <= number < math.inf and (number.is_integer() or not is_count)):
        return number
    raise BadInput(place, f"{column} is {text!r}, not a number as sh5util writes it", _EXTRACT_AGAIN)
