"""Whether alerts can be delivered. It sends none."""

import time
from collections.abc import Iterator
from contextlib import closing

from batchscope.alerts import channels
from batchscope.query import alerts
from batchscope.runtime.settings import Settings
from batchscope.schemas.errors import NotFound, Unavailable
from batchscope.schemas.findings import Finding, Severity
from batchscope.stores.opening import open_store


def is_set_up(settings: Settings) -> bool:
    channel = settings.alert_smtp or settings.alert_alertmanagers or settings.alert_webhook
    return bool(channel) or settings.alert_user_mail != "off"


def examine(settings: Settings) -> Iterator[Finding]:
    channels.check_settings(settings)
    for url in (settings.alert_smtp, *settings.alert_alertmanagers):
        try:
            if url and url.startswith("smtp"):
                with channels.mail_server(settings) as server:
                    server.noop()
            elif url:
                channels.tell_alertmanager(url, [], 0, settings)
        except Unavailable as error:
            yield Finding(Severity.ERROR, error.place, error.cause, error.fix)
    if settings.alert_webhook:
        yield Finding(Severity.NOTE, "alert_webhook", "it cannot be tried without posting", "Watch the service's log.")
    if not settings.alert_url:
        yield Finding(Severity.NOTE, "alert_url", "alerts link to no report", "Set it to the address of the pages.")
    try:
        with closing(open_store(settings)) as store:
            is_running = alerts.service(store, time.time()).is_running
    except NotFound:
        is_running = False
    if not is_running:
        yield Finding(Severity.WARNING, "the alert service", "it is not running", "Start `batchscope alerts --send`.")
