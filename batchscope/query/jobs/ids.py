"""Job ids as people type them, as searches of the ledger."""

import re
from typing import Any, cast

from batchscope.schemas.documents import Between, Where

# Slurm 26.05's id of a run: "s", then 64 bits in Crockford's base 32.
_SLUID = re.compile(r"s[0-9A-F][0-9A-HJKMNP-TV-Z]{12}")
_PART = re.compile(r"(\d+)\+(\d{1,9})")
_ID = re.compile(rf"\d+(_\d+|_\[.+\]|\+\d+|\.\d+(@.+)?)?|{_SLUID.pattern}")


def is_id(text: str) -> bool:
    return bool(_ID.fullmatch(text))


def is_bare(typed: str) -> bool:
    """Whether it is an HTCondor job's id without its schedd."""
    return bool(re.fullmatch(r"\d+\.\d+", typed))


def is_alias(typed: str) -> bool:
    """Whether only the ledger can say which plain id it stands for."""
    return bool(re.fullmatch(r"\d+_\d+", typed) or _PART.fullmatch(typed) or _SLUID.fullmatch(typed))


def as_numbers(job: str) -> list[tuple[int, str]]:
    """A key that sorts 999 before 1000."""
    return [(len(part), part) for part in re.split(r"(\d+)", job)]


def exactly(typed: str) -> Where:
    """Selects the records of `102`, `103_0`, `125+1`, a SLUID, `2.0` or `2.0@schedd`."""
    if part := _PART.fullmatch(typed):
        return {"het_job": part[1], "het_offset": int(part[2])}
    if _SLUID.fullmatch(typed):
        return {"sluid": typed}
    if is_bare(typed):
        return {"job": _starting(f"{typed}@")}
    if element := re.match(r"(\d+)_", typed):
        return {"array_job": element[1], "array_id": typed}
    return {"job": typed}


def with_members(typed: str) -> list[Where]:
    """A plain number also stands for the members of that array, heterogeneous job or HTCondor cluster."""
    members: list[Where] = [{"array_job": typed}, {"het_job": typed}, {"job": _starting(f"{typed}.")}]
    return [exactly(typed), *(members if typed.isdecimal() else ())]


def of_array(typed: str) -> tuple[Where, Where]:
    """Selects the members of `103` or `2@schedd`, and of the HTCondor clusters that a plain number can also mean."""
    return {"array_job": typed}, {"array_job": _starting(f"{typed}@")}


def of_dag(typed: str) -> str | Between:
    """The `dag` of the nodes of `12`, `12.0` or `12.0@schedd`."""
    number, _, schedd = typed.partition("@")
    start = f"{number.removesuffix('.0')}.0@"
    return start + schedd if schedd else _starting(start)


def text_range(start: str, end: str | None = None) -> Between:
    """Both stores compare keywords as they do numbers."""
    return Between(cast(Any, start), cast(Any, end))


def _starting(prefix: str) -> Between:
    return text_range(prefix, prefix[:-1] + chr(ord(prefix[-1]) + 1))
