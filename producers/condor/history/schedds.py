"""Reads the job and epoch history of each schedd in a pool, each at its own pace."""

import logging
import mmap
import os
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import IO

import msgspec

from batchscope.producers.condor import queries
from batchscope.producers.condor.classads import ClassAd
from batchscope.producers.condor.history import records
from batchscope.producers.condor.history.cursor import AD, CURSOR, NOT_KEPT, PAGE_ADS, Cursor, HistoryQuery
from batchscope.producers.condor.pool import list_schedds
from batchscope.producers.condor.queries import Answer, Location, Query
from batchscope.runtime.settings import Settings
from batchscope.schemas import ad_json
from batchscope.schemas.dead_letters import DeadLetter, refusal
from batchscope.schemas.errors import Unavailable
from batchscope.schemas.stream import Idle, Item, Position, SavedPosition, Source

log = logging.getLogger(__name__)

RETRY_GAP_SECONDS = 3600
LONGEST_TIMEOUT_SECONDS = 3600
_WAIT = Idle(0.05)


@dataclass
class _Feed:
    """One of a schedd's two histories."""

    key: str
    runs: bool
    at: Location
    cursor: Cursor
    due: bool = True
    failing: bool = False
    kept: bool = True
    retry_gap_at: float = 0

    def __str__(self) -> str:
        return f"{'epoch' if self.runs else 'job'} history of schedd {self.at.name}"


def follow(settings: Settings, saved: SavedPosition, *, once: bool, page_ads: int = PAGE_ADS) -> Source:
    """Goes beside `pool.poll`, which is left to report a collector that does not answer."""
    feeds: dict[str, _Feed] = {}
    running: dict[str, Generator[Answer | None]] = {}
    next_round = 0.0
    try:
        while True:
            if time.monotonic() >= next_round:
                next_round = float("inf") if once else time.monotonic() + settings.poll_seconds
                yield from _start_round(feeds, settings, saved)
            for feed in feeds.values():
                if feed.due and feed.key not in running and len(running) < queries.SIDE_BY_SIDE:
                    feed.due = False
                    running[feed.key] = queries.answers([_query(feed, settings, page_ads)])
            for key in list(running):
                if answer := next(running[key]):
                    with closing(running.pop(key)):
                        yield from _take(feeds[key], answer, settings)
                    # To the back of the line, so that slow schedds cannot keep the rest waiting for ever.
                    feeds[key] = feeds.pop(key)
            if running or any(feed.due for feed in feeds.values()):
                yield _WAIT
            elif once:
                return
            else:
                yield Idle(max(next_round - time.monotonic(), 0))
    finally:
        for answers in running.values():
            answers.close()


def _start_round(feeds: dict[str, _Feed], settings: Settings, saved: SavedPosition) -> Iterator[Item]:
    pool = settings.pool or ""
    listing = yield from list_schedds(Query("schedds", pool, pool, settings.poll_timeout_seconds, ()))
    for at in () if isinstance(listing, str) else listing.values():
        for runs in (False, True) if settings.history_runs else (False,):
            key = f"condor-{'runs' if runs else 'history'}:{settings.cluster}:{at.name}"
            if key not in feeds:
                feeds[key] = _Feed(key, runs, at, _restored(key, saved))
            feeds[key].at, feeds[key].due = at, True


def _restored(key: str, saved: SavedPosition) -> Cursor:
    try:
        return msgspec.json.decode(saved(key) or "{}", type=Cursor)
    except msgspec.DecodeError:
        log.warning("The saved position %s is damaged, so that history is read again from its start.", key)
        return Cursor()


def _query(feed: _Feed, settings: Settings, page_ads: int) -> HistoryQuery:
    if retry_gap := time.monotonic() >= feed.retry_gap_at:
        feed.retry_gap_at = time.monotonic() + RETRY_GAP_SECONDS
    if feed.cursor.gap and time.time() - feed.cursor.gap_found_at > settings.horizon_seconds:
        feed.cursor = msgspec.structs.replace(feed.cursor, gap=None, gap_found_at=0)
    return HistoryQuery(
        "jobs",
        feed.at.name,
        feed.at.address,
        settings.poll_timeout_seconds * feed.cursor.patience,
        settings.secret_attributes,
        version=feed.at.version,
        runs=feed.runs,
        cursor=feed.cursor,
        retry_gap=retry_gap,
        page_ads=page_ads,
    )


def _take(feed: _Feed, answer: Answer, settings: Settings) -> Iterator[Item]:
    """The whole pages of an answer, even of one that was cut off, and what to do next."""
    before, answered = feed.cursor, False
    page: list[bytes] = []
    for line in _lines(answer.output):
        if line.startswith(AD):
            page.append(line[1:])
        elif line.startswith(CURSOR) and line.endswith(b"\n"):
            yield from records.batches(((ClassAd(ad_json.decode(ad)), feed.runs) for ad in page), settings)
            page, answered = [], True
            yield from _move(feed, msgspec.json.decode(line[1:], type=Cursor))
        elif line.startswith(NOT_KEPT) and feed.kept:
            feed.kept = False
            knob = "JOB_EPOCH_HISTORY" if feed.runs else "HISTORY"
            log.info("There is no %s. Setting %s on that schedd would keep one.", feed, knob)
    timeout = answer.query.timeout_seconds
    if not answer.failure:
        feed.failing = False
        yield from _move(feed, msgspec.structs.replace(feed.cursor, patience=max(feed.cursor.patience // 2, 1)))
    elif feed.cursor != before:
        feed.due = True
    elif answered and answer.failure.startswith("no whole answer") and timeout < LONGEST_TIMEOUT_SECONDS:
        log.info("The %s gave no page within %g s. Trying again with twice as long.", feed, timeout)
        feed.due = True
        yield from _move(feed, msgspec.structs.replace(feed.cursor, patience=feed.cursor.patience * 2))
    elif not feed.failing:
        feed.failing = True
        fix = "It is read on from the same place next time. Check that the schedd is running and grants READ access."
        yield refusal(Unavailable(feed, answer.failure, fix))


def _lines(output: IO[bytes]) -> Iterator[bytes]:
    """Leaves the file's position alone, as a process that has timed out may still be writing there."""
    if size := os.fstat(output.fileno()).st_size:
        with mmap.mmap(output.fileno(), size, access=mmap.ACCESS_READ) as written:
            yield from iter(written.readline, b"")


def _move(feed: _Feed, cursor: Cursor) -> Iterator[Position | DeadLetter]:
    if cursor.gap_found_at > feed.cursor.gap_found_at:
        cause = "the schedd does not go back as far as the last record that was read, so some may be missing"
        fix = (
            "Raise its HISTORY_HELPER_MAX_HISTORY, and they are fetched within an hour or at the next start;"
            " or read its files with --history-file."
        )
        yield refusal(Unavailable(feed, cause, fix))
    if cursor != feed.cursor:
        feed.cursor = cursor
        yield Position(feed.key, msgspec.json.encode(cursor).decode())
