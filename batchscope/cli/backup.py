"""`batchscope backup`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from batchscope.cli import options


def backup(
    target: Annotated[Path, Argument(metavar="NEW_FOLDER", help="Where the copy goes.")],
    data: options.Data = None,
    config: options.Config = None,
) -> None:
    """Copy the data folder, also while it is in use. To restore, give the copy as --data."""
    from batchscope.runtime.backup import copy

    settings = options.start_reading(config, data, None)
    copy(settings.data, target)
    print(f"{target} is a copy of {settings.data}.")
