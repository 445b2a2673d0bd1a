"""Polls a live pool: its collector for slots and schedds, then each schedd for jobs."""

import importlib.util
import time
import uuid
from collections.abc import Generator, Iterator
from contextlib import closing

import msgspec

from batchscope.producers.condor import queries, spool
from batchscope.producers.condor.queries import Location, Query
from batchscope.runtime.settings import Settings
from batchscope.schemas.ads import JOBS, SLOTS
from batchscope.schemas.dead_letters import DeadLetter, refusal
from batchscope.schemas.errors import BatchscopeError, Unavailable, WrongUsage
from batchscope.schemas.stream import Idle, Item, Position, SavedPosition, Source

# When a schedd or the collector restarts, the schedd is unlisted for a while, and its jobs have not gone.
UNLISTED_GRACE_SECONDS = 600
_WAIT = Idle(0.05)


def poll(settings: Settings, saved: SavedPosition, *, once: bool) -> Source:
    """Yields Idle while daemons are answering, as well as between polls."""
    if settings.pool is None:
        raise WrongUsage("pool", "no pool is named", "Give the collector as --pool HOST[:PORT].")
    if importlib.util.find_spec("htcondor2") is None:
        fix = "On Linux, run `pip install htcondor`. Elsewhere, give files from `condor_q -long` instead."
        raise BatchscopeError(settings.pool, "polling a pool needs the htcondor package", fix)
    key = f"condor-schedds:{settings.cluster}:{settings.pool}"
    last_listed = msgspec.json.decode(saved(key) or "{}", type=dict[str, int])
    while True:
        started = time.time()
        yield from _one_poll(settings, settings.pool, int(started), last_listed)
        yield Position(key, msgspec.json.encode(last_listed).decode())
        if once:
            return
        # Polls keep to the clock, so that no drift leaves a minute without one.
        due = started - started % settings.poll_seconds + settings.poll_seconds
        yield Idle(min(max(due - time.time(), 0), settings.poll_seconds))


def _one_poll(settings: Settings, pool: str, now: int, last_listed: dict[str, int]) -> Iterator[Item]:
    this = spool.Poll(settings.cluster, uuid.uuid4().hex, now, (JOBS, SLOTS))
    limits = (settings.poll_timeout_seconds, settings.secret_attributes)
    listing = yield from _list_schedds(Query("schedds", pool, pool, *limits))
    if isinstance(listing, str):
        this.note_gap(JOBS, listing)
        yield _failed(this, SLOTS, pool, listing)
        yield this.manifest()
        return
    for name in _unlisted(listing, last_listed, now):
        yield _failed(this, JOBS, name, "the collector no longer lists it")
    wanted = [Query("slots", pool, pool, *limits)]
    wanted += [Query("jobs", at.name, at.address, *limits, version=at.version) for at in listing.values()]
    with closing(queries.answers(wanted)) as answers:
        for answer in answers:
            if answer is None:
                yield _WAIT
            elif answer.failure:
                yield _failed(this, answer.query.subject, answer.query.daemon, answer.failure)
            else:
                this.note_reply(answer.query.subject, answer.query.daemon)
                yield from this.chunks(answer.output)
    yield this.manifest()


def _list_schedds(query: Query) -> Generator[Idle, None, dict[str, Location] | str]:
    """The schedds by name, or why they are not known."""
    with closing(queries.answers([query])) as answers:
        while (answer := next(answers)) is None:
            yield _WAIT
        if answer.failure:
            return answer.failure
        return {at.name: at for at in msgspec.json.decode(answer.output.read(), type=list[Location])}


def _unlisted(listing: dict[str, Location], last_listed: dict[str, int], now: int) -> list[str]:
    """The schedds that are expected back. Brings `last_listed` up to date."""
    last_listed.update(dict.fromkeys(listing, now))
    for name in [name for name, listed_at in last_listed.items() if now - listed_at > UNLISTED_GRACE_SECONDS]:
        del last_listed[name]
    return sorted(last_listed.keys() - listing.keys())


def _failed(this: spool.Poll, section: str, daemon: str, failure: str) -> DeadLetter:
    this.note_reply(section, daemon, failure)
    kind = "schedd" if section == JOBS else "collector"
    fix = (
        "Check that it is running and reachable, and that this account has READ access (a token in"
        " SEC_TOKEN_DIRECTORY). If it is only slow, raise poll_timeout_seconds."
    )
    return refusal(Unavailable(f"{kind} {daemon}", failure, fix))
