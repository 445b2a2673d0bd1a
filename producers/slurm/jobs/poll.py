"""Asks whichever of squeue, sinfo and sacct exist, once a minute."""

import logging
import shutil
import time
from collections.abc import Callable, Sequence

from batchscope.producers.slurm.jobs import visibility
from batchscope.producers.slurm.jobs.accounting import HOUR, Accounting
from batchscope.producers.slurm.jobs.questions import Slurm
from batchscope.producers.slurm.jobs.snapshots import Snapshots
from batchscope.runtime.settings import Settings
from batchscope.schemas.dead_letters import refusal
from batchscope.schemas.errors import BadInput, Unavailable
from batchscope.schemas.statistics import MINUTE
from batchscope.schemas.stream import Idle, SavedPosition, Source

log = logging.getLogger(__name__)

_NO_ACCOUNTING = "accounting storage is disabled"

Task = Callable[[], Source]


def poll(settings: Settings, saved: SavedPosition, *, once: bool) -> list[Source]:
    """Sources that take turns, so that a long backfill holds up neither the queue nor the runs that end meanwhile."""
    slurm = Slurm(settings.slurm_jobs_timeout_seconds)
    accounting = Accounting(slurm, settings, saved)
    every: dict[str, list[Task]] = {
        "squeue": [Snapshots("squeue", slurm.queue, settings, saved).take],
        "sinfo": [Snapshots("sinfo", slurm.nodes, settings, saved).take],
        "sacct": [accounting.latest, accounting.earlier],
    }
    commands = [_Command(name, tasks) for name, tasks in every.items() if shutil.which(name)]
    if not commands:
        fix = "Add Slurm's commands to PATH, or give their saved output."
        return [iter([refusal(BadInput("Slurm jobs", "none of squeue, sacct and sinfo is on PATH", fix))])]
    if missing := every.keys() - {command.name for command in commands}:
        log.info("Polling Slurm without %s: not on PATH.", " and ".join(sorted(missing)))
    sources = [command.repeat(task, once=once) for command in commands for task in command.tasks]
    sources.append(_warn_of_hidden_jobs(settings, once=once))
    return [_one_by_one(sources)] if once else sources


class _Command:
    """A command that fails is reported once, until all its tasks work again."""

    def __init__(self, name: str, tasks: Sequence[Task]) -> None:
        self.name, self.tasks = name, tasks
        self._failing: set[Task] = set()
        self._is_of_use = True

    def repeat(self, task: Task, *, once: bool) -> Source:
        while self._is_of_use:
            began = time.time()
            yield from self._attempt(task)
            if once:
                return
            # A second into the next minute, so that no timer's error puts two polls in one.
            yield Idle(max(0.0, (began // MINUTE + 1) * MINUTE + 1 - time.time()))

    def _attempt(self, task: Task) -> Source:
        try:
            yield from task()
        except (Unavailable, BadInput) as error:
            # Only Slurm's own words count. Bad input may quote a user's.
            if isinstance(error, Unavailable) and _NO_ACCOUNTING in error.cause:
                if self._is_of_use:
                    log.info("Polling Slurm without %s: the cluster keeps no accounting.", self.name)
                self._is_of_use = False
                return
            was_failing = bool(self._failing)
            self._failing.add(task)
            if not was_failing:
                yield refusal(error)
        else:
            if self._failing == {task}:
                log.info("%s answers again.", self.name)
            self._failing.discard(task)


def _one_by_one(sources: Sequence[Source]) -> Source:
    """Unlike `chain`, this passes on a stop, which ends the command that is running."""
    for source in sources:
        yield from source


def _warn_of_hidden_jobs(settings: Settings, *, once: bool) -> Source:
    warned = None
    while True:
        try:
            finding = yield from visibility.examine(settings.slurm_jobs_timeout_seconds)
        except Unavailable as error:
            log.debug("Cannot tell whether PrivateData hides jobs: %s", error)
        else:
            if finding and finding != warned:
                log.warning("%s: %s. %s", finding.place, finding.cause, finding.fix)
            warned = finding
        if once:
            return
        yield Idle(HOUR)
