"""Reads what `-long` prints, and history and epoch files: an attribute a line, then an empty line or a banner.

The ads come without their secrets.
"""

import logging
import re
from collections.abc import Iterator
from typing import IO, TextIO

from batchscope.producers.condor import long_ad
from batchscope.producers.condor.classads import MAX_AD_CHARACTERS, Attributes
from batchscope.producers.condor.secrets import Patterns
from batchscope.producers.files.opening import Damaged

log = logging.getLogger(__name__)

# The memory for much larger blocks goes back to the system each time, and faulting it in again is slow.
BLOCK_CHARACTERS = 1 << 15
# condor_q's "-- Schedd: ..." and the "*** Offset = ..." of a history file.
_BANNERS = ("-- ", "***")
_END_OF_AD = re.compile(r"\n(?![A-Z])(\*\*\*.*|-- .*|[ \t]*)(?=\n)")
# "*** SPAWN ClusterId=1 ProcId=0 RunInstanceId=0". The first epoch files held only runs, and named no type.
_EPOCH_BANNER = re.compile(r"\*\*\* (?:([A-Z]+) |(?=.*RunInstanceI[dD]))")


def recognises(head: str) -> bool:
    lines = [line for line in head.splitlines() if line.strip() and not line.startswith(_BANNERS)]
    # Settings files have assignments too, but not a run of them with capitalised names and one space either side.
    whole_lines = lines[:-1] or lines
    return (
        bool(lines)
        and all(re.match(r"[A-Za-z_][\w.]* = \S", line) for line in whole_lines[:5])
        and any(re.match(r"[A-Z]+[a-z]", line) for line in lines)
    )


def ads(text: TextIO, secrets: Patterns) -> Iterator[Attributes]:
    # `rest` starts with the line break before line `number`.
    rest, number, has_banners = "\n", 1, False
    previous = long_ad.Parsed((), {})
    previous_lines: list[str] = []
    while block := text.read(_next_block(rest)):
        *pieces, rest = _END_OF_AD.split(rest + block)
        for body, ending in zip(pieces[::2], pieces[1::2], strict=True):
            if body and (has_banners := ending.startswith("***")):
                previous, previous_lines = _record(body.encode(), ending, secrets), []
                yield previous.attributes
                number += body.count("\n")
            elif body:
                lines = body.split("\n")[1:]
                changed = long_ad.as_change(lines, previous_lines, previous, secrets)
                previous, previous_lines = changed or _printed_ad(body, number, secrets), lines
                yield previous.attributes
                number += len(lines)
            number += 1
        if len(rest) > MAX_AD_CHARACTERS:
            raise Damaged(f"the ad at line {number} has over {MAX_AD_CHARACTERS:,} characters")
    body, _, unfinished = rest.rpartition("\n")
    if unfinished.strip():
        number += body.count("\n")
        raise Damaged(f"it is cut short: line {number} has no line break")
    if body:
        last = _printed_ad(body, number, secrets)
        # An editor may drop the last empty line, so its absence proves nothing. User is among a job's last names.
        if has_banners or ("User" in previous.names and "User" not in last.names):
            raise Damaged(f"it is cut short in the ad at line {number}")
        yield last.attributes


def banner_ads(file: IO[bytes], secrets: Patterns) -> Iterator[tuple[Attributes, str, int]]:
    """Each whole ad from the file's position on, with its banner and the offset after it.

    An ad that is still being written is left for the next call. Nothing in the file makes this fail.
    """
    # `rest` starts with the line break at `offset`.
    rest, offset, oversized = b"\n", file.tell() - 1, False
    while block := file.read(_next_block(rest)):
        rest += block
        start = 0
        while (body_end := rest.find(b"\n***", start)) >= 0 and (end := rest.find(b"\n", body_end + 1)) >= 0:
            body = rest[start:body_end]
            banner, start = rest[body_end + 1 : end].decode(errors="replace").rstrip(), end
            if oversized:
                log.warning("Passed over an ad of over %d bytes, before byte %d.", MAX_AD_CHARACTERS, offset + start)
            elif body:
                yield _record(body, banner, secrets).attributes, banner, offset + start + 1
            oversized = False
        if len(rest) - start > MAX_AD_CHARACTERS:
            start, oversized = len(rest) - BLOCK_CHARACTERS, True
        rest, offset = rest[start:], offset + start


def _next_block(unfinished: str | bytes) -> int:
    """An unfinished ad is searched again with each block, so a huge one gets larger blocks."""
    return BLOCK_CHARACTERS + len(unfinished) // 16


def _printed_ad(body: str, first_number: int, secrets: Patterns) -> long_ad.Parsed:
    ad = long_ad.parse(body.encode(), secrets)
    if ad.bad_line is not None:
        raise Damaged(f"line {first_number + ad.bad_line} is not of the form Name = value")
    return ad


def _record(body: bytes, banner: str, secrets: Patterns) -> long_ad.Parsed:
    # A bad line is no error: a crash or a full disk leaves half of one, and nobody can write a history file again.
    ad = long_ad.parse(body, secrets)
    # From the banner, so it is no secret even if a pattern matches its name.
    if epoch := _EPOCH_BANNER.match(banner):
        ad.attributes.setdefault("EpochAdType", epoch[1] or "EPOCH")
    return ad
