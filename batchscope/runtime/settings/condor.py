"""Settings of the HTCondor source."""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from batchscope.runtime.settings.core import Positive


@dataclass(frozen=True, kw_only=True)
class CondorSettings:
    # The collector, as HOST or HOST:PORT.
    pool: Annotated[str, Meta(min_length=1, max_length=200)] | None = None
    # A poll's time is in whole seconds, and orders it among the others.
    poll_seconds: Annotated[float, Meta(ge=1)] = 60
    # For the whole of one daemon's answer.
    poll_timeout_seconds: Positive = 45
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
