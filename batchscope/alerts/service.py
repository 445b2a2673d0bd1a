"""`alerts --send`: goes through the rules, keeps the store up to date, and delivers."""

import logging
import sqlite3
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

import msgspec

from batchscope.alerts import channels, outbox, rules, texts
from batchscope.alerts.moment import Moment
from batchscope.alerts.outbox import Outbox
from batchscope.runtime import database, health, lifecycle
from batchscope.runtime.settings import Settings
from batchscope.schemas.collections.nodes import ALERT_ROUNDS, ALERTS
from batchscope.schemas.documents import Document, Store
from batchscope.schemas.errors import NotFound, Unavailable
from batchscope.stores.opening import open_store
from batchscope.stores.sqlite.store import SqliteStore

log = logging.getLogger(__name__)


def run(settings: Settings, *, once: bool) -> bool:
    """Until told to stop. Says whether the last round did all that it had to."""
    channels.check_settings(settings)
    folder = settings.data / "alerts"
    with (
        database.folder_lock(folder, "another `batchscope alerts --send`"),
        closing(database.connect(folder / outbox.FILE)) as connection,
        health.watched(health.Loop("alerting", settings.alert_every_seconds)) as loop,
    ):
        service = Service(settings, Outbox(connection, settings))
        log.info("Going through the rules every %g s, for %s.", settings.alert_every_seconds, _destinations(settings))
        while True:
            is_whole = service.round(int(time.time()))
            loop.progress()
            if once or lifecycle.stopping.wait(settings.alert_every_seconds):
                return is_whole


def _destinations(settings: Settings) -> str:
    users = {"off": "and none to users", "rehearsal": "who also get the users'", "on": "and to users"}
    named = {
        "the store": True,
        f"mail to the operators, {users[settings.alert_user_mail]}": settings.alert_smtp,
        "Alertmanager": settings.alert_alertmanagers,
        "the webhook": settings.alert_webhook,
    }
    return "; ".join(name for name, is_set in named.items() if is_set)


class Service:
    def __init__(self, settings: Settings, box: Outbox) -> None:
        self._settings, self._outbox = settings, box
        self._memo: dict[Hashable, Any] = {}
        self._notes: list[str] = []
        self._outages: dict[str, health.NotReady] = {}

    def round(self, now: int) -> bool:
        """Each step is tried whatever became of the others."""
        if self._attempt("rules", partial(self._raise, now)):
            self._attempt("store", partial(self._store, now))
        self._attempt("mail", partial(self._mail, now))
        self._attempt("webhook", partial(self._post, now))
        alerts = [*self._outbox.unresolved(), *self._outbox.raised()]
        alerts = [alert for alert in alerts if alert.rule != "weekly_digest"]
        tell = partial(channels.tell_alertmanager, alerts=alerts, now=now, settings=self._settings)
        # Each replica must be told, so all are tried.
        told = [self._attempt(url, partial(tell, url)) for url in self._settings.alert_alertmanagers]
        if all(told):
            self._outbox.clear("unresolved")
        self._outbox.forget_old(now)
        return not self._outages

    def _attempt(self, name: str, step: Callable[[], object]) -> bool:
        try:
            step()
        except (Unavailable, NotFound) as error:
            if name not in self._outages:
                log.warning("%s Waiting for it.", error)
            self._outages.setdefault(name, health.NotReady(is_outage=True)).begin(str(error))
            return False
        if outage := self._outages.pop(name, None):
            outage.end()
        return True

    def _raise(self, now: int) -> None:
        with closing(open_store(self._settings)) as store:
            moment = Moment(store, self._settings, now, self._memo)
            raised = rules.raised(moment)
        for note in moment.notes:
            if note not in self._notes:
                log.warning("%s", note)
        self._notes = moment.notes
        if new := self._outbox.update(raised, now):
            log.info("Alerts: %d new, %d raised in all.", len(new), len(raised))

    def _store(self, now: int) -> None:
        alerts = [Document(f"{a.key} {a.time}", now, msgspec.to_builtins(a)) for a in self._outbox.unstored()]
        state = {"time": now, "every_seconds": self._settings.alert_every_seconds, "notes": self._notes}
        with _for_writing(self._settings) as store:
            for refused in store.put(ALERTS, alerts) + store.put(ALERT_ROUNDS, [Document("last", now, state)]):
                log.warning("%s", refused)
        self._outbox.clear("unstored")

    def _mail(self, now: int) -> None:
        due = [message for message in self._outbox.due(now) if message.recipient != outbox.WEBHOOK]
        if due and self._settings.alert_smtp:
            with channels.mail_server(self._settings) as server:
                for message in due:
                    if not lifecycle.stopping.is_set() and channels.send_mail(
                        server, texts.mail(message, self._settings)
                    ):
                        self._outbox.mark_sent(message, now)

    def _post(self, now: int) -> None:
        for message in self._outbox.due(now):
            if message.recipient == outbox.WEBHOOK and self._settings.alert_webhook:
                channels.post("the webhook", self._settings.alert_webhook, texts.chat(message, self._settings))
                self._outbox.mark_sent(message, now)


@contextmanager
def _for_writing(settings: Settings) -> Iterator[Store]:
    if settings.elasticsearch:
        with closing(open_store(settings)) as store:
            yield store
        return
    path = settings.data / database.STORE_FILE
    try:
        with closing(sqlite3.connect(path)) as connection, connection:
            yield SqliteStore(connection)
    # `run` keeps it locked while it waits for a server. Delivery must not wait with it.
    except sqlite3.OperationalError as error:
        raise Unavailable(path, f"it takes no alerts ({error})", "Check `batchscope run`, and the disk.") from error
