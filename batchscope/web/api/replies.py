"""Replies as JSON and as CSV."""

from collections.abc import Iterable
from typing import Annotated, Literal

import msgspec
from fastapi import Query, Response

from batchscope.schemas.errors import WrongUsage
from batchscope.web.api import exports

Format = Annotated[
    Literal["json", "csv", "jsonl"],
    Query(alias="format", description="A page of CSV or JSON lines has its token in the header `X-Next-Token`."),
]
Whole = Annotated[bool, Query(description="All rows in one streamed answer, with no pages. Needs CSV or JSON lines.")]


def as_json(value: object) -> Response:
    """A number that is not finite becomes null."""
    return Response(msgspec.json.encode(value), media_type="application/json")


def as_page(blocks: Iterable[bytes], form: str, next_token: str | None) -> Response:
    headers = {"X-Next-Token": next_token} if next_token else {}
    return Response(b"".join(blocks), headers=headers, media_type=exports.MEDIA_TYPES[form])


def check_whole(form: str, token: str | None) -> None:
    if form == "json":
        raise WrongUsage("whole", "JSON comes in pages", "Add format=csv or format=jsonl.")
    if token:
        raise WrongUsage("whole", "a token asks for a page", "Give one of the two.")
