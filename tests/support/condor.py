"""Made-up polls, and readers of what the poll fold gives."""

import io
import json
import sqlite3
import time
import uuid

from batchscope.processors.condor.fold import PollFold
from batchscope.producers.condor import spool
from batchscope.runtime.settings import Settings
from batchscope.schemas import statistics
from batchscope.schemas.ads import JobAd, PollEvent, SlotAd
from batchscope.schemas.pool_points import PoolPoints
from batchscope.schemas.stream import Idle

DOWN = None


def poll_of(at, schedds=None, slots=None, gap=None, status=1):
    """`schedds` gives each one's jobs, by their users, or DOWN. Each job is in a chunk of its own."""
    sections = [name for name, given in (("jobs", schedds), ("slots", slots)) if given is not None]
    poll, placed = spool.Poll("mypool", uuid.uuid4().hex, at, sections), []
    for schedd, users in (schedds or {}).items():
        poll.note_reply("jobs", schedd, "it is down" if users is DOWN else None)
        for user in users or ():
            classad = json.dumps({"ServerTime": at, "Owner": user}, separators=(",", ":"))
            job = JobAd(id=f"{user}@{schedd}", reported_at=at, status=status, user=user, classad=classad)
            placed.append(("jobs", schedd, job))
    placed += [("slots", "", SlotAd(id=name, reported_at=at, state="Owner", classad="{}")) for name in slots or ()]
    if gap:
        poll.note_gap(gap, "the collector is down")
    events = []
    for one in placed:
        spool.write(file := io.BytesIO(), [one])
        events += poll.chunks(file)
    return [*events, poll.manifest()]


def new_fold():
    return PollFold(sqlite3.connect(":memory:"), Settings())


def drain(source):
    items = []
    for item in source:
        if isinstance(item, Idle):
            time.sleep(item.seconds)
        else:
            items.append(item)
    return items


def only(kind, items):
    return [item for item in items if isinstance(item, kind)]


def ads_in(items):
    return [ad for event in only(PollEvent, items) if event.chunk for ad in event.chunk.ads]


def points_in(results):
    return {path: value for record in only(PoolPoints, results) for path, value in record.points.items()}


def rows_in(results, metric):
    """Values by the dimensions after `cluster`."""
    return {
        tuple(row.dimensions.values())[1:]: row.metrics[metric].sum
        for batch in only(statistics.StatBatch, results)
        for row in statistics.rows(batch)
        if metric in row.metrics
    }
