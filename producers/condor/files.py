"""Files of ads. Current ads are read as one poll, and history streams out beside it."""

import hashlib
import logging
import sqlite3
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain, groupby, islice
from pathlib import Path
from typing import IO, cast

from batchscope.producers.condor import factories, json_format, long_format, new_format, spool, xml_format
from batchscope.producers.condor.classads import Attributes, ClassAd
from batchscope.producers.condor.headers import Rules
from batchscope.producers.condor.history import records
from batchscope.producers.condor.placing import place
from batchscope.producers.condor.secrets import Patterns, without_secrets
from batchscope.producers.files.opening import Damaged, Input, text_of
from batchscope.runtime.settings import Settings
from batchscope.schemas.ads import JOBS, SECTIONS, SLOTS
from batchscope.schemas.dead_letters import refusal
from batchscope.schemas.errors import BadInput
from batchscope.schemas.stream import Idle, Source

log = logging.getLogger(__name__)

# Each has `recognises(head)` and `ads(text)`.
FORMATS = (json_format, new_format, xml_format, long_format)

ADS_PER_TURN = 10_000

_HOW_TO_WRITE = "Give the whole output of condor_q, condor_status or condor_history, with -long, -json or -xml."
_JOBS_AND_SLOTS = ("Job", "Machine", "Slot")

# An ad, and whether it tells of one run rather than of the job's end.
_Finished = tuple[ClassAd, bool]


@dataclass
class _Contents:
    """What a file has been found to hold so far."""

    name: str
    sections: set[str] = field(default_factory=set)
    newest: int = 0
    has_history: bool = False
    # Of kinds that nothing here has a use for.
    unused: Counter[str] = field(default_factory=Counter)
    # Jobs and slots that lack what it takes to place them.
    incomplete: Counter[str] = field(default_factory=Counter)
    error: BadInput | None = None


def recognises(head: bytes) -> bool:
    text = text_of(head)
    return any(form.recognises(text) for form in FORMATS)


def read(inputs: Sequence[Path | Input], settings: Settings) -> Source:
    """Of two current ads with one id, the first counts. A damaged file gives its history, and nothing to the poll."""
    files: list[_Contents] = []
    # An empty name gives a database in a temporary file.
    with tempfile.TemporaryFile() as spooled, closing(sqlite3.connect("", check_same_thread=False)) as seen:
        seen.execute("CREATE TABLE seen (section, id, PRIMARY KEY (section, id)) WITHOUT ROWID")
        for file in inputs:
            contents, start = _Contents(file.name if isinstance(file, Input) else str(file)), spooled.tell()
            files.append(contents)
            for is_history, ads in groupby(_usable_ads(file, settings, contents), _is_history):
                if is_history:
                    yield from records.batches(cast("Iterator[_Finished]", ads), settings)
                else:
                    yield from _spool(spooled, _first_of_each(cast("Iterator[spool.Placed]", ads), seen))
            if contents.error:
                seen.rollback()
                spooled.truncate(spooled.seek(start))
                yield refusal(contents.error)
                continue
            seen.commit()
            if contents.incomplete:
                yield refusal(BadInput(contents.name, f"left out {_counted(contents.incomplete)}", _HOW_TO_WRITE))
        yield from _tell_of_unused(files)
        yield from _poll(files, spooled, settings)


def _spool(spooled: IO[bytes], ads: Iterator[spool.Placed]) -> Source:
    """A large queue takes minutes and sends nothing meanwhile, so the process gets turns in which to stop."""
    for turn, first in enumerate(ads):
        if turn:
            yield Idle(0)
        spool.write(spooled, chain([first], islice(ads, ADS_PER_TURN - 1)))


def _poll(files: list[_Contents], spooled: IO[bytes], settings: Settings) -> Source:
    whole = [contents for contents in files if not contents.error]
    sections = [name for name in SECTIONS if any(name in contents.sections for contents in whole)]
    if not sections:
        return
    gaps = {section for contents in files if contents.error for section in _missed_in(contents)}
    newest = max(contents.newest for contents in whole)
    poll = spool.Poll(settings.cluster, _poll_id(spooled, gaps), newest, sections)
    for section in gaps.intersection(sections):
        poll.note_gap(section, "a file could not be read")
    yield from poll.chunks(spooled)
    yield poll.manifest(metrics=settings.pool_sections)


def _missed_in(damaged: _Contents) -> set[str]:
    """A file that showed nothing of itself may have held any section."""
    return damaged.sections or set(() if damaged.has_history or damaged.unused else SECTIONS)


def _tell_of_unused(files: list[_Contents]) -> Source:
    """One line for all the files. It is a refusal only if they held nothing else."""
    with_unused = [contents for contents in files if contents.unused and not contents.error]
    if not with_unused:
        return
    kinds = _counted(sum((contents.unused for contents in with_unused), Counter()))
    where = with_unused[0].name + (f" and {len(with_unused) - 1} more" if with_unused[1:] else "")
    if any(contents.sections or contents.has_history for contents in files):
        log.info("%s: passed over what is not used: %s.", where, kinds)
    else:
        yield refusal(BadInput(where, f"there are only ads that are not used: {kinds}", _HOW_TO_WRITE))


def _counted(kinds: Counter[str]) -> str:
    return ", ".join(f"{count} {kind}" for kind, count in kinds.most_common(8)) + (", ..." if len(kinds) > 8 else "")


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


def _is_history(ad: spool.Placed | _Finished) -> bool:
    return isinstance(ad[0], ClassAd)


def _usable_ads(file: Path | Input, settings: Settings, contents: _Contents) -> Iterator[spool.Placed | _Finished]:
    """Ends quietly at damage, which goes into `contents`, so that a batch of history in the making is not lost."""
    try:
        ads = _parse(file if isinstance(file, Input) else Input(file), settings.secret_attributes)
        yield from _sorted_out(ads, settings, contents)
    except OSError as error:
        cause = f"cannot read it ({error.strerror})"
        contents.error = BadInput(contents.name, cause, "Check the path and its permissions.")
    except Damaged as error:
        fix = "The history before that was read." if contents.has_history else _HOW_TO_WRITE
        contents.error = BadInput(contents.name, str(error), fix)


def _sorted_out(
    ads: Iterator[Attributes], settings: Settings, contents: _Contents
) -> Iterator[spool.Placed | _Finished]:
    last_is_incomplete = False
    seen_factories, rules = set(), Rules.of(settings)
    for attributes in ads:
        ad = ClassAd(attributes)
        last_is_incomplete = False
        epoch_type = _epoch_type(ad)
        if epoch_type not in (None, "EPOCH"):
            contents.unused[f"{epoch_type} records"] += 1
        elif epoch_type or records.is_finished(ad):
            contents.has_history = True
            yield ad, epoch_type is not None
        elif isinstance(placed := place(ad, rules), str):
            kind = ad.text("mytype")
            last_is_incomplete = kind in _JOBS_AND_SLOTS or (not kind and bool(contents.sections & {JOBS, SLOTS}))
            (contents.incomplete if last_is_incomplete else contents.unused)[placed] += 1
        else:
            section, daemon, record = placed
            contents.sections.add(section)
            contents.newest = max(contents.newest, record.reported_at)
            yield placed
            # Each job that a factory has made tells how many are still to come.
            is_made = section == JOBS and "JobMaterializeNextProcId" in attributes
            if is_made and (factory := (daemon, ad.integer("clusterid"))) not in seen_factories:
                seen_factories.add(factory)
                if unmade := factories.unmade(ad, daemon, record.reported_at, rules):
                    yield JOBS, daemon, unmade
    # An ad that is cut at the end of a line looks like this.
    if last_is_incomplete and contents.sections:
        raise Damaged("it is cut short: its last ad has no type, id or time")


def _epoch_type(ad: ClassAd) -> str | None:
    """EPOCH for a run. Older versions name no type. In a queue, either attribute would be a user's own."""
    epoch_type = ad.text("epochadtype") or ("EPOCH" if ad.time("epochwritedate") else None)
    return epoch_type if epoch_type and not ad.time("servertime") else None


def _parse(file: Input, secrets: Patterns) -> Iterator[Attributes]:
    head = text_of(file.head())
    form = next((form for form in FORMATS if form.recognises(head)), None)
    with file.text() as text:
        if form is None:
            raise Damaged("it holds no ClassAds")
        if form is long_format:
            yield from long_format.ads(text, secrets)
        else:
            yield from (without_secrets(attributes, secrets) for attributes in form.ads(text))
