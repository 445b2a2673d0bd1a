"""Which alerts are raised, and who has been told. It is an SQLite file, so a restart forgets nothing."""

import re
import sqlite3
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from batchscope.alerts.rules import RULES
from batchscope.runtime.settings import Settings
from batchscope.runtime.settings.alerts import ADDRESS
from batchscope.schemas.alerts import Alert
from batchscope.schemas.job import HOUR

FILE = "alerts.sqlite"
OPERATORS, WEBHOOK = "operators", "webhook"
DAY = 86400
# Nobody is told again of an alert that comes back within this time.
QUIET_SECONDS = DAY
KEPT_SECONDS = 30 * DAY
_SCHEMA = (
    # `unstored` and `unresolved` say that the store, and Alertmanager, have yet to hear the latest.
    """CREATE TABLE IF NOT EXISTS alerts (
        key TEXT, time INTEGER, ended_at INTEGER, body BLOB, unstored INTEGER, unresolved INTEGER,
        PRIMARY KEY (key, time))""",
    "CREATE INDEX IF NOT EXISTS alerts_by_end ON alerts (ended_at)",
    """CREATE TABLE IF NOT EXISTS notices (
        recipient TEXT, key TEXT, time INTEGER, sent_at INTEGER, PRIMARY KEY (recipient, key, time))""",
    "CREATE INDEX IF NOT EXISTS notices_unsent ON notices (recipient) WHERE sent_at IS NULL",
    "CREATE TABLE IF NOT EXISTS sent (recipient TEXT, at INTEGER)",
    "CREATE INDEX IF NOT EXISTS sent_by_recipient ON sent (recipient, at)",
    "CREATE TABLE IF NOT EXISTS first_round (at INTEGER)",
)

_pack, _unpack = msgspec.json.Encoder().encode, msgspec.json.Decoder(Alert).decode


class Message(NamedTuple):
    """One mail, or one post to the webhook."""

    # "operators", "webhook", or a user's name after "user " or "rehearsal ".
    recipient: str
    alerts: list[Alert]

    @property
    def user(self) -> str | None:
        return self.recipient.partition(" ")[2] or None


class Outbox:
    def __init__(self, database: sqlite3.Connection, settings: Settings) -> None:
        self._database, self._settings = database, settings
        with database:
            for statement in _SCHEMA:
                database.execute(statement)

    def update(self, raised: Sequence[Alert], now: int) -> list[Alert]:
        """Begins the alerts that are new and ends those that are missing. Returns the new ones."""
        execute, new = self._database.execute, []
        with self._database:
            execute("INSERT INTO first_round SELECT ? WHERE NOT EXISTS (SELECT 1 FROM first_round)", (now,))
            [(first_round,)] = execute("SELECT at FROM first_round")
            were_open = {alert.key: alert for alert in self.raised()}
            for alert in raised:
                if (before := were_open.pop(alert.key, None)) is None:
                    new.append(alert)
                alert = msgspec.structs.replace(alert, time=before.time if before else alert.time)
                if alert != before:
                    execute(
                        "INSERT OR REPLACE INTO alerts VALUES (?, ?, NULL, ?, 1, 0)",
                        (alert.key, alert.time, _pack(alert)),
                    )
                # Only a digest can be older, and a first start must not mail everyone about last week.
                if alert.time >= first_round:
                    self._address(alert)
            for alert in were_open.values():
                alert.ended_at = now
                row = alert.key, alert.time, now, _pack(alert), bool(self._settings.alert_alertmanagers)
                execute("INSERT OR REPLACE INTO alerts VALUES (?, ?, ?, ?, 1, ?)", row)
        return new

    def raised(self) -> list[Alert]:
        return self._alerts("ended_at IS NULL")

    def unstored(self) -> list[Alert]:
        return self._alerts("unstored")

    def unresolved(self) -> list[Alert]:
        return self._alerts("unresolved")

    def clear(self, flag: str) -> None:
        with self._database:
            self._database.execute(f"UPDATE alerts SET {flag} = 0 WHERE {flag}")

    def due(self, now: int) -> Iterator[Message]:
        """What may go out now: the operators' first, and then for those who have waited longest."""
        settings, execute = self._settings, self._database.execute
        waiting = """SELECT recipient, (SELECT max(at) FROM sent WHERE sent.recipient = notices.recipient)
            FROM notices WHERE sent_at IS NULL GROUP BY recipient
            ORDER BY instr(recipient, ' ') > 0, min(time), recipient"""
        [(mails,)] = execute("SELECT count(*) FROM sent WHERE at > ? AND recipient != ?", (now - HOUR, WEBHOOK))
        for recipient, last in execute(waiting).fetchall():
            user = recipient.partition(" ")[2]
            gap = HOUR * settings.alert_user_gap_hours if user else 60 * settings.alert_operator_gap_minutes
            # The site may have changed its mind since this was queued.
            if user and recipient not in self._as_recipient(user):
                with self._database:
                    execute("DELETE FROM notices WHERE recipient = ? AND sent_at IS NULL", (recipient,))
            elif (last is None or now - last >= gap) and (
                recipient == WEBHOOK or mails < settings.alert_mails_per_hour
            ):
                mails += recipient != WEBHOOK
                own = "(key, time) IN (SELECT key, time FROM notices WHERE recipient = ? AND sent_at IS NULL)"
                yield Message(recipient, self._alerts(own, recipient))

    def mark_sent(self, message: Message, now: int) -> None:
        with self._database:
            self._database.execute(
                "UPDATE notices SET sent_at = ? WHERE recipient = ? AND sent_at IS NULL", (now, message.recipient)
            )
            self._database.execute("INSERT INTO sent VALUES (?, ?)", (message.recipient, now))

    def forget_old(self, now: int) -> None:
        old = now - KEPT_SECONDS
        with self._database:
            self._database.execute(
                "DELETE FROM notices WHERE (key, time) IN (SELECT key, time FROM alerts WHERE ended_at < ?)", (old,)
            )
            self._database.execute("DELETE FROM alerts WHERE ended_at < ?", (old,))
            self._database.execute("DELETE FROM sent WHERE at < ?", (old,))

    def _alerts(self, condition: str, *given: object) -> list[Alert]:
        rows = self._database.execute(f"SELECT body FROM alerts WHERE {condition} ORDER BY time, key", given)
        return [_unpack(body) for (body,) in rows]

    def _address(self, alert: Alert) -> None:
        settings, rule, recipients = self._settings, RULES[alert.rule], []
        if settings.alert_webhook and alert.rule != "weekly_digest":
            recipients.append(WEBHOOK)
        if rule.for_operators and settings.alert_smtp:
            recipients.append(OPERATORS)
        if rule.for_owner and settings.alert_smtp:
            users = [alert.user] if alert.user else settings.serve_leaders.get(alert.account or "", ())
            recipients += [recipient for user in users for recipient in self._as_recipient(user)]
        told = "SELECT 1 FROM notices WHERE recipient = ?1 AND key = ?2 AND time > ?3 - ?4"
        self._database.executemany(
            f"INSERT INTO notices SELECT ?1, ?2, ?3, NULL WHERE NOT EXISTS ({told})",
            [(recipient, alert.key, alert.time, QUIET_SECONDS) for recipient in recipients],
        )

    def _as_recipient(self, user: str) -> list[str]:
        settings = self._settings
        if settings.alert_user_mail == "off" or user in settings.alert_opt_out:
            return []
        if settings.alert_user_mail == "rehearsal":
            return [f"rehearsal {user}"]
        return [f"user {user}"] if address_of(user, settings) else []


def address_of(user: str, settings: Settings) -> str | None:
    """None for a name that makes no plain address."""
    address = settings.alert_addresses.get(user) or (
        settings.alert_mail_domain and f"{user}@{settings.alert_mail_domain}"
    )
    return address if address and re.match(ADDRESS, address, re.ASCII) else None
