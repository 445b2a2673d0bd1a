"""Chunks of ads wait in a temporary file, so that a file or a daemon that fails part-way sends nothing."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import IO, Any

import msgspec
from cramjam import zstd

from batchscope.schemas.ads import Ad, Chunk, Manifest, PollEvent, Reply, Section
from batchscope.schemas.batching import POLL_CHUNK_BYTES, batched

_LENGTH_BYTES = 4
_DECODER = msgspec.msgpack.Decoder(Chunk)

# An ad with its section and its daemon.
Placed = tuple[str, str, Ad]


def write(file: IO[bytes], ads: Iterable[Placed]) -> None:
    # Weighed as MessagePack, which is longer than Avro because it names each field.
    encoded = (((section, daemon), msgspec.Raw(msgspec.msgpack.encode(ad))) for section, daemon, ad in ads)
    for batch in batched(encoded, lambda placed: len(placed[1]), room=POLL_CHUNK_BYTES):
        _write_chunks(file, batch)
    file.flush()


def _write_chunks(file: IO[bytes], batch: list[tuple[tuple[str, str], msgspec.Raw]]) -> None:
    by_place = defaultdict(list)
    for place, ad in batch:
        by_place[place].append(ad)
    for (section, daemon), ads in by_place.items():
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
