"""The profiler's CSV files as columns. Every refusal names the file."""

import csv
import re
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal, InvalidOperation
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from batchscope.schemas.arrays import Floats, Integers
from batchscope.schemas.errors import BadInput

FIX = "Copy the folder again, or profile the program again."
# Each block costs time for each of up to 2,700 columns, so blocks are few.
BLOCK_BYTES = 16 << 20
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = f"cannot read it ({error.strerror or error})"
        raise BadInput(path, cause, "Give a whole workload folder that you may read.") from error
    except (pa.ArrowException, csv.Error, UnicodeDecodeError) as error:
        raise BadInput(path, f"it is cut short or is not valid CSV ({error})", FIX) from error


def header(path: Path) -> list[str]:
    with reading(path), path.open(encoding="utf-8-sig", newline="") as lines:
        return next(csv.reader(lines), [])


def records(path: Path) -> list[dict[str, str]]:
    """The rows of a small file."""
    with reading(path), path.open(encoding="utf-8-sig", errors="replace", newline="") as lines:
        rows = filter(None, csv.reader(lines))
        names = next(rows, [])
        return [dict(zip(names, row, strict=False)) for row in rows]


def columns(path: Path, as_text: tuple[str, ...] = ()) -> dict[str, pa.ChunkedArray]:
    with reading(path):
        table = arrow_csv.read_csv(
            path,
            arrow_csv.ReadOptions(block_size=BLOCK_BYTES, use_threads=False),
            convert_options=arrow_csv.ConvertOptions(column_types=dict.fromkeys(as_text, pa.string())),
        )
        return dict(zip(table.column_names, table.columns, strict=True))


def numbers(path: Path, name: str, column: pa.ChunkedArray) -> Integers | Floats | None:
    """Integers if all values are whole, however they were written. None for a column that has no number at all."""
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        values: Integers | Floats = column.to_numpy()
        if values.dtype.kind == "f" and np.all((np.abs(values) < 2.0**63) & (values == np.floor(values))):
            return values.astype(np.int64)
        return values
    with reading(path):
        cells = [cell or "" for cell in column.cast(pa.string()).to_pylist()]
    if not any(NUMBER.fullmatch(cell) for cell in cells):
        return None
    row = next((row for row, cell in enumerate(cells) if cell and not NUMBER.fullmatch(cell)), 0)
    raise _not_a_number(path, name, row, cells[row])


def exact_numbers(path: Path, name: str, column: pa.ChunkedArray) -> list[int | Decimal]:
    """A text column's numbers. Timestamps pass 2^53, where a double would lose nanoseconds."""
    values = []
    for row, cell in enumerate(column.to_pylist()):
        try:
            value = _exact(cell)
            if not 0 <= value < 2**63:
                raise ValueError(cell)
        except (ValueError, InvalidOperation) as error:
            raise _not_a_number(path, name, row, cell) from error
        values.append(value)
    return values


def _exact(text: str) -> int | Decimal:
    if text.isdigit():
        return int(text)
    # A mean over passes is a double, printed with the fewest digits that identify it: ...86.2 stands for ...86.25.
    double = float(text)
    return Decimal(double if repr(double) == text else text)


def _not_a_number(path: Path, name: str, row: int, cell: str) -> BadInput:
    return BadInput(path, f"{name} on line {row + 2} is {cell[:40]!r}, which is not a valid number", FIX)
