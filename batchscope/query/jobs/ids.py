"""Job ids as people type them, as searches of the ledger."""

import re
from typing import Any, cast

from batchscope.schemas.documents import Between, Where

_ID = re.compile(r"\d+(_\d+|_\[.+\]|\.\d+(@.+)?)?")


def is_id(text: str) -> bool:
    return bool(_ID.fullmatch(text))


def is_bare(typed: str) -> bool:
    """Whether it is an HTCondor job's id without its schedd."""
    return bool(re.fullmatch(r"\d+\.\d+", typed))


def exactly(typed: str) -> Where:
    """Selects the records of `102`, `103_0`, `2.0` or `2.0@schedd`."""
    if is_bare(typed):
        return {"job": _starting(f"{typed}@")}
    if element := re.match(r"(\d+)_", typed):
        return {"array_job": element[1], "array_id": typed}
    return {"job": typed}


def with_members(typed: str) -> list[Where]:
    """A plain number also stands for the elements of that array, and the jobs of that HTCondor cluster."""
    members: list[Where] = [{"array_job": typed}, {"job": _starting(f"{typed}.")}]
    return [exactly(typed), *(members if typed.isdecimal() else ())]


def text_range(start: str, end: str | None = None) -> Between:
    """Both stores compare keywords as they do numbers."""
    return Between(cast(Any, start), cast(Any, end))


def _starting(prefix: str) -> Between:
    return text_range(prefix, prefix[:-1] + chr(ord(prefix[-1]) + 1))
