"""Reads what `-json` and `-jsonl` print: ads in an array, in several or in none, laid out in any way."""

import json
import re
from collections.abc import Iterator
from typing import TextIO

from batchscope.producers.condor.classads import MAX_AD_CHARACTERS, MAX_DEPTH, Attributes
from batchscope.producers.files.opening import BLOCK_CHARACTERS, Damaged

_BETWEEN_ADS = re.compile(r"(?:[][,\s]|-- .*\n)*+")
_BANNER = re.compile(r"-- .*\n")
_FIRST_AD = re.compile(rf'{_BETWEEN_ADS.pattern}\{{\s*"\w+"\s*:')
# Names are sorted, so the head of a file shows only the first few of an ad's.
_TELLING = re.compile(
    r'"(?:MyType|ClusterId|AccountingGroup|AddressV1|Activity|AutoClusterId|CondorVersion|JobStatus)"\s*:|/Expr\('
)
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_BRACKETS = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[][{}]', re.DOTALL)
_DECODER = json.JSONDecoder(strict=False)


def recognises(head: str) -> bool:
    return bool(_FIRST_AD.match(head) and _TELLING.search(head))


def ads(text: TextIO) -> Iterator[Attributes]:
    buffer, position, count, open_arrays = "", 0, 0, 0
    while True:
        between = _BETWEEN_ADS.match(buffer, position)
        assert between
        brackets = _BANNER.sub("", between[0])
        open_arrays += brackets.count("[") - brackets.count("]")
        position = between.end()
        try:
            ad, position = _DECODER.raw_decode(buffer, position)
        except (ValueError, RecursionError) as error:
            if isinstance(error, RecursionError) and (shallow := _without_deep_values(buffer[position:])):
                buffer, position = shallow, 0
                continue
            # An ad that is garbled looks like one that goes on in the next block, until no ad could be so long.
            buffer, position = buffer[position:], 0
            if len(buffer) > MAX_AD_CHARACTERS:
                raise Damaged(
                    f"ad {count + 1} is not valid JSON, or is over {MAX_AD_CHARACTERS:,} characters"
                ) from None
            if block := text.read(max(BLOCK_CHARACTERS, len(buffer))):
                buffer += block
                continue
            if buffer or open_arrays:
                raise Damaged(f"it is cut short, or is not valid JSON, at ad {count + 1}") from None
            return
        count += 1
        if not isinstance(ad, dict):
            raise Damaged(f"ad {count} is not a JSON object")
        if _SURROGATE.search(buffer, between.end(), position):
            # Half of a character cannot be encoded again.
            ad = json.loads(json.dumps(ad, ensure_ascii=False).encode(errors="replace"))
        yield ad


def _without_deep_values(text: str) -> str | None:
    """The text with null for what lies too deep in its first ad. None if that ad is not whole."""
    kept, start, depth = [], 0, 0
    for found in _BRACKETS.finditer(text):
        if found[0] in "[{":
            depth += 1
            if depth == MAX_DEPTH + 2:
                kept.append(text[start : found.start()])
        elif found[0] in "]}":
            if depth == MAX_DEPTH + 2:
                start = found.end()
            depth -= 1
            if depth == 0:
                return "null".join([*kept, text[start:]]) if kept else None
    return None
