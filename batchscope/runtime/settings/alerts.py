"""Settings of the alert rules, of their delivery, and of the figures for Prometheus."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from msgspec import Meta

from batchscope.runtime.settings.core import Positive, Url
from batchscope.schemas.patterns import matching

ADDRESS = r"^[\w.+=-]{1,64}@[\w.-]{1,255}\Z"
Address = Annotated[str, matching(ADDRESS, "an address such as ops@example.org")]
Share = Annotated[float, Meta(gt=0, le=1)]
Count = Annotated[int, Meta(ge=1)]
Rule = Literal[
    "idle_cores",
    "idle_gpu",
    "memory_near_limit",
    "oversized_array",
    "failure_burst",
    "hold_burst",
    "bad_node",
    "node_down",
    "node_silent",
    "weekly_digest",
]


@dataclass(frozen=True, kw_only=True)
class AlertSettings:
    alert_idle_share: Share = 0.25
    alert_idle_minutes: Annotated[int, Meta(ge=1, le=1440)] = 60
    alert_memory_share: Share = 0.95
    alert_waiting_members: Count = 10
    alert_burst_jobs: Count = 10
    alert_bad_node_failures: Count = 5
    alert_silent_minutes: Annotated[int, Meta(ge=10, le=1440)] = 20
    alert_digest_hours: Positive = 100
    alert_skip_rules: tuple[Rule, ...] = ()
    alert_skip_users: tuple[str, ...] = ()
    alert_skip_accounts: tuple[str, ...] = ()
    alert_skip_partitions: tuple[str, ...] = ()
    alert_skip_qos: tuple[str, ...] = ()

    alert_every_seconds: Positive = 60
    # Of `serve`, as people reach it.
    alert_url: Url | None = None
    alert_smtp: Annotated[str, matching(r"^smtps?://[^/\s]", "an smtp:// or smtps:// URL")] | None = field(
        default=None, repr=False
    )
    alert_from: Address | None = None
    alert_operators: tuple[Address, ...] = ()
    # Where the mail for users goes.
    alert_user_mail: Literal["off", "rehearsal", "on"] = "off"
    alert_mail_domain: Annotated[str, matching(r"^[\w.-]+\Z", "a domain such as example.org")] | None = None
    # By user, for those whose address is not their name at that domain.
    alert_addresses: dict[str, Address] = field(default_factory=dict)
    alert_opt_out: tuple[str, ...] = ()
    alert_user_gap_hours: Annotated[float, Meta(ge=0)] = 24
    alert_operator_gap_minutes: Annotated[float, Meta(ge=0)] = 15
    alert_mails_per_hour: Count = 200
    alert_alertmanagers: tuple[Url, ...] = field(default=(), repr=False)
    alert_webhook: Url | None = field(default=None, repr=False)

    # How many users have series of their own under /prometheus.
    prometheus_users: Annotated[int, Meta(ge=0, le=1000)] = 0
