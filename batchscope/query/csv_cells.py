"""Values as the cells of a CSV file."""

import math
import re
from collections.abc import Iterable
from typing import Any

# A spreadsheet would run such a cell as a formula. A plain negative number is harmless.
_FORMULA = re.compile(r"(?!-[\d.]+\Z)[=+\-@\t\r]")


def csv_cell(value: object) -> object:
    """Text stays text in a spreadsheet, and a number that is not finite is left empty."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str) and _FORMULA.match(value):
        return f"'{value}"
    return None if isinstance(value, float) and not math.isfinite(value) else value


def csv_row(values: Iterable[Any]) -> list[object]:
    """An export has millions of cells, and nearly all stay as they are."""
    return [
        value
        if value is None
        or (kind := type(value)) is int
        or (kind is float and value - value == 0)
        or (kind is str and value[:1].isalnum())
        else csv_cell(value)
        for value in values
    ]
