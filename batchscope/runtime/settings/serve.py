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
    serve_bind: Text = "127.0.0.1"
    serve_port: Annotated[int, Meta(ge=0, le=65535)] = 8470
    # Secrets by the key's name. A key reads everything.
    serve_keys: dict[Text, Text] = field(default_factory=dict, repr=False)
    serve_anonymous: bool = False
    # Names besides localhost under which a server that asks for no key is reached.
    serve_hosts: tuple[str, ...] = ()
    # The path that a proxy serves it under.
    serve_root_path: RootPath = ""
    # Addresses or networks of the sign-in proxy. Only their headers are believed.
    serve_proxies: tuple[str, ...] = ()
    serve_user_header: HeaderName = "X-Forwarded-User"
    # No default: a proxy passes on, as the client wrote it, any header that it does not set itself.
    serve_groups_header: HeaderName | None = None
    serve_admins: tuple[str, ...] = ()
    # Users by team.
    serve_teams: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # Users by the account that they lead.
    serve_leaders: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # A Unix socket to listen on. There is then no port, unless keys or a proxy are set.
    serve_socket: Path | None = None
    # The `serve` that commands ask in place of a store.
    server: Server | None = None
    server_key: str | None = field(default=None, repr=False)
    # Of the periods of `usage`.
    timezone: Text | None = None
    # Of the site's electricity.
    co2_grams_per_kwh: Annotated[float, Meta(ge=0, le=5000)] | None = None

    @property
    def serves_port(self) -> bool:
        return self.serve_socket is None or bool(self.serve_keys or self.serve_proxies)
