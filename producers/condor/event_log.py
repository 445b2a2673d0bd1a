"""A job's event log is the file that its owner has at hand. It names no owner and no schedd, so it is not read."""

import re
from pathlib import Path

from batchscope.producers.files.opening import STDIN, Input, text_of
from batchscope.schemas.errors import BadInput

# An event's number, its job and its date, which older versions write as 01/31.
_EVENT = re.compile(r"\s*0\d\d \(\d+\.-?\d+\.-?\d+\) \d+[-/]\d")


def stray(path: Path, is_named: bool) -> BadInput | None:
    """One that only lies in a folder is passed over, like any other file."""
    if not (is_named and path != STDIN and path.is_file() and _EVENT.match(text_of(Input(path).head()))):
        return None
    fix = "Give the output of `condor_history -long`, or of `condor_q -long` for jobs that are still in the queue."
    return BadInput(path, "it is an HTCondor event log, which does not say whose jobs these are", fix)
