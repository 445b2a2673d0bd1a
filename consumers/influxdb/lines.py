"""Rows in InfluxDB's line protocol. docs/influxdb.md describes the names, on which dashboards depend."""

import math
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache

from batchscope.schemas import catalogue
from batchscope.schemas.errors import WrongUsage
from batchscope.schemas.statistics import StatBatch, Statistic, rows

# The protocol has no way to write a line break, or a backslash before a separator. A `%` that looks like one of
# these escapes is escaped too, so that different texts stay different.
_UNWRITABLE = re.compile(r'[\x00-\x1f\x7f\ud800-\udfff]|\\(?=[\\,= "]|\Z)|%(?=[0-9A-F]{2})')
_RESERVED_TAGS = ("", "time", "_field", "_measurement")


def check_tags(tags: Mapping[str, str]) -> None:
    for key in tags.keys() & _RESERVED_TAGS:
        raise WrongUsage("influxdb_tags", f"InfluxDB allows no tag named {key!r}", "Give that tag another name.")


def measurement(name: str) -> str:
    return re.sub("[, ]", r"\\\g<0>", _writable(name))


def tag_set(tags: Mapping[str, str]) -> str:
    """InfluxDB refuses an empty value, and reads an absent tag as one."""
    return "".join(f",{_tag(key)}={_tag(value)}" for key, value in sorted(tags.items()) if value)


def statistics_lines(batch: StatBatch, extra_tags: Mapping[str, str]) -> Iterator[str]:
    family = catalogue.FAMILIES[batch.family]
    # A sum over a measurement that mixed levels would count everything twice.
    level = ""
    if set(batch.dimensions) != set(family.dimensions):
        below = [name for name in family.dimensions if name in batch.dimensions and name != "cluster"]
        level = f".by_{'_'.join(below)}" if below else ".all"
    measurements = {name: measurement(name + level) for name in batch.metrics}
    for row in rows(batch):
        tags = tag_set({**extra_tags, **row.dimensions})
        for name, found in row.metrics.items():
            if math.isfinite(found.sum):
                fields = _sampled(found) if family.sampled else f"value={found.sum},partial={batch.partial}"
                yield f"{measurements[name]}{tags} {fields} {row.minute}"


def _sampled(found: Statistic) -> str:
    fields = f"min={found.min},avg={found.sum / found.count},max={found.max},sum={found.sum},count={found.count}i"
    return fields if found.total is None else f"{fields},total={found.total}"


@lru_cache(maxsize=65536)
def _tag(text: str) -> str:
    return re.sub("[,= ]", r"\\\g<0>", _writable(text))


def _writable(text: str) -> str:
    return _UNWRITABLE.sub(lambda found: "".join(f"%{b:02X}" for b in found[0].encode(errors="surrogatepass")), text)
