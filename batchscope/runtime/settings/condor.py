"""Settings of the HTCondor source."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class CondorSettings:
    pool: str | None = None
