"""Who a request comes from: a key's holder, a user of the socket or of the proxy, or anyone on an open server."""

import base64
import hashlib
import hmac
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from fastapi import Request

from batchscope.query.viewer import ADMIN, Viewer
from batchscope.runtime.settings import Settings
from batchscope.schemas.errors import BatchscopeError, Forbidden, WrongUsage
from batchscope.web import unix_socket


class Unauthenticated(BatchscopeError):
    """The request does not show who sent it."""


def check_settings(settings: Settings) -> None:
    """Refuses settings that would open the data to the network by accident."""
    for proxy in settings.serve_proxies:
        try:
            ip_network(proxy, strict=False)
        except ValueError:
            fix = "Write it as 127.0.0.1 or 10.0.0.0/24."
            raise WrongUsage("serve_proxies", f"{proxy!r} is not an address or a network", fix) from None
    if _needs_identity(settings):
        if settings.serve_anonymous:
            fix = "Remove it, or remove serve_keys and serve_proxies."
            raise WrongUsage("serve_anonymous", "it would let everyone past the keys and the proxy", fix)
    elif settings.serves_port and not (settings.serve_anonymous or _is_loopback(settings.serve_bind)):
        fix = "Set serve_keys or serve_proxies, or serve_anonymous = true if that is what you want."
        raise WrongUsage(f"--bind {settings.serve_bind}", "anyone on the network could read every job", fix)


def viewer_of(request: Request, settings: Settings) -> Viewer:
    """Raises Unauthenticated or Forbidden if the request may see nothing."""
    if request.client and request.client.host == unix_socket.PEER:
        uid = request.client.port
        return _viewer(unix_socket.user_of(uid), set(), settings, is_admin=unix_socket.reads_the_store(uid))
    if not _needs_identity(settings):
        _check_host(request, settings)
        return ADMIN
    # The proxy's word comes first, since it may pass on an Authorization header that was meant for itself.
    if _is_from_proxy(request, settings) and (viewer := _signed_in(request, settings)):
        _check_host(request, settings)
        return viewer
    authorization = request.headers.get("authorization")
    if not settings.serve_keys:
        raise Unauthenticated("request", "nobody is signed in", "Open this page through your site's sign-in proxy.")
    if authorization and _is_key(authorization, settings):
        return ADMIN
    fix = "Send `Authorization: Bearer SECRET`, or the key's name and secret as user and password."
    raise Unauthenticated("request", "its key is wrong" if authorization else "it has no key", fix)


def _needs_identity(settings: Settings) -> bool:
    return bool(settings.serve_keys or settings.serve_proxies)


def _is_key(authorization: str, settings: Settings) -> bool:
    scheme, _, credentials = authorization.partition(" ")
    offered = credentials.strip().encode("latin-1")
    if scheme.lower() == "bearer":
        accepted = list(settings.serve_keys.values())
    elif scheme.lower() == "basic":
        accepted = [f"{name}:{secret}" for name, secret in settings.serve_keys.items()]
        try:
            offered = base64.b64decode(offered, validate=True)
        except ValueError:
            return False
    else:
        return False
    # Digests have one length and every key is tried, so the time taken says nothing of any secret.
    digest = hashlib.sha256(offered).digest()
    return sum(hmac.compare_digest(digest, hashlib.sha256(each.encode()).digest()) for each in accepted) > 0


def _is_from_proxy(request: Request, settings: Settings) -> bool:
    peer = _address(request.client.host) if request.client else None
    return peer is not None and any(peer in ip_network(proxy, strict=False) for proxy in settings.serve_proxies)


def _signed_in(request: Request, settings: Settings) -> Viewer | None:
    users = _header(request, settings.serve_user_header)
    if len(users) > 1:
        raise Forbidden(settings.serve_user_header, "it came twice", "Have the proxy replace it, and not add to it.")
    if not any(users):
        return None
    lines = _header(request, settings.serve_groups_header) if settings.serve_groups_header else []
    return _viewer(users[0], {team.strip() for line in lines for team in line.split(",")} - {""}, settings)


def _viewer(user: str, teams: set[str], settings: Settings, *, is_admin: bool = False) -> Viewer:
    teams |= {team for team, members in settings.serve_teams.items() if user in members}
    accounts = frozenset(account for account, leaders in settings.serve_leaders.items() if user in leaders)
    return Viewer(user, frozenset(teams), is_admin or user in settings.serve_admins, accounts)


def _header(request: Request, name: str) -> list[str]:
    return [value.encode("latin-1").decode(errors="replace").strip() for value in request.headers.getlist(name)]


def _check_host(request: Request, settings: Settings) -> None:
    """Another site can point its own name at loopback and read through a visitor's browser, but not hide that name."""
    if not _is_loopback(settings.serve_bind):
        return
    host = request.headers.get("host", "").lower()
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    if not (name == "localhost" or _address(name) or name in map(str.lower, settings.serve_hosts)):
        fix = "Use localhost, or add the name to serve_hosts."
        raise Forbidden(f"host {name[:100]!r}", "this server does not answer to that name", fix)


def _is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host == "localhost"


def _address(text: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(text)
    except ValueError:
        return None
    return address.ipv4_mapped or address if isinstance(address, IPv6Address) else address
