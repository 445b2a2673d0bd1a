"""What a rule raises."""

from msgspec import Struct


class Alert(Struct, kw_only=True, omit_defaults=True):
    # When it was first raised.
    time: int = 0
    rule: str
    # With the rule, it tells this alert from all others, and stays the same for as long as it lasts.
    subject: str
    cluster: str | None = None
    job: str | None = None
    user: str | None = None
    account: str | None = None
    node: str | None = None
    # These three may hold what users wrote.
    evidence: str
    cost: str | None = None
    fix: str
    # The page that says more, below the address of `serve`.
    path: str | None = None
    ended_at: int | None = None

    @property
    def key(self) -> str:
        return f"{self.rule} {self.subject}"

    @property
    def about(self) -> str:
        return f"job {self.job}" if self.job else f"node {self.node}" if self.node else self.user or self.account or ""
