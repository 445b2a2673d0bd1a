"""What a command was told to read, as sources. Each source's libraries are imported only if it is wanted."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from batchscope.runtime.settings import Settings
from batchscope.schemas.errors import WrongUsage
from batchscope.schemas.stream import SavedPosition, Source

if TYPE_CHECKING:
    from batchscope.producers.paths import SourceName


@dataclass(frozen=True, kw_only=True)
class Inputs:
    paths: Sequence[Path] = ()
    # None takes any kind of file.
    kinds: "Collection[SourceName] | None" = None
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
        return bool(
            self.watch or self.pool or self.history_files or self.slurm_listener or self.slurm_jobs or self.host
        )

    @property
    def goes_on(self) -> bool:
        return self.any_live and not self.once

    def sources(self, settings: Settings, saved: SavedPosition) -> list[Source]:
        return [*self._of_paths(settings, saved), *self._of_condor(settings, saved), *self._of_nodes(settings, saved)]

    def _of_paths(self, settings: Settings, saved: SavedPosition) -> Iterator[Source]:
        if self.watch:
            from batchscope.producers.slurm.watch import watch

            yield watch(self.paths, settings, saved, once=self.once)
        elif self.paths:
            from batchscope.producers import paths

            kinds = self.kinds or paths.KINDS
            yield paths.read(self.paths, settings, kinds, workload_name=self.workload_name, overrides=self.overrides)

    def _of_condor(self, settings: Settings, saved: SavedPosition) -> Iterator[Source]:
        if not (self.pool or self.history_files):
            return
        from batchscope.producers.condor import pool
        from batchscope.producers.condor.history import files, schedds

        if self.pool:
            yield pool.poll(settings, saved, once=self.once)
        if self.pool and settings.history:
            yield schedds.follow(settings, saved, once=self.once)
        for path in dict.fromkeys(self.history_files):
            yield files.follow(path, settings, saved, once=self.once)

    def _of_nodes(self, settings: Settings, saved: SavedPosition) -> Iterator[Source]:
        if self.slurm_listener:
            from batchscope.producers.slurm.live.source import listen

            yield listen(settings, saved)
        if self.slurm_jobs:
            from batchscope.producers.slurm.jobs.poll import poll

            yield poll(settings, saved, once=self.once)
        if self.host:
            from batchscope.producers.host.agent import sample

            yield sample(settings, once=self.once)
