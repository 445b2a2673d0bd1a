"""Tokens that say where the next page starts. They grant nothing: each page is checked as a new question."""

import base64
import hashlib
from typing import Annotated, TypeVar

import msgspec
from fastapi import Query

from batchscope.query import times
from batchscope.schemas.errors import WrongUsage

Position = TypeVar("Position")

MOST_ROWS = 10_000
_END_OF_TIME = 2**33

Seconds = Annotated[int, msgspec.Meta(ge=0, le=_END_OF_TIME)]
Limit = Annotated[int, Query(ge=1, description=f"Rows in a page, at most {MOST_ROWS:,}.")]
Token = Annotated[str | None, Query(description="The `next_token` of the page before. Repeat the other parameters.")]


def check_limit(place: str, asked: float, most: int, what: str, fix: str) -> None:
    if asked > most:
        raise WrongUsage(place, f"it is past the limit of {most:,} {what}", fix)


def check_page(limit: int) -> None:
    check_limit("limit", limit, MOST_ROWS, "rows in a page", "Ask for fewer, and follow next_token.")


def read_time(place: str, text: str | None) -> int | None:
    """As whole seconds, which a token can hold."""
    moment = int(times.parse_time(place, text)) if text else None
    if moment is not None and not 0 <= moment <= _END_OF_TIME:
        raise WrongUsage(place, "it is before 1970 or after 2241", "Check the year.")
    return moment


def write_token(question: object, position: object) -> str:
    return _digest(question) + base64.urlsafe_b64encode(msgspec.json.encode(position)).decode().rstrip("=")


def read_token(token: str, question: object, kind: type[Position]) -> Position:
    digest = _digest(question)
    try:
        if not token.startswith(digest):
            raise ValueError
        return msgspec.json.decode(base64.urlsafe_b64decode(token.removeprefix(digest) + "=="), type=kind)
    except (ValueError, msgspec.DecodeError):
        fix = "Send next_token as it came, with the first page's other parameters."
        raise WrongUsage("token", "it does not belong to this query", fix) from None


def _digest(question: object) -> str:
    return hashlib.sha256(msgspec.json.encode(question, order="sorted")).hexdigest()[:12]
