"""Whole answers, sent as they are read. Few run at once, so that they leave the server free for others."""

import threading
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain, islice
from typing import Any

import msgspec
from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from batchscope.query.csv_cells import csv_line
from batchscope.query.viewer import Viewer
from batchscope.runtime.settings import Settings
from batchscope.schemas.documents import Store
from batchscope.schemas.errors import BatchscopeError
from batchscope.stores.opening import open_store

MOST_EACH = 4
MOST_AT_ONCE = 24
# Small, since other requests wait while a block is made.
BLOCK_ROWS = 250
MEDIA_TYPES = {"json": "application/json", "csv": "text/csv", "jsonl": "application/jsonl"}
RESPONSES: dict[int | str, dict[str, Any]] = {200: {"content": {"text/csv": {}, "application/jsonl": {}}}}

_running: Counter[str | None] = Counter()
_counting = threading.Lock()


class TooMany(BatchscopeError):
    """The same request can be made again later."""


class _Export(StreamingResponse):
    def __init__(self, blocks: Generator[bytes], media_type: str) -> None:
        # The first block is made now, so that a refusal still gets its status.
        super().__init__(chain([next(blocks, b"")], blocks), media_type=media_type)
        self._blocks = blocks

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with closing(self._blocks):
            await super().__call__(scope, receive, send)


def streamed(
    settings: Settings, viewer: Viewer, form: str, blocks: Callable[[Store], Iterator[bytes]]
) -> StreamingResponse:
    def made() -> Generator[bytes]:
        with _place_for(viewer), closing(open_store(settings)) as store:
            yield from blocks(store)

    return _Export(made(), MEDIA_TYPES[form])


def as_file(response: StreamingResponse, name: str) -> StreamingResponse:
    response.headers["Content-Disposition"] = f'attachment; filename="{name}"'
    return response


def as_lines(rows: Iterable[object]) -> Iterator[bytes]:
    encoder, remaining = msgspec.json.Encoder(), iter(rows)
    while block := list(islice(remaining, BLOCK_ROWS)):
        yield encoder.encode_lines(block)


def as_csv(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[bytes]:
    remaining = chain([columns], rows)
    while block := list(islice(remaining, BLOCK_ROWS)):
        yield "".join([f"{csv_line(row)}\r\n" for row in block]).encode()


@contextmanager
def _place_for(viewer: Viewer) -> Iterator[None]:
    with _counting:
        if _running[viewer.user] >= MOST_EACH:
            raise TooMany("request", f"you have {MOST_EACH} exports running", "Wait for one to end.")
        if _running.total() >= MOST_AT_ONCE:
            raise TooMany("request", f"the server has {MOST_AT_ONCE} exports running", "Try again later.")
        _running[viewer.user] += 1
    try:
        yield
    finally:
        with _counting:
            _running[viewer.user] -= 1
