"""The process that reads on in one history of a schedd. What it has written counts even if it is then killed."""

import math
import re
import signal
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import classad2
import htcondor2
import msgspec
from msgspec.structs import replace

from batchscope.producers.condor.ask import plain
from batchscope.producers.condor.classads import Attributes
from batchscope.producers.condor.history.cursor import AD, CURSOR, NOT_KEPT, Cursor, HistoryQuery

# Together they tell a record from every other, in either history.
_NAMING = ["ClusterId", "ProcId", "QDate", "EnteredCurrentStatus", "NumShadowStarts", "EpochWriteDate"]
_NOT_CONFIGURED = re.compile(r"undefined in remote configuration|no such related history", re.IGNORECASE)

History = Callable[..., list[Any]]


def read_on(query: HistoryQuery) -> Iterator[Attributes | Cursor]:
    schedd = htcondor2.Schedd(classad2.ClassAd({"MyAddress": query.address, "CondorVersion": query.version}))
    history: History = schedd.jobEpochHistory if query.runs else schedd.history
    newest = next(map(_name, history(projection=_NAMING, match=1)), None)
    cursor = query.cursor
    # Tells a slow schedd from one that does not answer.
    yield cursor
    if query.retry_gap and cursor.gap and _reaches(history, cursor.gap):
        cursor = Cursor(floor=cursor.gap, patience=cursor.patience)
    while cursor.top or newest not in (None, cursor.floor):
        if not cursor.top:
            backlog = len(history(projection=["ProcId"], since=cursor.floor))
            cursor = replace(cursor, top=newest, pages=backlog // query.page_ads + 1, done=0)
        elif cursor.done < cursor.pages:
            # This puts each record on exactly one page, however the history grows meanwhile.
            for found in history(f"(ClusterId + ProcId) % {cursor.pages} == {cursor.done}", since=cursor.floor):
                yield plain(found, query).attributes
            cursor = replace(cursor, done=cursor.done + 1)
        else:
            # A schedd stops after HISTORY_HELPER_MAX_HISTORY records, matching or not, and does not say so.
            if cursor.floor and not _reaches(history, cursor.floor):
                cursor = replace(cursor, gap=cursor.gap or cursor.floor, gap_found_at=int(time.time()))
            cursor = replace(cursor, floor=cursor.top, top=None, pages=0, done=0)
        yield cursor


def _name(record: Any) -> str:
    numbers = {name: record.get(name) for name in _NAMING}
    return " && ".join(f"{name} =?= {value}" for name, value in numbers.items() if type(value) is int)


def _reaches(history: History, record: str) -> bool:
    return bool(history(record, ["ProcId"], match=1))


def main() -> None:
    query = msgspec.json.decode(sys.argv[1], type=HistoryQuery)
    # Ends a hung query whose parent was killed.
    signal.alarm(math.ceil(min(query.timeout_seconds, 86400)) + 1)
    output = sys.stdout.buffer
    try:
        for item in read_on(query):
            is_cursor = isinstance(item, Cursor)
            output.write((CURSOR if is_cursor else AD) + msgspec.json.encode(item) + b"\n")
            if is_cursor:
                output.flush()
    except htcondor2.HTCondorException as error:
        if not _NOT_CONFIGURED.search(str(error)):
            sys.exit(" ".join(str(error).split()))
        output.write(NOT_KEPT + b"\n")


if __name__ == "__main__":
    main()
