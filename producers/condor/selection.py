"""Picks ads by a user's constraint, and evaluates the attributes that a reader wants of them."""

import importlib.util
from collections.abc import Iterable, Iterator
from typing import Any

from batchscope.producers.condor.classads import ClassAd, expression
from batchscope.schemas import ad_json
from batchscope.schemas.ads import Chunk, JobAd
from batchscope.schemas.errors import BatchscopeError, WrongUsage

_MATCHES = "batchscope_matches"


class Selection:
    def __init__(self, flag: str, constraint: str | None, names: Iterable[str]) -> None:
        self._names = {name: name.lower() for name in names}
        self._test = {}
        if constraint is not None:
            _check(flag, constraint)
            self._test = {_MATCHES: expression(f"ifThenElse(({constraint}), 1, 0)")}

    def of(self, chunk: Chunk) -> Iterator[dict[str, Any]]:
        """For each ad that matches, those of the attributes that have a value, spelt as they were asked for."""
        for header in chunk.ads:
            if isinstance(header, JobAd) and header.pending_reason:
                # These jobs have no ads yet.
                continue
            ad = _Evaluated(ad_json.decode(header.classad) | self._test)
            if not self._test or ad.integer(_MATCHES):
                yield ad.pick(self._names)


class _Evaluated(ClassAd):
    def pick(self, names: dict[str, str]) -> dict[str, Any]:
        return {name: value for name, lower in names.items() if (value := self.value(lower)) is not None}


def _check(flag: str, constraint: str) -> None:
    if importlib.util.find_spec("classad2") is None:
        raise BatchscopeError(flag, "a constraint needs the htcondor package", "On Linux, run `pip install htcondor`.")
    import classad2

    try:
        classad2.ExprTree(constraint)
        classad2.ExprTree(f"({constraint})")
    except (classad2.ClassAdException, ValueError):
        fix = """Write it as for `condor_q -constraint`, such as 'Owner == "alice"'."""
        raise WrongUsage(flag, f"{constraint!r} is not a ClassAd expression", fix) from None
