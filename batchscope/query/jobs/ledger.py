"""Reads the ledger. Every list, report, filter and access check gets its jobs here."""

import threading
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from batchscope.schemas import ads
from batchscope.schemas.collections.condor import POLLS
from batchscope.schemas.collections.ledger import LEDGER
from batchscope.schemas.documents import Store, Where
from batchscope.schemas.job import Job
from batchscope.stores import progress

# A copy is kept for this many times what it took to make, so that a server spends a small share on making them.
KEPT_FOR = 20


class _Copy(NamedTuple):
    store: Store
    good_until: float


_copies: dict[str, _Copy] = {}
_copying = threading.Lock()


def of(store: Store) -> Store:
    """The store that has the whole ledger: this one or, until it has been migrated, a temporary one made from it."""
    if progress.of(store).has_all_jobs:
        _copies.pop(store.place, None)
        return store
    from batchscope import embedded  # only now are the folds needed

    with _copying:
        if store.place not in _copies or _copies[store.place].good_until < time.monotonic():
            began = time.monotonic()
            copy = embedded.temporary_ledger(store)
            _copies[store.place] = _Copy(copy, time.monotonic() + KEPT_FOR * (time.monotonic() - began))
        return _copies[store.place].store


def records(ledger: Store, where: Where, fields: Sequence[str] | None = None) -> Iterator[Job]:
    """In no order. With `fields`, the others are left unset."""
    wanted = None if fields is None else ["cluster", "job", "scheduler", *fields]
    return (msgspec.convert(document.body, Job) for document in ledger.find(LEDGER, where, fields=wanted))


def gaps(store: Store, cluster: str | None = None) -> list[str]:
    """A sentence for each kind of job that the ledger is known to lack."""
    polls = sorted((poll.body for poll in store.find(POLLS, {})), key=lambda poll: poll["polled_at"])
    last = {poll["cluster"]: poll["section"] for poll in polls if poll["section"] in (ads.JOBS, ads.JOB_SETS)}
    return [
        f"The waiting and running HTCondor jobs of {name} are not known: its pool is polled with whole_ads = false."
        for name, section in sorted(last.items())
        if section == ads.JOB_SETS and cluster in (None, "", name)
    ]
