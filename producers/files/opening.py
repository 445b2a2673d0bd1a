"""Files, pipes and stdin as text, gzipped or not."""

import codecs
import gzip
import io
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TextIO

STDIN = Path("-")
HEAD_BYTES = 1 << 16
MAX_LINE_CHARACTERS = 4_000_000
BLOCK_CHARACTERS = 1 << 18
GZIP_ERRORS = (EOFError, gzip.BadGzipFile, zlib.error)
_GZIP = b"\x1f\x8b"


class Damaged(Exception):
    """The file cannot be read further. The message says where and why, and quotes nothing, as that may be secret."""


class Input:
    """Its head can be looked at before it is read, even if it can be read only once. Raises OSError."""

    def __init__(self, path: Path) -> None:
        self.path = path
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
        head = self.head()
        with self._pipe or self.path.open("rb") as file:
            content = _Stream(file.read, self._taken)
            if head.startswith(_GZIP):
                content = _Stream(gzip.GzipFile(fileobj=io.BufferedReader(content)).read1)
            try:
                # HTCondor passes on whatever bytes a user submits.
                yield io.TextIOWrapper(io.BufferedReader(content), _encoding(_unpacked(head)), errors="replace")
            except Damaged:
                if not content.damage:
                    raise
            if content.damage:
                raise Damaged(content.damage)


def open_by_name(path: Path) -> io.BufferedReader | gzip.GzipFile:
    """For a file that pyarrow opens too, which tells gzip by the name. Reading it may raise GZIP_ERRORS."""
    return gzip.open(path) if path.suffix == ".gz" else path.open("rb")


def plain_name(path: Path) -> str:
    return path.name.removesuffix(".gz")


def lines_of(text: TextIO) -> Iterator[str]:
    """Raises Damaged at a line too long to be a table's, before it fills the memory."""
    while line := text.readline(MAX_LINE_CHARACTERS + 1):
        if len(line) > MAX_LINE_CHARACTERS:
            raise Damaged(f"a line has over {MAX_LINE_CHARACTERS:,} characters")
        yield line


def text_of(head: bytes) -> str:
    content = _unpacked(head)
    return content.decode(_encoding(content), "replace")


def _unpacked(head: bytes) -> bytes:
    try:
        return zlib.decompressobj(wbits=31).decompress(head, HEAD_BYTES) if head.startswith(_GZIP) else head
    except zlib.error:
        return head


def _encoding(head: bytes) -> str:
    # PowerShell redirects output as UTF-16.
    return "utf-16" if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


class _Stream(io.RawIOBase):
    """Bytes that were taken already, then the rest. It ends at damage, since an error would empty its readers."""

    def __init__(self, read: Callable[[int], bytes], taken: bytes = b"") -> None:
        self._read, self._taken = read, io.BytesIO(taken)
        self.damage: str | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        block = b""
        try:
            if not self.damage:
                block = self._taken.read(len(buffer)) or self._read(len(buffer))
        except EOFError:
            self.damage = "its gzip data is cut short"
        except GZIP_ERRORS:
            self.damage = "its gzip data is damaged"
        buffer[: len(block)] = block
        return len(block)
