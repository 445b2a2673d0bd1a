"""Polls a live pool: its collector for slots, daemons and accounts, then each schedd for jobs."""

import importlib.util
import logging
import time
import uuid
from collections.abc import Generator, Iterator
from contextlib import closing

import msgspec
from msgspec.structs import replace

from batchscope.producers.condor import counters, queries, spool
from batchscope.producers.condor.headers import Rules
from batchscope.producers.condor.queries import Location, Query
from batchscope.runtime.settings import Settings
from batchscope.schemas.ads import ACCOUNTS, DAEMONS, JOB_SETS, JOBS, SLOTS
from batchscope.schemas.dead_letters import DeadLetter, refusal
from batchscope.schemas.errors import BatchscopeError, Unavailable, WrongUsage
from batchscope.schemas.stream import Idle, Item, Position, SavedPosition, Source

log = logging.getLogger(__name__)

# When a schedd or the collector restarts, the schedd is unlisted for a while, and its jobs have not gone.
UNLISTED_GRACE_SECONDS = 600
_UNLISTED = "the collector no longer lists it"
_WAIT = Idle(0.05)


def poll(settings: Settings, saved: SavedPosition, *, once: bool) -> Source:
    """Yields Idle while daemons are answering, as well as between polls."""
    if settings.pool is None:
        raise WrongUsage("pool", "no pool is named", "Give the collector as --pool HOST[:PORT].")
    if importlib.util.find_spec("htcondor2") is None:
        fix = "On Linux, run `pip install htcondor`. Elsewhere, give files from `condor_q -long` instead."
        raise BatchscopeError(settings.pool, "polling a pool needs the htcondor package", fix)
    counters.check(settings.counters)
    key = f"condor-schedds:{settings.cluster}:{settings.pool}"
    last_listed = msgspec.json.decode(saved(key) or "{}", type=dict[str, int])
    if not once:
        log.info("Polling %s every %g s.", settings.pool, settings.poll_seconds)
    while True:
        started = time.time()
        # Polls keep to the clock, so that no drift leaves a minute without one.
        due = started - started % settings.poll_seconds + settings.poll_seconds
        deadline = started + settings.poll_seconds if once else due
        yield from _one_poll(settings, settings.pool, started, due, deadline, last_listed)
        yield Position(key, msgspec.json.encode(last_listed).decode())
        if once:
            return
        yield Idle(min(max(due - time.time(), 0), settings.poll_seconds))


def _one_poll(
    settings: Settings, pool: str, started: float, due: float, deadline: float, last_listed: dict[str, int]
) -> Iterator[Item]:
    """Further attempts end by `deadline`. Points hold until `due`, so a late next poll leaves a gap in graphs."""
    of_collector, of_schedds = _sections(settings)
    this = spool.Poll(settings.cluster, uuid.uuid4().hex, int(started), [*of_schedds, *of_collector])
    began, timeout = time.monotonic(), settings.poll_timeout_seconds
    of_pool = Query(
        "schedds",
        pool,
        pool,
        timeout,
        settings.secret_attributes,
        rules=Rules.of(settings),
        whole_ads=settings.whole_ads,
        only_running="jobs" not in settings.pool_sections,
    )
    # None until the collector has answered.
    wanted: list[Query] | None = None
    for attempt in range(1, settings.poll_attempts + 1):
        failures: list[DeadLetter] = []
        if wanted is None:
            listing = yield from list_schedds(replace(of_pool, timeout_seconds=timeout))
            for section in of_schedds:
                this.note_gap(section, listing if isinstance(listing, str) else None)
            if isinstance(listing, str):
                for section in of_collector:
                    this.note_reply(section, pool, listing)
                failures.append(_failure(f"collector {pool}", listing))
            else:
                wanted = [replace(of_pool, subject=section) for section in of_collector]
                for section in of_schedds:
                    for name in _unlisted(listing, last_listed, int(started)):
                        this.note_reply(section, name, _UNLISTED)
                        yield _failure(f"schedd {name}", _UNLISTED)
                    wanted += [
                        replace(of_pool, subject=section, daemon=at.name, address=at.address, version=at.version)
                        for at in listing.values()
                    ]
        if wanted is not None:
            wanted = yield from _ask(this, [replace(query, timeout_seconds=timeout) for query in wanted], failures)
        elapsed = time.monotonic() - began
        timeout = min(timeout, int(deadline - started - elapsed - settings.poll_retry_seconds))
        again = wanted != [] and attempt < settings.poll_attempts and timeout > 0
        for failure in failures:
            # A poll that a later attempt completes has not failed.
            if again:
                log.warning("%s Trying again.", failure)
            else:
                yield failure
        # What has answered is published now, and does not wait for another attempt at the rest.
        yield this.manifest(
            metrics=settings.pool_sections, duration_seconds=elapsed, next_poll_at=int(due), provisional=again
        )
        if not again:
            return
        yield Idle(settings.poll_retry_seconds)


def _sections(settings: Settings) -> tuple[list[str], list[str]]:
    """The sections to ask of the collector, and of the schedds."""
    on = set(settings.pool_sections)
    needs = {SLOTS: {"slots", "glideins"}, DAEMONS: {"daemons"}, ACCOUNTS: {"priorities", "quotas"}}
    of_collector = [section for section, metrics in needs.items() if metrics & on]
    if "jobs" in on and settings.whole_ads:
        return of_collector, [JOBS]
    # The metrics of slots include what running jobs use.
    return of_collector, [JOB_SETS] if on & {"jobs", "slots"} else []


def _ask(this: spool.Poll, wanted: list[Query], failures: list[DeadLetter]) -> Generator[Item, None, list[Query]]:
    """Returns the queries that failed, and adds the causes to `failures`."""
    failed = []
    with closing(queries.answers(wanted)) as answers:
        for answer in answers:
            if answer is None:
                yield _WAIT
                continue
            query = answer.query
            this.note_reply(query.subject, query.daemon, answer.failure)
            if answer.failure:
                failed.append(query)
                is_schedd = query.subject in (JOBS, JOB_SETS)
                place = f"schedd {query.daemon}" if is_schedd else f"{query.subject} of collector {query.daemon}"
                failures.append(_failure(place, answer.failure))
            else:
                yield from this.chunks(answer.output)
    return failed


def list_schedds(query: Query) -> Generator[Idle, None, dict[str, Location] | str]:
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


def _failure(place: str, failure: str) -> DeadLetter:
    fix = (
        "Check that it is running and reachable, and that this account has READ access (a token in"
        " SEC_TOKEN_DIRECTORY). If it is only slow, raise poll_timeout_seconds."
    )
    return refusal(Unavailable(place, failure, fix))
