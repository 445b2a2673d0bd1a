"""The host agent's row in the table of sources."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from batchscope.runtime.settings import Settings
from batchscope.schemas.stream import SavedPosition, Source

if TYPE_CHECKING:
    from batchscope.producers.inputs import Inputs


def is_live(inputs: "Inputs") -> bool:
    return inputs.host


def live(inputs: "Inputs", settings: Settings, saved: SavedPosition) -> Iterator[Source]:
    from batchscope.producers.host.agent import sample

    yield sample(settings, once=inputs.once)
