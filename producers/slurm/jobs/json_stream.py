"""A JSON object of any size, with only one of its values or one entry of its lists in memory."""

import json
import re
from collections.abc import Collection, Iterator
from typing import Any

import msgspec

from batchscope.producers.files.opening import BLOCK_CHARACTERS
from batchscope.producers.slurm.jobs.lines import Lines

# A job of sacct holds all its steps, at some 5,000 characters each.
MAX_VALUE_CHARACTERS = 64_000_000
_SPACE = re.compile(r"[ \t\r\n]*")
_DECODER = json.JSONDecoder()


def members(text: Lines, streamed: Collection[str]) -> Iterator[tuple[str, Any]]:
    """The keys and values that follow an opening brace. What follows the closing one is put back. Raises ValueError.

    A list under a key in `streamed` comes as an iterator, which must be used up before the next member is asked for.
    """
    reader = _Reader(text)
    for _ in reader.items("}"):
        if reader.peek() != '"':
            raise reader.garbled("a key is missing")
        key = reader.value()
        reader.expect(":")
        if key in streamed and reader.skip("["):
            yield key, (reader.value() for _ in reader.items("]"))
        else:
            yield key, reader.value()
    reader.put_back()


class _Reader:
    def __init__(self, text: Lines) -> None:
        self._text = text
        self._buffer, self._at = "", 0
        # Characters before the buffer, the opening brace among them.
        self._passed = 1

    def items(self, closing: str) -> Iterator[None]:
        """Stops before each item of an object or a list, for the caller to read it."""
        if self.skip(closing):
            return
        yield
        while self.skip(","):
            yield
        self.expect(closing)

    def peek(self) -> str:
        """The next character that is not white space, or nothing at the end."""
        while True:
            space = _SPACE.match(self._buffer, self._at)
            assert space is not None
            self._at = space.end()
            if self._at < len(self._buffer) or not self._read_more():
                return self._buffer[self._at : self._at + 1]

    def skip(self, mark: str) -> bool:
        found = self.peek() == mark
        self._at += found
        return found

    def expect(self, mark: str) -> None:
        if not self.skip(mark):
            raise self.garbled(f"{mark!r} is missing")

    def value(self) -> Any:
        self.peek()
        try:
            length = self._length_of_value()
            # json only finds the end: it lets through NaN and halves of characters, which no record can carry.
            value = msgspec.json.decode(self._buffer[self._at : self._at + length])
        except (json.JSONDecodeError, msgspec.DecodeError, RecursionError) as error:
            raise self.garbled(getattr(error, "msg", str(error))) from error
        self._at += length
        return value

    def put_back(self) -> None:
        self._text.put_back(self._buffer[self._at :])

    def garbled(self, cause: str) -> ValueError:
        return ValueError(f"its JSON is cut short or garbled after character {self._passed + self._at:,} ({cause})")

    def _length_of_value(self) -> int:
        while True:
            try:
                length = _DECODER.raw_decode(self._buffer, self._at)[1] - self._at
            except json.JSONDecodeError:
                if not self._read_more():
                    raise
            else:
                # A number may go on in the next block, as after "1e+".
                if self._at + length + 2 < len(self._buffer) or not self._read_more():
                    return length

    def _read_more(self) -> bool:
        """An unfinished value is parsed again each time, so the buffer doubles."""
        rest = self._buffer[self._at :]
        if len(rest) > MAX_VALUE_CHARACTERS:
            raise self.garbled(f"no value ends within {MAX_VALUE_CHARACTERS:,} characters")
        block = self._text.read(max(BLOCK_CHARACTERS, min(len(rest), MAX_VALUE_CHARACTERS - len(rest))))
        self._buffer, self._passed, self._at = rest + block, self._passed + self._at, 0
        return bool(block)
