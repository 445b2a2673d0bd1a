"""Values as the cells of a CSV file."""

import csv
import io
import math
import re
from collections.abc import Sequence
from contextlib import suppress

import msgspec

# A spreadsheet would run such a cell as a formula. A plain negative number is harmless.
_FORMULA = re.compile(r"(?!-[\d.]+\Z)[=+\-@\t\r]")
_FORMULA_IN_JSON = re.compile(r'"[=+\-@]')


def csv_cell(value: object) -> object:
    """Text stays text in a spreadsheet, and a number that is not finite is left empty."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str) and _FORMULA.match(value):
        return f"'{value}"
    return None if isinstance(value, float) and not math.isfinite(value) else value


def csv_line(values: Sequence[object]) -> str:
    """Without its ending. An export has millions of cells, and JSON's encoder is five times as quick as CSV's."""
    with suppress(UnicodeEncodeError):
        text = msgspec.json.encode(values).decode()[1:-1]
        # Unless a cell needs care, the two differ only in their quotes and in how they say None.
        is_plain = text.count(",") == len(values) - 1 and text.count("null") == values.count(None)
        if is_plain and "\\" not in text and not _FORMULA_IN_JSON.search(text):
            return text.replace("null", "").replace('"', "")
    line = io.StringIO()
    csv.writer(line).writerow(map(csv_cell, values))
    return line.getvalue().removesuffix("\r\n")
