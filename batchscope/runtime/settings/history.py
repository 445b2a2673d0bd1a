"""Settings of HTCondor's history."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class HistorySettings:
    # Whether polling a pool also reads each schedd's history.
    history: bool = True
    # Whether that includes the record of each run, where the schedd keeps them.
    history_runs: bool = True
