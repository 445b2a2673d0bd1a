"""Replies as JSON and as CSV."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Annotated, Literal

import msgspec
from fastapi import Query, Response

from batchscope.query.csv_cells import csv_cell

Format = Annotated[
    Literal["json", "csv"], Query(alias="format", description="CSV has its token in the header `X-Next-Token`.")
]


def as_json(value: object) -> Response:
    """A number that is not finite becomes null."""
    return Response(msgspec.json.encode(value), media_type="application/json")


def as_csv(columns: Sequence[str], rows: Iterable[Iterable[object]], next_token: str | None) -> Response:
    text = io.StringIO()
    csv.writer(text).writerows(map(csv_cell, row) for row in (columns, *rows))
    return Response(text.getvalue(), headers={"X-Next-Token": next_token} if next_token else {}, media_type="text/csv")
