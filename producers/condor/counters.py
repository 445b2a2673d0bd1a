"""A site's own counters, evaluated in each ad."""

import re
from collections.abc import Sequence
from functools import cache

from batchscope.producers.condor.classads import ClassAd, expression
from batchscope.schemas.ads import Counted
from batchscope.schemas.counters import SiteCounter
from batchscope.schemas.errors import WrongUsage

_WORD = re.compile(r"[A-Za-z_]\w*")


def of_ad(ad: ClassAd, section: str, counters: tuple[SiteCounter, ...]) -> tuple[Counted, ...]:
    """An ad in which the constraint or the value is undefined adds nothing."""
    if not counters:
        return ()
    scope = ClassAd(ad.attributes | _expressions(counters))
    return tuple(
        Counted(
            counter.name,
            list(counter.group_by),
            [scope.text(_key_name(attribute)) or "undefined" for attribute in counter.group_by],
            value,
        )
        for counter in counters
        if counter.ads == section and (value := scope.number(_value_name(counter))) is not None
    )


def attributes(section: str, counters: Sequence[SiteCounter]) -> list[str]:
    """Every word that may name an attribute that the counters read."""
    sources = [" ".join((c.constraint, c.value, *c.group_by)) for c in counters if c.ads == section]
    return _WORD.findall(" ".join(sources))


def check(counters: Sequence[SiteCounter]) -> None:
    """Raises WrongUsage for a counter that could never count."""
    names = set()
    for counter in counters:
        place = f"counter {counter.name}"
        if counter.name.lower() in names:
            raise WrongUsage(place, "two counters have this name", "Rename one.")
        names.add(counter.name.lower())
        for part, source in (("constraint", counter.constraint), ("value", counter.value)):
            # Whatever parses is a list of one here, even if it is undefined.
            if ClassAd({"size": expression(f"size({{({source})}})")}).integer("size") != 1:
                fix = "Write it as for `condor_q -constraint`. Counters also need the htcondor package."
                raise WrongUsage(place, f"its {part}, {source!r}, is not a ClassAd expression", fix)


@cache
def _expressions(counters: tuple[SiteCounter, ...]) -> dict[str, str]:
    check(counters)
    values = {_value_name(c): f"ifThenElse(({c.constraint}), real({c.value}), undefined)" for c in counters}
    keys = {_key_name(name): f"string({name})" for counter in counters for name in counter.group_by}
    return {name: expression(source) for name, source in (values | keys).items()}


def _value_name(counter: SiteCounter) -> str:
    return f"batchscope_value_{counter.name.lower()}"


def _key_name(attribute: str) -> str:
    return f"batchscope_key_{attribute.lower()}"
