"""Settings of the HTCondor source."""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from batchscope.runtime.settings.core import Positive
from batchscope.schemas.ads import MAX_POLL_SECONDS, METRIC_SECTIONS, MetricSection
from batchscope.schemas.counters import SiteCounter


@dataclass(frozen=True, kw_only=True)
class CondorSettings:
    # The collector, as `HOST[:PORT]`.
    pool: Annotated[str, Meta(min_length=1, max_length=200)] | None = None
    # From one poll to the next. A poll's time is in whole seconds, so it is at least 1.
    poll_seconds: Annotated[float, Meta(ge=1, le=MAX_POLL_SECONDS)] = 60
    # For the whole of one daemon's answer.
    poll_timeout_seconds: Positive = 45
    # Of each query, the first included. None begins once the next poll is due. `fifemon-*` start with 4.
    poll_attempts: Annotated[int, Meta(ge=1)] = 1
    # The pause before another attempt. `fifemon-*` start with 30.
    poll_retry_seconds: Annotated[float, Meta(ge=0)] = 5
    # What to measure.
    pool_sections: Annotated[tuple[MetricSection, ...], Meta(min_length=1)] = METRIC_SECTIONS
    # When false, a poll asks only for what the metrics need, and gives no documents of jobs.
    whole_ads: bool = True
    # The site's own counters, as in docs/htcondor-metrics.md.
    counters: tuple[SiteCounter, ...] = ()
    # Sites whose running jobs are counted under the resource's name. `fifemon*` start with FNAL, as Fifemon does.
    sites_by_resource: tuple[str, ...] = ()
    # The only site with the usage models DEDICATED and OPPORTUNISTIC. `fifemon*` start with Fermigrid.
    home_site: str | None = None
    # Attributes that never leave the producer: shell patterns, in any letter case, also inside nested ads.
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
