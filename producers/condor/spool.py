"""Chunks of ads wait in a temporary file, so that a file or a daemon that fails part-way sends nothing."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import IO, Any

import msgspec
from cramjam import zstd

from batchscope.schemas.ads import Ad, Chunk, Manifest, PollEvent, Reply, Section

# Measured as MessagePack, which is longer than Avro because it names each field.
CHUNK_BYTES = 600_000
_LENGTH_BYTES = 4
_DECODER = msgspec.msgpack.Decoder(Chunk)

# An ad with its section and its daemon.
Placed = tuple[str, str, Ad]


def write(file: IO[bytes], ads: Iterable[Placed]) -> None:
    waiting: dict[tuple[str, str], list[msgspec.Raw]] = defaultdict(list)
    size = 0
    for section, daemon, ad in ads:
        encoded = msgspec.msgpack.encode(ad)
        if size + len(encoded) > CHUNK_BYTES:
            _write_chunks(file, waiting)
            waiting.clear()
            size = 0
        waiting[section, daemon].append(msgspec.Raw(encoded))
        size += len(encoded)
    _write_chunks(file, waiting)
    file.flush()


def _write_chunks(file: IO[bytes], waiting: dict[tuple[str, str], list[msgspec.Raw]]) -> None:
    for (section, daemon), ads in waiting.items():
        chunk: dict[str, Any] = {"section": section, "daemon": daemon, "index": 0, section: ads}
        # The temporary folder may be in memory, and ads shrink more than tenfold.
        packed = bytes(zstd.compress(msgspec.msgpack.encode(chunk), level=1))
        file.write(len(packed).to_bytes(_LENGTH_BYTES) + packed)


class Poll:
    """Makes the events of one poll: it numbers the chunks, and keeps the account that becomes the manifest."""

    def __init__(self, cluster: str, poll_id: str, polled_at: int, sections: Iterable[str]) -> None:
        self._stamp = (cluster, poll_id, polled_at)
        self._sections = {name: Section(name, []) for name in sections}
        self._chunks: Counter[tuple[str, str]] = Counter()
        self._failures: dict[tuple[str, str], str | None] = {}

    def chunks(self, file: IO[bytes]) -> Iterator[PollEvent]:
        file.seek(0)
        while length := file.read(_LENGTH_BYTES):
            chunk = _DECODER.decode(zstd.decompress(file.read(int.from_bytes(length))))
            chunk.index = self._chunks[chunk.section, chunk.daemon]
            self._chunks[chunk.section, chunk.daemon] += 1
            self.note_reply(chunk.section, chunk.daemon)
            yield PollEvent(*self._stamp, chunk=chunk)

    def note_reply(self, section: str, daemon: str, failure: str | None = None) -> None:
        self._failures[section, daemon] = failure

    def note_gap(self, section: str, failure: str | None) -> None:
        """Ads are missing from this section, and it is not known whose. None says that they no longer are."""
        self._sections[section].failure = failure

    def manifest(self, **details: Any) -> PollEvent:
        """`details` are the Manifest's other fields."""
        for name, section in self._sections.items():
            section.replies = [
                Reply(daemon, self._chunks[name, daemon], failure)
                for (of_section, daemon), failure in sorted(self._failures.items())
                if of_section == name
            ]
        sections = [msgspec.structs.replace(section) for section in self._sections.values()]
        return PollEvent(*self._stamp, manifest=Manifest(sections, **details))
