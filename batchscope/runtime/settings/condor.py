"""Settings of the HTCondor source."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta, Struct

from batchscope.runtime.settings.core import Positive
from batchscope.runtime.settings.patterns import matching
from batchscope.schemas.ads import MAX_COUNTER_KEYS, MAX_POLL_SECONDS, METRIC_SECTIONS, MetricSection

Name = Annotated[str, matching(r"^[A-Za-z_][A-Za-z0-9_]{0,63}$", "a letter or _, then up to 63 letters, digits and _")]


class SiteCounter(Struct, frozen=True, forbid_unknown_fields=True):
    """The sum of `value` over the ads that meet `constraint`. Both are ClassAd expressions."""

    name: Name
    ads: Literal["jobs", "slots"] = "jobs"
    constraint: str = "true"
    value: str = "1"
    group_by: Annotated[tuple[Name, ...], Meta(max_length=MAX_COUNTER_KEYS)] = ()


@dataclass(frozen=True, kw_only=True)
class CondorSettings:
    # The collector, as HOST or HOST:PORT.
    pool: Annotated[str, Meta(min_length=1, max_length=200)] | None = None
    # A poll's time is in whole seconds, and orders it among the others.
    poll_seconds: Annotated[float, Meta(ge=1, le=MAX_POLL_SECONDS)] = 60
    # For the whole of one daemon's answer.
    poll_timeout_seconds: Positive = 45
    # Of each query, the first included. None begins once the next poll is due.
    poll_attempts: Annotated[int, Meta(ge=1)] = 1
    poll_retry_seconds: Annotated[float, Meta(ge=0)] = 5
    pool_sections: Annotated[tuple[MetricSection, ...], Meta(min_length=1)] = METRIC_SECTIONS
    # When false, a poll asks only for what the metrics need, and gives no documents of jobs.
    whole_ads: bool = True
    counters: tuple[SiteCounter, ...] = ()
    # Running jobs at these sites are counted under the resource's name. Fifemon has FNAL built in.
    sites_by_resource: tuple[str, ...] = ()
    # The only site with the usage models DEDICATED and OPPORTUNISTIC. Fifemon has Fermigrid built in.
    home_site: str | None = None
    # Attributes that never leave the producer: shell patterns, in any letter case.
    secret_attributes: tuple[str, ...] = (
        "Env",
        "*Environment",
        "*Args",
        "*Arguments",
        "*ClaimId*",
        "Capability",
        "TransferKey",
        "*Token*",
        "*Password*",
        "*Secret*",
        "*AccessKey*",
        "*ApiKey*",
        "EC2UserData",
        "NotifyUser",
        "*Email*",
    )
