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
    # A job idles below this share of its cores or GPUs.
    alert_idle_share: Share = 0.25
    # For how long it must have idled.
    alert_idle_minutes: Annotated[int, Meta(ge=1, le=1440)] = 60
    # Of its limit, for `memory_near_limit`.
    alert_memory_share: Share = 0.95
    # The fewest for `oversized_array`.
    alert_waiting_members: Count = 10
    # The fewest failures or holds in an hour that are a burst.
    alert_burst_jobs: Count = 10
    # The fewest in 6 hours for `bad_node`.
    alert_bad_node_failures: Count = 5
    # For `node_silent`.
    alert_silent_minutes: Annotated[int, Meta(ge=10, le=1440)] = 20
    # The fewest core- and GPU-hours in a week that get a digest.
    alert_digest_hours: Positive = 100
    # Rules to switch off.
    alert_skip_rules: tuple[Rule, ...] = ()
    # Users whose jobs raise nothing.
    alert_skip_users: tuple[str, ...] = ()
    # The same for accounts.
    alert_skip_accounts: tuple[str, ...] = ()
    # For partitions.
    alert_skip_partitions: tuple[str, ...] = ()
    # For QOSes.
    alert_skip_qos: tuple[str, ...] = ()

    # The pause between the service's rounds.
    alert_every_seconds: Positive = 60
    # The address of the pages, for links.
    alert_url: Url | None = None
    # `smtp://[USER:PASSWORD@]HOST[:PORT]`, or `smtps://`.
    alert_smtp: Annotated[str, matching(r"^smtps?://[^/\s]", "an smtp:// or smtps:// URL")] | None = field(
        default=None, repr=False
    )
    # The sender. None is the first operator.
    alert_from: Address | None = None
    # The operators' addresses, which replies go to. Mail needs one.
    alert_operators: tuple[Address, ...] = ()
    # `rehearsal` sends the users' mail to the operators, and `on` to the users.
    alert_user_mail: Literal["off", "rehearsal", "on"] = "off"
    # A user's address is their name at this domain.
    alert_mail_domain: Annotated[str, matching(r"^[\w.-]+\Z", "a domain such as example.org")] | None = None
    # A table of other addresses, by user.
    alert_addresses: dict[str, Address] = field(default_factory=dict)
    # Users who get no mail.
    alert_opt_out: tuple[str, ...] = ()
    # The least time between two mails to a user.
    alert_user_gap_hours: Annotated[float, Meta(ge=0)] = 24
    # The same for the operators and the webhook.
    alert_operator_gap_minutes: Annotated[float, Meta(ge=0)] = 15
    # The most in all.
    alert_mails_per_hour: Count = 200
    # The URL of each replica, and not of a load balancer.
    alert_alertmanagers: tuple[Url, ...] = field(default=(), repr=False)
    # The URL of a Slack or Mattermost webhook. It is a secret.
    alert_webhook: Url | None = field(default=None, repr=False)

    # How many users have series of their own under /prometheus.
    prometheus_users: Annotated[int, Meta(ge=0, le=1000)] = 0
