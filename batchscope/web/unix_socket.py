"""Serving on a Unix socket, where the kernel says which user is asking."""

import asyncio
import grp
import logging
import os
import pwd
import socket
import stat
import struct
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from uvicorn.protocols.http.h11_impl import H11Protocol

from batchscope.schemas.errors import BatchscopeError

log = logging.getLogger(__name__)

# Stands in a request's `client` for the host, beside the user's id. No TCP connection has this address.
PEER = "unix-socket"
MOST_CONNECTIONS_EACH = 32


class WithPeer(H11Protocol):
    _open: Counter[int] = Counter()  # noqa: RUF012 (shared by all connections)
    _uid: int | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        connection = transport.get_extra_info("socket")
        if connection.family == socket.AF_UNIX:
            credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII"))
            self._uid = uid = struct.unpack("iII", credentials)[1]
            self.client = PEER, uid
            self._open[uid] += 1
            # Or one user could take all the server's file descriptors.
            if self._open[uid] > MOST_CONNECTIONS_EACH:
                transport.close()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._uid is not None:
            self._open[self._uid] -= 1
        super().connection_lost(exc)


@contextmanager
def listening(path: Path) -> Iterator[socket.socket]:
    """Anyone may connect."""
    if not hasattr(socket, "SO_PEERCRED"):
        raise BatchscopeError(path, "this system does not say who connects to a socket", "Serve on Linux.")
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            _remove_if_stale(path)
            listener.bind(str(path))
            path.chmod(0o666)
        except OSError as error:
            fix = "Name a short path, in a folder that exists and that only this user can write to."
            raise BatchscopeError(path, f"cannot listen there ({error.strerror or error})", fix) from error
        listener.listen(1024)
        try:
            yield listener
        finally:
            path.unlink(missing_ok=True)


def _remove_if_stale(path: Path) -> None:
    """A server that was killed leaves its socket behind."""
    if path.is_socket():
        with socket.socket(socket.AF_UNIX) as probe:
            try:
                probe.connect(str(path))
            except ConnectionRefusedError:
                path.unlink()


def close_to_others(folder: Path) -> None:
    """The socket hides nothing from a user who can read the data folder."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if (status := folder.stat()).st_mode & stat.S_IRWXO:
            folder.chmod(stat.S_IMODE(status.st_mode) & ~stat.S_IRWXO)
            log.info("%s: closed to other users, who now read their jobs through the socket.", folder)
    except OSError as error:
        cause = f"cannot close it to other users, who could read every job there ({error.strerror})"
        raise BatchscopeError(folder, cause, f"As its owner, run: chmod o= {folder}") from error
    with suppress(KeyError):
        group = grp.getgrgid(status.st_gid).gr_name
        if status.st_mode & stat.S_IXGRP and status.st_gid != 0 and group != pwd.getpwuid(status.st_uid).pw_name:
            log.warning("%s: the group %s can read every job there. If it should not: chmod g= it.", folder, group)


def user_of(uid: int) -> str:
    """The name under which the schedulers know this user. Slurm prints the number of one that has none."""
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def reads_the_store(uid: int) -> bool:
    return uid in (0, os.geteuid())
