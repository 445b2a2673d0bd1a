"""A site's own counter of ads. It is a setting, and also goes to each process that queries a daemon."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from batchscope.schemas.ads import MAX_COUNTER_KEYS
from batchscope.schemas.patterns import matching

Name = Annotated[str, matching(r"^[A-Za-z_][A-Za-z0-9_]{0,63}$", "a letter or _, then up to 63 letters, digits and _")]


class SiteCounter(Struct, frozen=True, forbid_unknown_fields=True):
    """The sum of `value` over the ads that meet `constraint`. Both are ClassAd expressions."""

    name: Name
    ads: Literal["jobs", "slots"] = "jobs"
    constraint: str = "true"
    value: str = "1"
    group_by: Annotated[tuple[Name, ...], Meta(max_length=MAX_COUNTER_KEYS)] = ()
