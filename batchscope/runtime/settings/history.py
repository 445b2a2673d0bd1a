"""Settings of HTCondor's history."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class HistorySettings:
    # Polling a pool also reads each schedd's history.
    history: bool = True
    # That includes the record of each run, where the schedd keeps them.
    history_runs: bool = True
