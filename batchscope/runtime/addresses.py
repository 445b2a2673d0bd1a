"""The address of an HTTP server, as people type it."""

import base64
import re
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from batchscope.schemas.errors import WrongUsage

_SCHEME_PORTS = {"http": 80, "https": 443}


class HttpAddress(NamedTuple):
    scheme: str
    # HOST:PORT
    server: str
    path: str
    # The value of an Authorization header, if the address had a user.
    authorization: str | None

    @property
    def url(self) -> str:
        """Without the credentials, so safe to print."""
        return f"{self.scheme}://{self.server}{self.path}"

    @property
    def login(self) -> str:
        """USER:PASSWORD, or empty."""
        return base64.b64decode((self.authorization or "").removeprefix("Basic ")).decode(errors="replace")


def parse_http(address: str, flag: str, usual_port: int) -> HttpAddress:
    """`usual_port` is for a bare host. A URL without a port has that of its scheme."""
    scheme, separator, rest = address.strip().partition("://")
    if not separator:
        scheme, rest = "http", scheme
    # Split by hand: urlsplit would take a password's "/" or "#" for the end of the host, which gets printed.
    credentials, _, location = rest.rpartition("@")
    try:
        parts = urlsplit(f"{scheme}://{location}")
        if parts.scheme not in _SCHEME_PORTS or not parts.hostname or not re.fullmatch(r"[!-~]+", location):
            raise ValueError
        if parts.query or parts.port == 0:
            raise ValueError
        parts.hostname.encode("idna")
    except ValueError:
        fix = f"Write it as http://[USER:PASSWORD@]HOST:{usual_port}, with no ?query."
        raise WrongUsage(flag, "it is not an HTTP address", fix) from None
    host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
    port = parts.port or (_SCHEME_PORTS[parts.scheme] if separator else usual_port)
    basic = base64.b64encode(unquote(credentials).encode(errors="surrogateescape")).decode()
    return HttpAddress(parts.scheme, f"{host}:{port}", parts.path.rstrip("/"), f"Basic {basic}" if basic else None)
