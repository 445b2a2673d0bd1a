"""Tallies each chunk of a poll as it comes, and publishes when the manifest does."""

import sqlite3
import time
from collections.abc import Iterator, Sequence

import msgspec

from batchscope.processors.condor import figures, metrics, series_limit, state, tally
from batchscope.processors.condor.report import Published, report
from batchscope.processors.condor.state import Change, Finished, Newest, State, Tallied
from batchscope.processors.jobs import facts
from batchscope.runtime.settings import Settings
from batchscope.schemas import ads
from batchscope.schemas.ads import Manifest, PollEvent, Section
from batchscope.schemas.dead_letters import DeadLetter, refusal
from batchscope.schemas.errors import BadInput
from batchscope.schemas.job_facts import JobFacts, QueueEnd
from batchscope.schemas.pool_points import PoolPoints
from batchscope.schemas.stream import Folded, Record

_CHANGES = msgspec.msgpack.Decoder(Change)


class PollFold:
    def __init__(self, database: sqlite3.Connection, settings: Settings) -> None:
        self._state = State(database)

    def apply(self, records: Sequence[PollEvent]) -> Folded:
        folded, now = Folded(), time.time()
        for event in records:
            for outcome in self._outcomes(event):
                if isinstance(outcome, Change):
                    self._state.make(outcome, now)
                    folded.changes.append(msgspec.msgpack.encode(outcome))
                else:
                    folded.results.append(outcome)
        return folded

    def restore(self, changes: Sequence[bytes], logged_at: float) -> None:
        for change in changes:
            self._state.make(_CHANGES.decode(change), logged_at)

    def expire(self, before: float) -> None:
        self._state.expire(before)

    def _outcomes(self, event: PollEvent) -> Iterator[Record | Change]:
        if chunk := event.chunk:
            packed = state.pack(tally.of_chunk(chunk))
            yield Tallied(event.cluster, event.poll, chunk.section, chunk.daemon, chunk.index, packed)
            yield from facts.of_poll(event.cluster, chunk.jobs, event.polled_at)
        elif event.manifest:
            yield from self._finish(event, event.manifest)
            # Last, so that a changelog that is cut short still holds the tallies to finish with.
            if not event.manifest.provisional:
                yield Finished(event.cluster, event.poll)

    def _finish(self, event: PollEvent, manifest: Manifest) -> Iterator[Record | Change]:
        tallied = self._state.chunks(event.cluster, event.poll)
        short = {
            (section.name, reply.daemon)
            for section in manifest.sections
            for reply in section.replies
            if reply.failure is None and not ads.is_whole(reply, tallied[section.name, reply.daemon])
        }
        if short and self._state.is_finished(event.cluster, event.poll):
            # A replay that began in the middle of a poll whose results are already out.
            return
        if short:
            whose = ", ".join(sorted(f"{section} of {daemon or 'a file'}" for section, daemon in short)[:5])
            fix = "Look for them among the dead letters. The next whole poll needs nothing from this one."
            yield _refusal(event, f"chunks of the {whose} never arrived, so totals are withheld", fix)
        for section in manifest.sections:
            whole = [r.daemon for r in section.replies if r.failure is None and (section.name, r.daemon) not in short]
            yield from self._publish(event, manifest, section, whole)
            if section.name == ads.JOBS and section.failure is None:
                silent = [reply.daemon for reply in section.replies if reply.daemon not in whole]
                yield JobFacts(event.cluster, queue_end=QueueEnd("htcondor", event.polled_at, silent))
        if (duration := manifest.duration_seconds) is not None:
            cluster, polled_at = event.cluster, event.polled_at
            yield from figures.batches({("poll.duration_seconds",): duration}, cluster, polled_at, partial=False)
            yield PoolPoints(cluster, "meta", polled_at, {"update_time": duration}, manifest.next_poll_at)

    def _publish(
        self, event: PollEvent, manifest: Manifest, section: Section, daemons: list[str]
    ) -> Iterator[Record | Change]:
        cluster, polled_at = event.cluster, event.polled_at
        tallies, room = {}, series_limit.MAX_KINDS
        for daemon in daemons:
            answer = (cluster, event.poll, section.name, daemon)
            try:
                room -= series_limit.kinds_in(self._state.tallies(*answer), room)
            except series_limit.TooManySeries as most:
                cause = (
                    f"the {section.name} of {daemon or 'a file'} pass the limit of {series_limit.MAX_KINDS:,} kinds of"
                    f" series, mostly through {most}, so their metrics and the totals are withheld"
                )
                yield _refusal(event, cause, "Group by fewer distinct values, or have the jobs name fewer.")
            else:
                tallies[daemon] = tally.merge(self._state.tallies(*answer))
        alike = [s for s in manifest.sections if metrics.is_of_schedds(s.name) == metrics.is_of_schedds(section.name)]
        failed = {reply.daemon for other in alike for reply in other.replies if reply.failure is not None}
        for view in metrics.views(section.name, manifest):
            newest = self._state.newest(cluster, view.name)
            is_newest = polled_at >= newest.polled_at
            made = report(view, section, tallies, failed, newest.published if is_newest else Published())
            yield from figures.batches(made.figures.rows, cluster, polled_at, partial=made.partial)
            yield from figures.pool_points(made.figures.points, cluster, polled_at, manifest.next_poll_at)
            if is_newest:
                successor = Newest(polled_at, newest.generation + 1, made.published)
                yield from state.published_parts(cluster, view.name, successor)


def _refusal(event: PollEvent, cause: str, fix: str) -> DeadLetter:
    return refusal(BadInput(f"poll {event.poll[:40]} of {event.cluster[:200]}", cause, fix))
