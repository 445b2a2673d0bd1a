"""A site's counters, by the names of their attributes. Rows hold the values as key1 to key3, beside those names."""

from collections.abc import Mapping, Sequence
from itertools import chain

from batchscope.schemas.catalogue import Family
from batchscope.schemas.documents import Between, MinuteSelection, Store
from batchscope.schemas.errors import WrongUsage
from batchscope.schemas.statistics import HOUR


def resolve(
    store: Store, family: Family, metric: str, where: Mapping[str, list[str]], by: Sequence[str], span: Between
) -> MinuteSelection | None:
    """Selects the rows of the newest `group_by` that has the attributes. None if the counter has no rows."""
    attributes = [name for name in (*by, *where) if name not in family.dimensions]
    scope = {name: values for name, values in where.items() if name in family.dimensions}
    selection = MinuteSelection(metric, family.dimensions, scope, ("group_by",), span)
    stored = store.minutes(selection)
    if (span.start or 0) < (since := store.minutes_since()):
        old = Between(span.start and span.start // HOUR * HOUR, since)
        stored = chain(store.minutes(selection._replace(time=old, period=HOUR)), stored)
    # The zeros that end an old group_by share their minute with the first rows of the new one.
    last_seen = {merged.keys[0]: (merged.minute, merged.statistic.sum != 0) for merged in stored}
    newest_first = sorted(last_seen, key=last_seen.__getitem__, reverse=True)
    for group_by in newest_first:
        keys = {name: f"key{number}" for number, name in enumerate(group_by.lower().split(","), 1)}
        if all(name.lower() in keys for name in attributes):
            dimension = {name: keys[name.lower()] for name in attributes}
            filters = {dimension.get(name, name): values for name, values in where.items()} | {"group_by": [group_by]}
            grouped = tuple(dimension.get(name, name) for name in by)
            return MinuteSelection(metric, family.dimensions, filters, grouped, span)
    if newest_first:
        fix = f"Its group_by is {newest_first[0]}."
        raise WrongUsage(", ".join(attributes), f"{metric} is not grouped by that", fix)
    return None
