"""The alerts that the service has written, and whether it still runs."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from batchscope.query import access
from batchscope.query.viewer import Viewer
from batchscope.schemas.alerts import Alert
from batchscope.schemas.collections.nodes import ALERT_ROUNDS, ALERTS
from batchscope.schemas.documents import Between, Store, Where


class ServiceState(NamedTuple):
    is_running: bool
    last_round: int | None
    # Why some rules keep quiet.
    notes: list[str]


def service(store: Store, now: float) -> ServiceState:
    for _, _, last in store.get(ALERT_ROUNDS, ["last"]):
        return ServiceState(now - last["time"] < 3 * last["every_seconds"] + 120, last["time"], last["notes"])
    return ServiceState(False, None, [])


def raised(store: Store, viewer: Viewer, limit: int | None = None) -> Iterator[Alert]:
    """As of the service's last round, the newest first."""
    return _found(store, viewer, {"ended_at": None}, limit)


def ended(store: Store, viewer: Viewer, since: float, limit: int) -> Iterator[Alert]:
    return _found(store, viewer, {"ended_at": Between(since)}, limit)


def _found(store: Store, viewer: Viewer, where: Where, limit: int | None) -> Iterator[Alert]:
    """An alert on a job, a user or an account is seen as that job is. One on a node has neither field."""
    found = store.find(ALERTS, {**where, **access.jobs(viewer)}, sort=["-time"], limit=limit)
    return (msgspec.convert(body, Alert) for _, _, body in found)
