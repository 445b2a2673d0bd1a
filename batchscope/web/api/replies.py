"""Replies as JSON and as CSV."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import Annotated, Literal

import msgspec
from fastapi import Query, Response

Format = Annotated[
    Literal["json", "csv"], Query(alias="format", description="CSV has its token in the header `X-Next-Token`.")
]

# A spreadsheet would run such a cell as a formula. A plain negative number is harmless.
_FORMULA = re.compile(r"(?!-[\d.]+\Z)[=+\-@\t\r]")


def as_json(value: object) -> Response:
    """A number that is not finite becomes null."""
    return Response(msgspec.json.encode(value), media_type="application/json")


def as_csv(columns: Sequence[str], rows: Iterable[Iterable[object]], next_token: str | None) -> Response:
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in (columns, *rows))
    return Response(text.getvalue(), headers={"X-Next-Token": next_token} if next_token else {}, media_type="text/csv")


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
