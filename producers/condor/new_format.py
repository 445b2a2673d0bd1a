"""Reads what `-long:new` prints: `{ [ Name = value; ... ], ... }`, laid out in any way."""

import re
from collections.abc import Iterator
from typing import TextIO

from batchscope.producers.condor.classads import MAX_AD_CHARACTERS, Attributes
from batchscope.producers.condor.syntax import NEW
from batchscope.producers.files.opening import BLOCK_CHARACTERS, Damaged

_BANNER = re.compile(r"-- .*\n")
_BETWEEN_ADS = re.compile(rf"(?:[{{}},\s]|{_BANNER.pattern})*+")
_FIRST_AD = re.compile(rf"{_BETWEEN_ADS.pattern}\[\s*[A-Za-z_]\w* = \S")
# A quote alone opens a string that goes on in the next block.
_PUNCTUATION = re.compile(rf"""{NEW.string.pattern}|'[^'\n]*'|[][;"]""", re.DOTALL)


def recognises(head: str) -> bool:
    return bool(_FIRST_AD.match(head))


def ads(text: TextIO) -> Iterator[Attributes]:
    buffer, position, count, open_lists = "", 0, 0, 0
    while True:
        between = _BETWEEN_ADS.match(buffer, position)
        assert between
        braces = _BANNER.sub("", between[0])
        open_lists += braces.count("{") - braces.count("}")
        position = between.end()
        if found := _assignments(buffer, position):
            assignments, position = found
            count += 1
            yield dict(filter(None, map(NEW.attribute, assignments)))
            continue
        buffer, position = buffer[position:], 0
        if len(buffer) > MAX_AD_CHARACTERS:
            raise Damaged(f"ad {count + 1} is not a ClassAd, or is over {MAX_AD_CHARACTERS:,} characters")
        if block := text.read(max(BLOCK_CHARACTERS, len(buffer))):
            buffer += block
        elif buffer or open_lists:
            raise Damaged(f"it is cut short, or is not a ClassAd, at ad {count + 1}")
        else:
            return


def _assignments(buffer: str, position: int) -> tuple[list[str], int] | None:
    """Those of the ad that starts here, and where it ends. None if no whole ad does."""
    if not buffer.startswith("[", position):
        return None
    assignments, start, depth = [], position + 1, 0
    for found in _PUNCTUATION.finditer(buffer, start):
        mark = found[0]
        if mark == '"':
            break
        if depth == 0 and mark in ";]":
            assignments.append(buffer[start : found.start()])
            start = found.end()
        depth += (mark == "[") - (mark == "]")
        if depth < 0:
            return assignments, start
    return None
