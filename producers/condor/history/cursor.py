"""How far one history of one schedd has been read, and what is said to and by the process that reads on.

A schedd gives its history newest first and has no cursor, and its records are in no order of time. So a *pass* notes
the newest record, reads page by page back to the newest record of the pass before, and only then moves the floor.
"""

from typing import ClassVar

from msgspec import Struct

from batchscope.producers.condor.queries import Query

# The bindings hold a whole page in memory.
PAGE_ADS = 2000

# Each line of an answer starts with one of these. A cursor vouches for the ads before it.
AD, CURSOR, NOT_KEPT = b"A", b"C", b"N"


class Cursor(Struct, omit_defaults=True):
    """Records are named by a ClassAd expression that is true of them alone."""

    # This record and all before it have been read.
    floor: str | None = None
    # The pass under way: the record that will be the next floor, and how many of its pages are done.
    top: str | None = None
    pages: int = 0
    done: int = 0
    # An earlier floor that the schedd would not go back to, and when that was found.
    gap: str | None = None
    gap_found_at: int = 0
    # Multiplies the timeout, for a schedd that answers but cannot finish a page in time.
    patience: int = 1


class HistoryQuery(Query, kw_only=True):
    program: ClassVar[str] = "batchscope.producers.condor.history.ask"

    runs: bool
    cursor: Cursor
    # Looking for the far side of a gap makes the schedd scan all that it will.
    retry_gap: bool
    page_ads: int
