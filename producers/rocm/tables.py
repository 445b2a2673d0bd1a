"""The profiler's CSV files, plain or gzipped, as columns. Every refusal names the file."""

import csv
import gzip
import io
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from decimal import Decimal, InvalidOperation
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from batchscope.producers.files.opening import GZIP_ERRORS, Damaged, lines_of
from batchscope.producers.rocm import vocabulary
from batchscope.producers.rocm.names import is_gzipped
from batchscope.producers.rocm.vocabulary import COUNTER, DISPATCH, END, GPU, KERNEL, PROCESS, START
from batchscope.schemas.arrays import Floats, Integers
from batchscope.schemas.errors import BadInput

FIX = "Copy the folder again, or profile the program again."
SPREADSHEET_FIX = "Use the profiler's own file, or save it as comma-separated UTF-8 with the header first."
# Each block costs time for each column, and memory for all of its cells, wanted or not.
BLOCK_BYTES_PER_COLUMN = 8 << 10
MIN_BLOCK_BYTES, MAX_BLOCK_BYTES = 1 << 20, 16 << 20
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
# Timestamps pass 2^53, where a double would lose nanoseconds, so they are parsed here.
TYPES = dict.fromkeys((DISPATCH, GPU, PROCESS, START, END), pa.string())
TYPES |= dict.fromkeys((KERNEL, COUNTER), pa.dictionary(pa.int32(), pa.string()))


class NoDispatches(BadInput):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder, "the workload has no dispatches", "Profile again with filters that match a kernel.")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        raise BadInput(path, "it does not fit in memory", "Allow more, or profile fewer dispatches.") from error
    except Damaged as error:
        raise BadInput(path, str(error), FIX) from error
    except (pa.ArrowException, csv.Error, UnicodeDecodeError, *GZIP_ERRORS) as error:
        detail = "".join(filter(str.isprintable, str(error)[:120]))
        raise BadInput(path, f"it is cut short or is not valid CSV ({detail})", FIX) from error
    except OSError as error:
        cause = f"cannot read it ({error.strerror or error})"
        raise BadInput(path, cause, "Give a whole workload folder that you may read.") from error


@contextmanager
def opened(path: Path) -> Iterator[io.BufferedReader | gzip.GzipFile]:
    with reading(path), gzip.open(path) if is_gzipped(path) else path.open("rb") as file:
        yield file


def records(path: Path) -> list[dict[str, str]]:
    """The rows of a small file, without their empty cells."""
    with _lines(path) as lines:
        names = [name.strip() for name in _header(path, lines)]
        found = list(filter(any, csv.reader(lines)))
    if any(any(row[len(names) :]) for row in found):
        raise BadInput(path, "a row has more cells than the header", SPREADSHEET_FIX)
    return [{name: cell.strip() for name, cell in zip(names, row, strict=False) if cell.strip()} for row in found]


@contextmanager
def _lines(path: Path) -> Iterator[Iterator[str]]:
    with opened(path) as file, io.TextIOWrapper(file, "utf-8-sig", errors="replace", newline="") as lines:
        yield lines_of(lines)


def _header(path: Path, lines: Iterator[str]) -> list[str]:
    names = next(filter(any, csv.reader(lines)), [])
    if any("\0" in name or "\ufffd" in name for name in names):
        raise BadInput(path, "it is not valid CSV in UTF-8", SPREADSHEET_FIX)
    if names and (re.search("[;\t|]|^sep=|^#", names[0]) or (len(names) > 1 and not any(names[1:]))):
        raise BadInput(path, "its first line is not a comma-separated header", SPREADSHEET_FIX)
    return names


class Table:
    """One file. Its columns go by the names of `vocabulary`, and are parsed only once they are loaded."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.rows = 0
        self._loaded: dict[str, pa.ChunkedArray] = {}
        self._written: dict[str, str] = {}
        with _lines(path) as lines:
            for name in _header(path, lines):
                self._written.setdefault(vocabulary.column_name(name), name)
            self.is_empty = all(map(str.isspace, lines))
        self.names = self._written.keys()

    def lack(self, *names: str) -> str | None:
        """Which of these columns are missing, in the spelling of the version that wrote the file."""
        is_old = self._written.get(KERNEL) == "KernelName"
        missing = [name for name in names if name not in self.names]
        spelt = [next(iter(vocabulary.SPELLINGS[name]), name) if is_old else name for name in missing]
        return f"it has no column {', '.join(spelt)}" if missing else None

    def require(self, *names: str) -> None:
        if cause := self.lack(*names):
            raise BadInput(self.path, cause, FIX)

    def load(self, names: Collection[str]) -> None:
        # To infer types pyarrow keeps the whole file in memory, so that is only for what doubles cannot hold.
        try:
            table = self._parse(names, {name: TYPES.get(name, pa.float64()) for name in names})
        except BadInput:
            table = None
        if table is None or any(map(_is_inexact, table.columns)):
            table = self._parse(names, {name: TYPES[name] for name in names if name in TYPES})
        self.rows = table.num_rows
        self._loaded = dict(zip(names, table.columns, strict=True))

    def _parse(self, names: Collection[str], types: dict[str, pa.DataType]) -> pa.Table:
        block_bytes = min(max(BLOCK_BYTES_PER_COLUMN * len(names), MIN_BLOCK_BYTES), MAX_BLOCK_BYTES)
        wanted = arrow_csv.ConvertOptions(
            column_types={self._written[name]: kind for name, kind in types.items()},
            include_columns=[self._written[name] for name in names],
        )
        with reading(self.path), pa.input_stream(self.path, "gzip" if is_gzipped(self.path) else None) as file:
            options = arrow_csv.ReadOptions(block_size=block_bytes, use_threads=False)
            return arrow_csv.read_csv(file, options, convert_options=wanted)

    def labels(self, name: str) -> tuple[list[str], Integers]:
        """The distinct texts of a column, and each row's index into them."""
        column = self._loaded.pop(name).combine_chunks()
        numbers: dict[str, int] = {}
        trimmed = [numbers.setdefault(text.strip(), len(numbers)) for text in column.dictionary.to_pylist()]
        indexes = np.array(trimmed, np.int64)[column.indices.to_numpy()]
        if "" in numbers:
            line = np.argmax(indexes == numbers[""]) + 2
            raise BadInput(self.path, f"{self._written[name]} on line {line} is empty", FIX)
        return list(numbers), indexes

    def numbers(self, name: str) -> Integers | Floats | None:
        """None for a column that has no number at all."""
        column = self._loaded.pop(name)
        if column.null_count == len(column):
            return None
        if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
            return narrowed(column.to_numpy())
        with reading(self.path):
            cells = [cell or "" for cell in column.cast(pa.string()).to_pylist()]
        if not any(re.match(r"\W*\d", cell) for cell in cells):
            return None
        row = next((row for row, cell in enumerate(cells) if cell and not NUMBER.fullmatch(cell)), 0)
        raise self._not_a_number(name, row, cells[row])

    def ids(self, name: str) -> Integers:
        return self._exact(name)[0]

    def times(self) -> tuple[Integers, Floats]:
        """Each row's start and duration."""
        (start, start_fraction), (end, end_fraction) = self._exact(START), self._exact(END)
        durations = (end - start) + (end_fraction - start_fraction)
        if durations.min() < 0:
            raise BadInput(self.path, f"the dispatch on line {durations.argmin() + 2} ends before it starts", FIX)
        return start, durations

    def _exact(self, name: str) -> tuple[Integers, Floats]:
        """The whole part and the fraction of each number."""
        column = self._loaded.pop(name)
        try:
            whole = column.cast(pa.int64()).to_numpy()
            if whole.min() >= 0:
                return whole, np.zeros(len(whole))
        except pa.ArrowInvalid:
            pass
        # A row per counter repeats each text many times.
        distinct = column.combine_chunks().dictionary_encode()
        rows = distinct.indices.to_numpy()
        values = []
        for number, cell in enumerate(distinct.dictionary.to_pylist()):
            if (value := _decimal(cell.strip().removeprefix("Agent "))) is None:
                raise self._not_a_number(name, int(np.argmax(rows == number)), cell)
            values.append(value)
        return np.array(values, np.int64)[rows], np.array([value % 1 for value in values], np.float64)[rows]

    def _not_a_number(self, name: str, row: int, cell: str) -> BadInput:
        cause = f"{self._written[name]} on line {row + 2} is {cell[:40]!r}, which is not a valid number"
        return BadInput(self.path, cause, FIX)


def _is_inexact(column: pa.ChunkedArray) -> bool:
    return pa.types.is_floating(column.type) and bool(np.any(np.abs(column.to_numpy()) >= 2**53))


def narrowed(values: Integers | Floats) -> Integers | Floats:
    """Integers if all values are whole, however they were written."""
    if values.dtype.kind == "i":
        return values
    with np.errstate(invalid="ignore"):
        whole = values.astype(np.int64)
    return whole if np.array_equal(whole, values) else values


def _decimal(text: str) -> Decimal | None:
    try:
        # A mean over passes is a double, printed with the fewest digits that identify it: ...86.2 is ...86.25.
        double = float(text)
        value = Decimal(double if repr(double) == text else text)
        return value if 0 <= value < 2**63 else None
    except (ValueError, InvalidOperation):
        return None
