"""Free loopback ports, and checks that something answers on one."""

import http.client
import random
import socket

from deploy.local.errors import StartFailed

HOST = "127.0.0.1"
# Below the kernel's ephemeral range, so that no outgoing connection takes a port while its server is stopped.
_PORTS = range(20000, 32000)
_handed_out: set[int] = set()


def free_port() -> int:
    # Not the global generator: processes that seed it alike would pick the same ports.
    for port in random.SystemRandom().sample(_PORTS, 200):
        if port not in _handed_out and _can_bind(port):
            _handed_out.add(port)
            return port
    raise StartFailed(f"no free port on {HOST} between {_PORTS.start} and {_PORTS.stop}")


def accepts(port: int, host: str = HOST) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex((host, port)) == 0


def http_ok(port: int, path: str) -> bool:
    connection = http.client.HTTPConnection(HOST, port, timeout=10)
    try:
        connection.request("GET", path)
        return connection.getresponse().status == 200
    except (OSError, http.client.HTTPException):
        return False
    finally:
        connection.close()


def _can_bind(port: int) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind((HOST, port))
        except OSError:
            return False
    return True
