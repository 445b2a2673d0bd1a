"""Values as the cells of a CSV file."""

import math
import re
from collections.abc import Iterable

# A spreadsheet would run such a cell as a formula. A plain negative number is harmless.
_FORMULA = re.compile(r"(?!-[\d.]+\Z)[=+\-@\t\r]")


def csv_cell(value: object) -> object:
    """Text stays text in a spreadsheet, and a number that is not finite is left empty."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str) and _FORMULA.match(value):
        return f"'{value}"
    return None if isinstance(value, float) and not math.isfinite(value) else value


def csv_row(values: Iterable[object]) -> list[object]:
    # Most cells are empty or plain numbers, and an export has millions. Only a finite number less itself is 0.
    return [
        value if value is None or (type(value) in (int, float) and value - value == 0) else csv_cell(value)  # type: ignore[operator]
        for value in values
    ]
