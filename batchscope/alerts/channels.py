"""The servers that alerts go to. Each raises Unavailable if the same can be sent again later."""

import json
import logging
import smtplib
import ssl
import urllib.error
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from email.message import EmailMessage
from http.client import HTTPException
from urllib.parse import unquote, urlsplit

from batchscope.alerts import texts
from batchscope.query.times import iso
from batchscope.runtime.settings import Settings
from batchscope.schemas.alerts import Alert
from batchscope.schemas.errors import Unavailable, WrongUsage

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 20
ALERTS_AT_ONCE = 500


def check_settings(settings: Settings) -> None:
    if settings.alert_smtp and not settings.alert_operators:
        raise WrongUsage("alert_operators", "mail needs someone who reads the replies", "Give at least one address.")
    if settings.alert_user_mail != "off" and not settings.alert_smtp:
        raise WrongUsage("alert_user_mail", "there is no mail server", "Set alert_smtp, as in smtp://localhost.")
    if settings.alert_user_mail == "on" and not (settings.alert_mail_domain or settings.alert_addresses):
        raise WrongUsage("alert_user_mail", "no user has an address", "Set alert_mail_domain or alert_addresses.")


@contextmanager
def mail_server(settings: Settings) -> Iterator[smtplib.SMTP]:
    """A password is only ever sent over TLS."""
    url = urlsplit(settings.alert_smtp or "")
    host = url.hostname or ""
    try:
        if url.scheme == "smtps":
            server: smtplib.SMTP = smtplib.SMTP_SSL(
                host, url.port or 465, timeout=TIMEOUT_SECONDS, context=ssl.create_default_context()
            )
        else:
            server = smtplib.SMTP(host, url.port or 25, timeout=TIMEOUT_SECONDS)
        with closing(server):
            if url.username:
                if url.scheme == "smtp":
                    server.starttls(context=ssl.create_default_context())
                server.login(unquote(url.username), unquote(url.password or ""))
            yield server
    except (OSError, ValueError) as error:
        raise Unavailable(
            f"the mail server {host}", f"it takes no mail ({error})", "Check it, and alert_smtp."
        ) from error


def send_mail(server: smtplib.SMTP, mail: EmailMessage) -> bool:
    """False if the server wants it later. One that it refuses for good is logged and counts as sent."""
    try:
        server.send_message(mail)
    except (smtplib.SMTPRecipientsRefused, smtplib.SMTPDataError) as error:
        is_data = isinstance(error, smtplib.SMTPDataError)
        codes = [error.smtp_code] if is_data else [code for code, _ in error.recipients.values()]  # type: ignore[union-attr]
        if min(codes) < 500:
            return False
        log.warning(
            "The mail server refuses the mail to %s for good (%s). Correct alert_addresses.", mail["To"], codes[0]
        )
    return True


def tell_alertmanager(url: str, alerts: Sequence[Alert], now: int, settings: Settings) -> None:
    """One that is raised lapses unless it is sent again, so that none outlives the service."""
    lapses_at = now + max(4 * settings.alert_every_seconds, 600)
    bodies = []
    for alert in alerts:
        # Labels are its identity. Prometheus has its own use for `job` and `instance`.
        labels = {"cluster": alert.cluster, "job_id": alert.job, "user": alert.user, "account": alert.account}
        notes = {"summary": alert.evidence, "cost": alert.cost, "fix": alert.fix}
        body = {
            "labels": _known({"alertname": alert.rule, "service": "batchscope", "node": alert.node, **labels}),
            "annotations": _known(notes),
            "startsAt": iso(alert.time),
            "endsAt": iso(alert.ended_at or lapses_at),
        }
        bodies.append(body | _known({"generatorURL": texts.link(alert, settings)}))
    for first in range(0, max(len(bodies), 1), ALERTS_AT_ONCE):
        post("Alertmanager", f"{url.rstrip('/')}/api/v2/alerts", bodies[first : first + ALERTS_AT_ONCE])


def post(name: str, url: str, body: object) -> None:
    """No error has more of the URL than its host, since a webhook's path is its password."""
    host = urlsplit(url).hostname
    request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    proxies = urllib.request.ProxyHandler({} if host in ("localhost", "127.0.0.1", "::1") else None)
    try:
        urllib.request.build_opener(proxies).open(request, timeout=TIMEOUT_SECONDS).close()
    except (OSError, HTTPException) as error:
        cause = (
            f"status {error.code}"
            if isinstance(error, urllib.error.HTTPError)
            else getattr(error, "reason", type(error).__name__)
        )
        raise Unavailable(f"{name} at {host}", f"it takes no alerts ({cause})", "Check it, and its URL.") from None


def _known(values: dict[str, str | None]) -> dict[str, str]:
    return {name: texts.plain(value) for name, value in values.items() if value}
