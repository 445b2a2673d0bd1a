"""The migration as a source, for both forms."""

import logging
import time
from collections.abc import Callable, Sequence

from batchscope.producers import stored
from batchscope.producers.stored import Step
from batchscope.schemas.documents import Store
from batchscope.schemas.job_facts import JobFacts
from batchscope.schemas.stream import Idle, Position, Source
from batchscope.stores import progress

log = logging.getLogger(__name__)

LOG_EVERY_SECONDS = 10


def read_first(store: Store) -> Source:
    """The step that must be over before anything else is written: a run's new document replaces its old one."""
    reached, first = progress.of(store), stored.BEFORE_THE_LEDGER[0]
    if not reached.has_all_jobs and reached.step in ("", first.name):
        yield from read(store, [first], reached, lambda: progress.save(store, reached))


def migrate(store: Store, steps: Sequence[Step], settle: Callable[[], object]) -> Source:
    """Goes on from where it was stopped. `settle` returns once all that was yielded has reached the store's ledger."""
    reached = progress.of(store)
    if reached.done:
        return
    names = [step.name for step in steps]
    first = names.index(reached.step) if reached.step in names else 0
    yield from read(store, steps[first:], reached, lambda: progress.save(store, reached))
    settle()
    reached.done = True
    progress.save(store, reached)
    if reached.records:
        log.info("%s: all jobs are in the ledger, from %s records.", store.place, f"{reached.records:,}")


def read(store: Store, steps: Sequence[Step], reached: progress.Progress, save: Callable[[], object]) -> Source:
    """Keeps `reached` up to date, and calls `save` whenever all up to there is safe."""
    logged_at = -float("inf")
    for number, step in enumerate(steps):
        # A search would miss what a consumer wrote in the last second, and no later step comes back for it.
        store.refresh()
        for item in step.read(store, reached.position if reached.step == step.name else ""):
            if isinstance(item, Position):
                # A source gets its next turn only after a checkpoint.
                yield Idle(0)
                reached.step, reached.position = step.name, item.value
                save()
                continue
            yield item
            if isinstance(item, JobFacts):
                reached.records += len(item.facts) + len(item.minutes)
                if time.monotonic() - logged_at > LOG_EVERY_SECONDS:
                    logged_at = time.monotonic()
                    state = f"{reached.records:,} records so far, now {step.name}"
                    left = ", ".join(later.name for later in steps[number + 1 :])
                    log.info("%s: bringing jobs into the ledger: %s.", store.place, state + (left and f", then {left}"))
