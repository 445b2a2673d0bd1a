"""A file's text, from which the reader of one listing can put back the start of the next."""

import io
from typing import TextIO

from batchscope.producers.files.opening import MAX_LINE_CHARACTERS, Damaged


class Lines:
    def __init__(self, text: TextIO) -> None:
        self._text, self._put_back = text, io.StringIO()
        # Of the line that was read last.
        self.number = 0

    def __iter__(self) -> "Lines":
        return self

    def __next__(self) -> str:
        """Raises Damaged at a line too long to be a table's. JSON may be one line, and is read by `read`."""
        line = self._put_back.readline(MAX_LINE_CHARACTERS + 1)
        if not line.endswith("\n"):
            line += self._text.readline(MAX_LINE_CHARACTERS + 1 - len(line))
        if not line:
            raise StopIteration
        if len(line) > MAX_LINE_CHARACTERS and not line.lstrip().startswith("{"):
            raise Damaged(f"a line has over {MAX_LINE_CHARACTERS:,} characters")
        self.number += line[-1] == "\n"
        return line

    def place_of(self, line: str) -> int:
        """The number of the line that was just read, which may be the last and lack its line break."""
        return self.number + (line[-1] != "\n")

    def read(self, size: int) -> str:
        block = self._put_back.read(size)
        block += self._text.read(size - len(block))
        self.number += block.count("\n")
        return block

    def put_back(self, text: str) -> None:
        self._put_back = io.StringIO(text + self._put_back.read())
        self.number -= text.count("\n")
