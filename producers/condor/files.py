"""Files of job and slot ads, read as one poll."""

import codecs
import hashlib
import io
import sqlite3
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from batchscope.producers.condor import headers, json_format, long_format, spool
from batchscope.producers.condor.classads import Attributes, ClassAd
from batchscope.producers.condor.damage import Damaged
from batchscope.producers.condor.secrets import without_secrets
from batchscope.runtime.settings import Settings
from batchscope.schemas.ads import JOBS, SECTIONS, SLOTS
from batchscope.schemas.dead_letters import refusal
from batchscope.schemas.errors import BadInput
from batchscope.schemas.stream import Source

HEAD_BYTES = 4096
# Each has `recognises(head)` and `ads(text)`.
FORMATS = (json_format, long_format)

_HISTORY = "history ads (jobs without ServerTime)"
_INCOMPLETE = "ads without MyType, an id or a time"
_HOW_TO_WRITE = "Give the whole output of `condor_q -allusers` or `condor_status`, with -long or -json."


@dataclass
class _Contents:
    """What a file has been found to hold so far."""

    sections: set[str] = field(default_factory=set)
    newest: int = 0
    passed_over: Counter[str] = field(default_factory=Counter)


def recognises(head: bytes) -> bool:
    text = head.decode(_encoding(head), "replace")
    return any(form.recognises(text) for form in FORMATS)


def read(paths: Sequence[Path], settings: Settings) -> Source:
    """The files as one poll. Of two ads with one id, the first counts."""
    whole: list[_Contents] = []
    gaps: set[str] = set()
    # An empty name gives a database in a temporary file.
    with tempfile.TemporaryFile() as spooled, closing(sqlite3.connect("", check_same_thread=False)) as seen:
        seen.execute("CREATE TABLE seen (section, id, PRIMARY KEY (section, id)) WITHOUT ROWID")
        for path in paths:
            contents, start = _Contents(), spooled.tell()
            try:
                with seen:
                    spool.write(spooled, _first_of_each(_ads_of(path, settings, contents), seen))
            except BadInput as error:
                spooled.truncate(spooled.seek(start))
                gaps.update(contents.sections or (() if contents.passed_over else SECTIONS))
                yield refusal(error)
                continue
            whole.append(contents)
            if contents.passed_over:
                kinds = ", ".join(f"{count} {kind}" for kind, count in contents.passed_over.items())
                cause = f"passed over {kinds}, since only queued jobs and slots are read"
                yield refusal(BadInput(path, cause, _HOW_TO_WRITE))
        sections = [name for name in SECTIONS if any(name in contents.sections for contents in whole)]
        if not sections:
            return
        newest = max(contents.newest for contents in whole)
        poll = spool.Poll(settings.cluster, _poll_id(spooled, gaps), newest, sections)
        for section in gaps.intersection(sections):
            poll.note_gap(section, "a file could not be read")
        yield from poll.chunks(spooled)
        yield poll.manifest()


def _poll_id(spooled: IO[bytes], gaps: set[str]) -> str:
    """From the chunks themselves, so that polls with one id are cut into chunks alike."""
    digest = hashlib.sha256(repr(sorted(gaps)).encode())
    spooled.seek(0)
    while block := spooled.read(1 << 20):
        digest.update(block)
    return digest.hexdigest()[:32]


def _first_of_each(ads: Iterator[spool.Placed], seen: sqlite3.Connection) -> Iterator[spool.Placed]:
    for section, daemon, ad in ads:
        if seen.execute("INSERT OR IGNORE INTO seen VALUES (?, ?)", (section, ad.id)).rowcount:
            yield section, daemon, ad


def _ads_of(path: Path, settings: Settings, contents: _Contents) -> Iterator[spool.Placed]:
    try:
        for attributes in _parse(path):
            placed = _place(ClassAd(without_secrets(attributes, settings.secret_attributes)))
            if isinstance(placed, str):
                contents.passed_over[placed] += 1
                continue
            section, _, ad = placed
            contents.sections.add(section)
            contents.newest = max(contents.newest, ad.reported_at)
            yield placed
        # An ad that is cut at the end of a line looks like one of these.
        if contents.sections and (odd := {_HISTORY, _INCOMPLETE}.intersection(contents.passed_over)):
            raise Damaged(f"it is cut short, or mixes current ads with {min(odd)}")
    except OSError as error:
        raise BadInput(path, f"cannot read it ({error.strerror})", "Check the path and its permissions.") from error
    except UnicodeEncodeError as error:
        raise BadInput(path, "a \\u escape in it is half of a character", _HOW_TO_WRITE) from error
    except Damaged as error:
        raise BadInput(path, str(error), _HOW_TO_WRITE) from error


def _parse(path: Path) -> Iterator[Attributes]:
    with path.open("rb") as file:
        head = file.peek(HEAD_BYTES)[:HEAD_BYTES]
        encoding = _encoding(head)
        form = next((form for form in FORMATS if form.recognises(head.decode(encoding, "replace"))), None)
        if form is None:
            raise Damaged("it holds no ClassAds in -long or -json form")
        # HTCondor passes on whatever bytes a user submits.
        with io.TextIOWrapper(file, encoding, errors="replace") as text:
            yield from form.ads(text)


def _encoding(head: bytes) -> str:
    # PowerShell redirects output as UTF-16.
    return "utf-16" if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


def _place(ad: ClassAd) -> spool.Placed | str:
    """The ad as a job or a slot, or else what it is."""
    kind = ad.text("mytype")
    if kind in ("Job", None) and ad.integer("clusterid") is not None and ad.integer("procid") is not None:
        reported_at = ad.time("servertime")
        if reported_at is None:
            return _HISTORY
        schedd = (ad.text("globaljobid") or "").partition("#")[0] or "unknown"
        return JOBS, schedd, headers.job(ad, schedd, reported_at)
    if kind in ("Machine", "Slot"):
        name, reported_at = ad.text("name"), headers.slot_time(ad)
        return (SLOTS, "", headers.slot(ad, name, reported_at)) if name and reported_at else _INCOMPLETE
    return _INCOMPLETE if kind in ("Job", None) else f"{kind} ads"
