"""Reads what `-json` prints: an array of ads, or one array after another, laid out in any way."""

import json
import re
from collections.abc import Iterator
from typing import TextIO

from batchscope.producers.condor.classads import Attributes
from batchscope.producers.condor.damage import MAX_AD_CHARACTERS, Damaged

_BLOCK_CHARACTERS = 1 << 20
_BETWEEN_ADS = re.compile(r"(?:[][,\s]|-- .*\n)*")
_BANNER = re.compile(r"-- .*\n")
_FIRST_AD = re.compile(rf'{_BETWEEN_ADS.pattern}\{{\s*"\w+"\s*:')
# Names are sorted, so the head of a file shows only the first few of an ad's.
_TELLING = re.compile(
    r'"(?:MyType|ClusterId|AccountingGroup|AddressV1|Activity|AutoClusterId|CondorVersion|JobStatus)"\s*:|/Expr\('
)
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
        except (ValueError, RecursionError):
            # An ad that is garbled looks like one that goes on in the next block, until no ad could be so long.
            buffer, position = buffer[position:], 0
            if len(buffer) > MAX_AD_CHARACTERS:
                raise Damaged(
                    f"ad {count + 1} is not valid JSON, or is over {MAX_AD_CHARACTERS:,} characters"
                ) from None
            if block := text.read(_BLOCK_CHARACTERS):
                buffer += block
                continue
            if buffer or open_arrays:
                raise Damaged(f"it is cut short, or is not valid JSON, at ad {count + 1}") from None
            return
        count += 1
        if not isinstance(ad, dict):
            raise Damaged(f"ad {count} is not a JSON object")
        yield ad
