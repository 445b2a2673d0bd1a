"""The real captures that come with batchscope."""

import math
from pathlib import Path

from batchscope import embedded
from batchscope.producers.files import paths
from batchscope.runtime.settings import Settings
from batchscope.schemas.dead_letters import DeadLetter


class _AfterTheCaptures(Settings):
    def now(self) -> float:
        """They are all past, whatever this machine's clock says."""
        return math.inf


def load(samples: Path, data: Path) -> list[DeadLetter]:
    """Put them into this data folder, and return what was refused."""
    settings = _AfterTheCaptures(data=data)
    return embedded.run(settings, lambda _: [paths.read([samples / "condor", samples / "slurm"], settings)])
