"""Polls of an HTCondor pool. `avro/ads.avsc` describes each field."""

from msgspec import Struct


class PollEvent(Struct):
    cluster: str

    @property
    def key(self) -> str:
        return self.cluster


def fault(event: PollEvent) -> str | None:
    """Why this event cannot be folded, if it cannot."""
    return None if event.cluster else "the cluster has no name"
