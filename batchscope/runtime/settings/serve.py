"""Settings of the query API and the pages."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from batchscope.schemas.patterns import matching

Text = Annotated[str, Meta(min_length=1)]
HeaderName = Annotated[str, matching(r"^[A-Za-z0-9_-]+$", "a header's name, such as X-Forwarded-User")]
RootPath = Annotated[str, matching(r"^(/[\w.~-]+)*$", "a path such as /batchscope, with no / at its end")]

Server = Annotated[
    str, matching(r"^$|^(unix:)?\.{0,2}/|^https?://[^/@\s]+(/\S*)?$", "unix:///PATH, or a URL without a password")
]


@dataclass(frozen=True, kw_only=True)
class ServeSettings:
    # The address to listen on (`--bind`).
    serve_bind: Text = "127.0.0.1"
    # `--port`. 0 takes a free one.
    serve_port: Annotated[int, Meta(ge=0, le=65535)] = 8470
    # A table of secrets by the key's name. A key reads everything.
    serve_keys: dict[Text, Text] = field(default_factory=dict, repr=False)
    # Serve beyond loopback with no key and no proxy.
    serve_anonymous: bool = False
    # Host names, besides `localhost`, that a loopback server answers to without a key.
    serve_hosts: tuple[str, ...] = ()
    # The path that a proxy serves it under and strips from requests, such as `/batchscope`.
    serve_root_path: RootPath = ""
    # Addresses or networks of the sign-in proxy. Only their headers are believed.
    serve_proxies: tuple[str, ...] = ()
    # Where the proxy names the user.
    serve_user_header: HeaderName = "X-Forwarded-User"
    # Where the proxy lists the user's teams, with commas. It has no default, since a proxy passes on any header that it
    # does not set itself.
    serve_groups_header: HeaderName | None = None
    # The users who see everything.
    serve_admins: tuple[str, ...] = ()
    # A table of lists of users, by team.
    serve_teams: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # A table of lists of users, by the account that they lead. They see its jobs and totals.
    serve_leaders: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # A Unix socket to listen on (`--socket`). There is then no port, unless keys or a proxy are set.
    serve_socket: Path | None = None
    # The `serve` that `jobs`, `job`, `usage`, `size` and `query` ask in place of a store (`--server`).
    server: Server | None = None
    # A secret from that server's `serve_keys`, for its port.
    server_key: str | None = field(default=None, repr=False)
    # Of `usage`, the digest and the pages, such as Europe/Berlin. None is UTC.
    timezone: Text | None = None
    # Of the site's electricity. With it, reports and `usage` show CO2.
    co2_grams_per_kwh: Annotated[float, Meta(ge=0, le=5000)] | None = None

    @property
    def serves_port(self) -> bool:
        return self.serve_socket is None or bool(self.serve_keys or self.serve_proxies)
