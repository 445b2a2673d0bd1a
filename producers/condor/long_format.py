"""Reads what `-long` prints, and history and epoch files: an attribute a line, then an empty line or a banner."""

import logging
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import compress
from operator import ne
from typing import IO, Any, TextIO

import msgspec

from batchscope.producers.condor.classads import Attributes
from batchscope.producers.condor.damage import MAX_AD_CHARACTERS, Damaged
from batchscope.producers.condor.syntax import OLD

log = logging.getLogger(__name__)

# The memory for much larger blocks goes back to the system each time, and faulting it in again is slow.
BLOCK_CHARACTERS = 1 << 15
# condor_q's "-- Schedd: ..." and the "*** Offset = ..." of a history file.
_BANNERS = ("-- ", "***")
_END_OF_AD = re.compile(r"\n(?![A-Z])(\*\*\*.*|-- .*|[ \t]*)(?=\n)")
_END_OF_RECORD = re.compile(rb"\n(\*\*\*.*)(?=\n)")
# "*** SPAWN ClusterId=1 ProcId=0 RunInstanceId=0". The first epoch files held only runs, and named no type.
_EPOCH_BANNER = re.compile(r"\*\*\* (?:([A-Z]+) |(?=.*RunInstanceI[dD]))")
# Any value but a plain number, truth value or ASCII string without ", \ or =. Those are JSON as they stand.
_NOT_JSON = re.compile(r' = (?![0-9.]{1,19}+\n)(?!"[ !#-<>-\[\]-~]*+"\n|false\n|true\n)(.*)')
# Such as the transfer statistics, which differ in every job.
_FLAT_AD = re.compile(r"\[ (?:[A-Za-z_]\w* = [0-9]{1,19}; )*+[A-Za-z_]\w* = [0-9]{1,19} \]")
_CACHED_SOURCE_LENGTH = 2000
_DECODER = msgspec.json.Decoder()


def recognises(head: str) -> bool:
    lines = [line for line in head.splitlines() if line.strip() and not line.startswith(_BANNERS)]
    # Settings files have assignments too, but not a run of them with capitalised names and one space either side.
    whole_lines = lines[:-1] or lines
    return (
        bool(lines)
        and all(re.match(r"[A-Za-z_][\w.]* = \S", line) for line in whole_lines[:5])
        and any(re.match(r"[A-Z]+[a-z]", line) for line in lines)
    )


def ads(text: TextIO) -> Iterator[Attributes]:
    # `rest` starts with the line break before line `number`.
    rest, number, has_banners = "\n", 1, False
    previous: Attributes = {}
    previous_lines: list[str] = []
    while block := text.read(_next_block(rest)):
        *pieces, rest = _END_OF_AD.split(rest + block)
        for body, ending in zip(pieces[::2], pieces[1::2], strict=True):
            if body and (has_banners := ending.startswith("***")):
                previous, previous_lines = _record(body, ending), []
                yield previous
                number += body.count("\n")
            elif body:
                lines = body.split("\n")[1:]
                previous = _as_change(lines, previous_lines, previous) or _printed_ad(body, number)
                previous_lines = lines
                yield previous
                number += len(lines)
            number += 1
        if len(rest) > MAX_AD_CHARACTERS:
            raise Damaged(f"the ad at line {number} has over {MAX_AD_CHARACTERS:,} characters")
    body, _, unfinished = rest.rpartition("\n")
    if unfinished.strip():
        number += body.count("\n")
        raise Damaged(f"it is cut short: line {number} has no line break")
    if body:
        last = _printed_ad(body, number)
        # An editor may drop the last empty line, so its absence proves nothing. User is among a job's last names.
        if has_banners or ("User" in previous and "User" not in last):
            raise Damaged(f"it is cut short in the ad at line {number}")
        yield last


def banner_ads(file: IO[bytes]) -> Iterator[tuple[Attributes, str, int]]:
    """Each whole ad from the file's position on, with its banner and the offset after it.

    An ad that is still being written is left for the next call. Nothing in the file makes this fail.
    """
    # `rest` starts with the line break at `offset`.
    rest, offset, oversized = b"\n", file.tell() - 1, False
    while block := file.read(_next_block(rest)):
        rest += block
        start = 0
        for found in _END_OF_RECORD.finditer(rest):
            body = rest[start : found.start()].decode(errors="replace")
            banner, start = found[1].decode(errors="replace").rstrip(), found.end()
            if oversized:
                log.warning("Passed over an ad of over %d bytes, before byte %d.", MAX_AD_CHARACTERS, offset + start)
            elif body:
                yield _record(body, banner), banner, offset + start + 1
            oversized = False
        if len(rest) - start > MAX_AD_CHARACTERS:
            start, oversized = len(rest) - BLOCK_CHARACTERS, True
        rest, offset = rest[start:], offset + start


def _next_block(unfinished: str | bytes) -> int:
    """An unfinished ad is searched again with each block, so a huge one gets larger blocks."""
    return BLOCK_CHARACTERS + len(unfinished) // 16


def _printed_ad(body: str, first_number: int) -> Attributes:
    if ad := _by_way_of_json(body):
        return ad
    found = _by_lines(body)
    if None in found:
        raise Damaged(f"line {first_number + found.index(None)} is not of the form Name = value")
    return dict(filter(None, found))


def _as_change(lines: list[str], previous_lines: list[str], previous: Attributes) -> Attributes | None:
    """A queue lists a cluster's jobs together, and they differ in a few values. None if the names differ too."""
    if not len(lines) == len(previous_lines) == len(previous):
        return None
    differs = list(map(ne, lines, previous_lines))
    changed = list(compress(lines, differs))
    changes = _by_way_of_json("\n" + "\n".join(changed))
    if not changes or list(changes) != list(compress(previous, differs)):
        return None
    return previous | changes


def _record(body: str, banner: str) -> Attributes:
    # A crash or a full disk leaves half a line in a history file, and nobody can write that file again.
    ad = _by_way_of_json(body) or dict(filter(None, _by_lines(body)))
    if epoch := _EPOCH_BANNER.match(banner):
        ad.setdefault("EpochAdType", epoch[1] or "EPOCH")
    return ad


def _by_lines(body: str) -> list[tuple[str, Any] | None]:
    """In a body, each line comes after a line break."""
    return [OLD.attribute(line) for line in body.split("\n")[1:]]


def _by_way_of_json(body: str) -> Attributes | None:
    """The same attributes as `_by_lines`, several times faster. None unless they are laid out as HTCondor does it."""
    pieces = _NOT_JSON.split(body[1:] + "\n")
    try:
        pieces[1::2] = [
            _cached_json(source) if len(source) < _CACHED_SOURCE_LENGTH else _json(source) for source in pieces[1::2]
        ]
        # Replacing is fastest in bytes, and with the same length.
        members = "".join(pieces).encode()[:-1].replace(b" = ", b'": ').replace(b"\n", b',"')
        ad: Attributes = _DECODER.decode(b'{"%b}' % members)
    except (ValueError, RecursionError):
        return None
    return ad if _are_names(tuple(ad)) else None


@lru_cache(maxsize=512)
def _are_names(keys: tuple[str, ...]) -> bool:
    return "".join(keys).isidentifier()


def _json(source: str) -> str:
    """What follows a name in JSON, with no " = " left in it."""
    if _FLAT_AD.fullmatch(source):
        return '":{"' + source[2:-2].replace(" = ", '":').replace("; ", ',"') + "}"
    if not source.strip():
        raise ValueError("no value")
    return '":' + msgspec.json.encode(OLD.value(source.strip())).decode().replace("=", "\\u003d")


# Most expressions repeat from one job to the next.
_cached_json = lru_cache(maxsize=4096)(_json)
