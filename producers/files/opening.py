"""Files, pipes and stdin as text, gzipped or not."""

import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any, TextIO

import webencodings

STDIN = Path("-")
HEAD_BYTES = 1 << 16
MAX_LINE_CHARACTERS = 4_000_000
BLOCK_CHARACTERS = 1 << 18
GZIP_ERRORS = (EOFError, gzip.BadGzipFile, zlib.error)
_BLOCK_BYTES = 1 << 15
_GZIP = b"\x1f\x8b"


class Damaged(Exception):
    """The file cannot be read further. The message says where and why, and quotes nothing, as that may be secret."""


class Input:
    """Its head can be looked at before it is read, even if it can be read only once. Raises OSError."""

    def __init__(self, path: Path, given: Path | None = None) -> None:
        self.path = path
        # What the command named: the file itself, or a folder above it.
        self.given = given or path
        self.name = "stdin" if path == STDIN else str(path)
        self._pipe: IO[bytes] | None = None
        if path != STDIN and path.is_file():
            # It is opened again when its turn comes, as a folder may hold more files than a process may open.
            self._taken = b""
        else:
            self._pipe = open(sys.stdin.fileno(), "rb", closefd=False) if path == STDIN else path.open("rb")  # noqa: SIM115
            self._taken = self._pipe.read(HEAD_BYTES)

    @property
    def is_pipe(self) -> bool:
        return self._pipe is not None

    def head(self) -> bytes:
        """The first bytes, as they are stored."""
        if self._pipe:
            return self._taken
        with self.path.open("rb") as file:
            return file.read(HEAD_BYTES)

    def close(self) -> None:
        if self._pipe:
            self._pipe.close()

    @contextmanager
    def text(self) -> Iterator[TextIO]:
        """Damaged gzip data gives all the text before the damage, and then raises Damaged."""
        damage: list[str] = []
        is_packed = self.head().startswith(_GZIP)
        with self._pipe or self.path.open("rb") as file:
            blocks: Iterator[bytes] = chain([self._taken], iter(partial(file.read, _BLOCK_BYTES), b""))
            # HTCondor passes on whatever bytes a user submits, and PowerShell redirects output as UTF-16.
            decoded, _ = webencodings.iter_decode(_gunzip(blocks, damage) if is_packed else blocks, "utf-8", "replace")
            try:
                # Only TextIOWrapper reads lines of bounded length with any line ending, and it takes bytes.
                yield io.TextIOWrapper(io.BufferedReader(_Stream(map(str.encode, decoded))), "utf-8")
            except Damaged:
                if not damage:
                    raise
            if damage:
                raise Damaged(damage[0])


def lines_of(text: TextIO) -> Iterator[str]:
    """Raises Damaged at a line too long to be a table's, before it fills the memory."""
    while line := text.readline(MAX_LINE_CHARACTERS + 1):
        if len(line) > MAX_LINE_CHARACTERS:
            raise Damaged(f"a line has over {MAX_LINE_CHARACTERS:,} characters")
        yield line


def text_of(head: bytes) -> str:
    text: str = webencodings.decode(_unpacked(head), "utf-8", "replace")[0]
    return text


def _unpacked(head: bytes) -> bytes:
    try:
        return zlib.decompressobj(wbits=31).decompress(head, HEAD_BYTES) if head.startswith(_GZIP) else head
    except zlib.error:
        return head


def _gunzip(blocks: Iterator[bytes], damage: list[str]) -> Iterator[bytes]:
    """It notes damage and ends there, since an error would lose the text that its readers have buffered."""
    try:
        yield from iter(partial(gzip.GzipFile(fileobj=io.BufferedReader(_Stream(blocks))).read1, _BLOCK_BYTES), b"")
    except GZIP_ERRORS as error:
        damage.append("its gzip data is cut short" if isinstance(error, EOFError) else "its gzip data is damaged")


class _Stream(io.RawIOBase):
    """Blocks of bytes as a file."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks, self._block = filter(None, blocks), io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if size := self._block.readinto(buffer):
            return size
        self._block = io.BytesIO(next(self._blocks, b""))
        return self._block.readinto(buffer)
