"""Reads what `-long` prints, and history and epoch files: an attribute a line, then an empty line or a banner."""

import logging
import re
from collections.abc import Iterator
from typing import IO, Any, TextIO

import msgspec

from batchscope.producers.condor.classads import Attributes
from batchscope.producers.condor.damage import BLOCK_CHARACTERS, MAX_AD_CHARACTERS, Damaged
from batchscope.producers.condor.syntax import OLD

log = logging.getLogger(__name__)

# condor_q's "-- Schedd: ..." and the "*** Offset = ..." of a history file.
_BANNERS = ("-- ", "***")
_END_OF_AD = re.compile(r"\n(?![A-Z])(\*\*\*.*|-- .*|[ \t]*)(?=\n)")
_END_OF_RECORD = re.compile(rb"\n(\*\*\*.*)(?=\n)")
# "*** SPAWN ClusterId=1 ProcId=0 RunInstanceId=0". The first epoch files held only runs, and named no type.
_EPOCH_BANNER = re.compile(r"\*\*\* (?:([A-Z]+) |(?=.*RunInstanceI[dD]))")
# Such as the transfer statistics, which differ in every job.
_FLAT_AD = re.compile(r"([A-Za-z_]\w*) = \[ ((?:[A-Za-z_]\w* = \d+; )*+[A-Za-z_]\w* = \d+) \]")
_CACHED_LINES = 8000
_CACHED_LINE_LENGTH = 1000
_NOT_AN_ATTRIBUTE = ""


class _Lines(dict[str, tuple[str, Any]]):
    """The attribute on each line. Most lines repeat from one job to the next, and then no Python code runs."""

    def __missing__(self, line: str) -> tuple[str, Any]:
        name, _, source = line.partition(" = ")
        try:
            # A number, or a string with no backslash, is also JSON, for which there is a parser in C.
            found = (_names[name], _scalar(source)) if "\\" not in source else _parsed(line)
        except (KeyError, msgspec.DecodeError):
            found = _parsed(line)
        if len(line) < _CACHED_LINE_LENGTH:
            self[line] = found
        return found


_lines = _Lines()
# One object for each name, so that the many later look-ups need neither hash nor compare its text.
_names: dict[str, str] = {}
_scalar = msgspec.json.Decoder(int | float | str | bool).decode


def _parsed(line: str) -> tuple[str, Any]:
    if flat := _FLAT_AD.fullmatch(line):
        name, value = flat[1], dict(map(_lines.__getitem__, flat[2].split("; ")))
    else:
        name, value = OLD.attribute(line) or (_NOT_AN_ATTRIBUTE, None)
    return _names.setdefault(name, name) if name.isidentifier() and len(name) < _CACHED_LINE_LENGTH else name, value


def _attributes(lines: list[str]) -> Attributes:
    for cache in _lines, _names:
        if len(cache) > _CACHED_LINES:
            cache.clear()
    return dict(map(_lines.__getitem__, lines))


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
    """Nested values are shared between ads, and must not be changed."""
    # `rest` starts with the line break before line `number`.
    rest, number, has_banners = "\n", 1, False
    previous: Attributes = {}
    while block := text.read(BLOCK_CHARACTERS):
        *pieces, rest = _END_OF_AD.split(rest + block)
        for body, ending in zip(pieces[::2], pieces[1::2], strict=True):
            lines = body.split("\n")[1:]
            if lines:
                has_banners = ending.startswith("***")
                yield (previous := _record(lines, ending) if has_banners else _printed_ad(lines, number))
            number += len(lines) + 1
        if len(rest) > MAX_AD_CHARACTERS:
            raise Damaged(f"the ad at line {number} has over {MAX_AD_CHARACTERS:,} characters")
    *lines, unfinished = rest.split("\n")[1:]
    if unfinished.strip():
        raise Damaged(f"it is cut short: line {number + len(lines)} has no line break")
    if lines:
        last = _printed_ad(lines, number)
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
    while block := file.read(BLOCK_CHARACTERS):
        rest += block
        start = 0
        for found in _END_OF_RECORD.finditer(rest):
            lines = rest[start : found.start()].decode(errors="replace").split("\n")[1:]
            banner, start = found[1].decode(errors="replace").rstrip(), found.end()
            if oversized:
                log.warning("Passed over an ad of over %d bytes, before byte %d.", MAX_AD_CHARACTERS, offset + start)
            elif lines:
                yield _record(lines, banner), banner, offset + start + 1
            oversized = False
        if len(rest) - start > MAX_AD_CHARACTERS:
            start, oversized = len(rest) - BLOCK_CHARACTERS, True
        rest, offset = rest[start:], offset + start


def _printed_ad(lines: list[str], first_number: int) -> Attributes:
    ad = _attributes(lines)
    if _NOT_AN_ATTRIBUTE in ad:
        number = next(number for number, line in enumerate(lines, first_number) if not OLD.attribute(line))
        raise Damaged(f"line {number} is not of the form Name = value")
    return ad


def _record(lines: list[str], banner: str) -> Attributes:
    ad = _attributes(lines)
    # A crash or a full disk leaves half a line in a history file, and nobody can write that file again.
    ad.pop(_NOT_AN_ATTRIBUTE, None)
    if epoch := _EPOCH_BANNER.match(banner):
        ad.setdefault("EpochAdType", epoch[1] or "EPOCH")
    return ad
