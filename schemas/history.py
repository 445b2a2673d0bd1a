"""Records of HTCondor jobs and runs that have ended. `avro/history.avsc` describes each field."""

import math

from msgspec import Struct, structs

from batchscope.schemas.ads import MAX_NAME_LENGTH, MAX_TIME


class HistoryAd(Struct, kw_only=True):
    id: str
    run: int | None = None
    status: str
    universe: int | None = None
    user: str | None = None
    group: str | None = None
    site: str | None = None
    submitted_at: int | None = None
    started_at: int | None = None
    ended_at: int
    starts: int | None = None
    request_cpus: float | None = None
    request_gpus: float | None = None
    request_memory_bytes: float | None = None
    request_disk_bytes: float | None = None
    cores: float | None = None
    wall_seconds: float | None = None
    badput_seconds: float | None = None
    cpu_seconds: float | None = None
    memory_bytes: float | None = None
    disk_bytes: float | None = None
    exit_code: int | None = None
    exit_signal: int | None = None
    classad: str

    @property
    def identity(self) -> str:
        """The same wherever the record was read. A schedd that loses its spool gives out its job ids again."""
        return f"{self.id}#{self.submitted_at or 0}" + ("" if self.run is None else f"#{self.run}")


class HistoryBatch(Struct):
    cluster: str
    schedd: str
    ads: list[HistoryAd]

    @property
    def key(self) -> str:
        return f"{self.cluster}/{self.schedd}"


def fault(batch: HistoryBatch) -> str | None:
    """Why this batch cannot be stored, if it cannot."""
    if not (0 < len(batch.cluster) <= MAX_NAME_LENGTH and 0 < len(batch.schedd) <= MAX_NAME_LENGTH):
        return "the cluster's or the schedd's name is empty or too long"
    for ad in batch.ads:
        if not ad.id:
            return "a record has no id"
        if not (
            0 < ad.ended_at < MAX_TIME and all(0 < (at or 1) < MAX_TIME for at in (ad.submitted_at, ad.started_at))
        ):
            return "a record's time is not in Unix seconds"
        if any(type(value) is float and not math.isfinite(value) for value in structs.astuple(ad)):
            return "a number in a record's header is not finite"
    return None
