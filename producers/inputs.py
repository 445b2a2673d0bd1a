"""What a command was told to read, and the sources that read it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from batchscope.producers import sources
from batchscope.producers.files import paths
from batchscope.runtime.settings import Settings
from batchscope.schemas.errors import WrongUsage
from batchscope.schemas.stream import SavedPosition, Source


@dataclass(frozen=True, kw_only=True)
class Inputs:
    paths: Sequence[Path] = ()
    # The names of the sources whose files are wanted. None takes any.
    kinds: Collection[str] | None = None
    # The paths are folders of Slurm profiles, to be watched.
    watch: bool = False
    # For the GPU workloads among the paths.
    workload_name: str | None = None
    overrides: Mapping[str, str] | None = None
    pool: bool = False
    history_files: Sequence[Path] = ()
    slurm_listener: bool = False
    slurm_jobs: bool = False
    host: bool = False
    once: bool = False

    def __post_init__(self) -> None:
        if self.slurm_listener and self.once:
            fix = "Leave out --once, or the listener's port, which may be in the setting slurm_listen."
            raise WrongUsage("--once", "the Slurm listener has no last sample to wait for", fix)

    @property
    def any_live(self) -> bool:
        return any(producer.is_live(self) for producer in sources.ALL)

    @property
    def goes_on(self) -> bool:
        return self.any_live and not self.once

    def described(self, settings: Settings) -> str:
        parts = [
            *(str(path) for path in (*self.paths[:3], *self.history_files)),
            len(self.paths) > 3 and f"{len(self.paths) - 3:,} more paths",
            self.pool and f"the pool {settings.pool}",
            self.slurm_listener and f"what Slurm sends to {settings.slurm_listen}",
            self.slurm_jobs and "squeue, sacct and sinfo",
            self.host and "this node",
        ]
        return f"{', '.join(part for part in parts if part)}, as the cluster {settings.cluster}"

    def sources(self, settings: Settings, saved: SavedPosition) -> list[Source]:
        started = []
        if self.paths and not self.watch:
            started.append(
                paths.read(self.paths, settings, self.kinds, workload_name=self.workload_name, overrides=self.overrides)
            )
        for producer in sources.ALL:
            if producer.is_live(self):
                started += producer.live(self, settings, saved)
        return started
