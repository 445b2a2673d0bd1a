"""The table of sources. A new source is its folder, with a `source.py`, and a row here.

A `source.py` imports its readers only when it is called, so that no source pays for the libraries of another.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from batchscope.producers.condor import source as condor
from batchscope.producers.files.formats import Format
from batchscope.producers.host import source as host
from batchscope.producers.rocm import source as rocm
from batchscope.producers.slurm import source as slurm
from batchscope.runtime.settings import Settings
from batchscope.schemas.stream import SavedPosition, Source

if TYPE_CHECKING:
    from batchscope.producers.inputs import Inputs


class Producer(NamedTuple):
    # As in `batchscope produce NAME`.
    name: str
    # What a message calls its files, and their formats.
    files: str = ""
    formats: Callable[[], Sequence[Format]] = tuple
    # Whether a command asks for anything that it polls, follows or listens to, and the function that starts those.
    is_live: "Callable[[Inputs], bool]" = lambda _: False
    live: "Callable[[Inputs, Settings, SavedPosition], Iterable[Source]]" = lambda *_: ()


# Of two rows that recognise a file, the later one gets it.
ALL = (
    Producer("condor", "HTCondor ads", condor.formats, condor.is_live, condor.live),
    Producer("slurm", "a Slurm profile or job listing", slurm.formats, slurm.is_live, slurm.live),
    Producer("rocm", "a ROCm workload folder", rocm.formats),
    Producer("host", is_live=host.is_live, live=host.live),
)
