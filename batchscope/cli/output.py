"""Rows on stdout: a table in human units for people, and CSV or JSON lines in base units for programs."""

import json
import math
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import StrEnum
from itertools import chain
from typing import Annotated, NamedTuple

from typer import Option

from batchscope.query.units import human


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSONL = "jsonl"


FormatOption = Annotated[Format, Option("--format", help="A table in human units, or base units for programs.")]

Row = Mapping[str, object]


class Column(NamedTuple):
    name: str
    # The base unit of its numbers, as in the catalogue.
    unit: str = ""


def print_rows(columns: Sequence[Column], rows: Iterable[Row], form: Format) -> int:
    """Print the rows and return their number. JSON lines have all of a row's keys; no rows print nothing."""
    remaining = iter(rows)
    first = next(remaining, None)
    if first is None:
        return 0
    rows = chain([first], remaining)
    if form == Format.TABLE:
        return _print_table(columns, list(rows))
    if form == Format.CSV:
        names = [column.name for column in columns]
        return print_csv(names, (list(map(row.get, names)) for row in rows))
    return _print_lines(_json_lines(rows))


def print_csv(names: Sequence[str], rows: Iterable[Sequence[object]]) -> int:
    """Print the rows and return their number. No rows print no header."""
    from batchscope.query.csv_cells import csv_line

    return _print_lines(map(csv_line, rows), csv_line(names) + "\n")


def _print_lines(lines: Iterable[str], header: str = "") -> int:
    count = 0
    for count, line in enumerate(lines, 1):
        sys.stdout.write(f"{header if count == 1 else ''}{line}\n")
    return count


def say(line: str) -> None:
    """On stderr, after all that has been printed."""
    sys.stdout.flush()
    print(line, file=sys.stderr)


def _json_lines(rows: Iterable[Row]) -> Iterator[str]:
    from msgspec.json import encode, format

    for row in rows:
        # Four times as quick as `json`, which is left to escape what is not ASCII.
        line = format(encode(row), indent=0).decode()
        yield line if line.isascii() else json.dumps(json.loads(line))


def _print_table(columns: Sequence[Column], rows: Sequence[Row]) -> int:
    aligned = []
    for name, unit in columns:
        values = [row.get(name) for row in rows]
        cells = [name, *(_table_cell(value, unit) for value in values)]
        width = max(map(len, cells))
        pad = str.rjust if any(map(_is_number, values)) else str.ljust
        aligned.append([pad(cell, width) for cell in cells])
    for line in zip(*aligned, strict=True):
        print("  ".join(line).rstrip())
    return len(rows)


def _table_cell(value: object, unit: str) -> str:
    if _is_missing(value):
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return human(value, unit)
    # A name from a job must not be able to move the cursor or break the line.
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in str(value))


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _is_missing(value: object) -> bool:
    return value is None or (isinstance(value, float) and not math.isfinite(value))
