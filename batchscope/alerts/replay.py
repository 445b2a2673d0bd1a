"""What the rules would have raised, and how many mails that would have been."""

import sqlite3
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any

from batchscope.alerts import rules
from batchscope.alerts.moment import Moment
from batchscope.alerts.outbox import Outbox
from batchscope.runtime.settings import Settings
from batchscope.schemas.alerts import Alert
from batchscope.schemas.documents import Store
from batchscope.schemas.errors import WrongUsage
from batchscope.schemas.job import HOUR

MAX_DAYS = 366


class Replay:
    """Gives each alert once, at the hour in which it began. The counts are whole once all have been read."""

    def __init__(self, store: Store, settings: Settings, start: float, end: float) -> None:
        if start >= end:
            raise WrongUsage("--start", "it is not before the end", "Swap the two, or leave one out.")
        if end - start > MAX_DAYS * 86400:
            raise WrongUsage("--start", f"it is past the limit of {MAX_DAYS} days", "Replay it in parts.")
        # As if all mail were switched on.
        mail: dict[str, Any] = {"alert_smtp": "smtp://nowhere", "alert_user_mail": "on", "alert_webhook": None}
        self._settings = replace(settings, **mail, alert_mail_domain=settings.alert_mail_domain or "invalid")
        self._store, self._times = store, range(-int(-start // HOUR) * HOUR, int(end) + 1, HOUR)
        chosen = [name for name in rules.RULES if name not in settings.alert_skip_rules]
        self.left_out = [name for name in chosen if not rules.RULES[name].can_replay]
        self.counts = dict.fromkeys((name for name in chosen if name not in self.left_out), 0)
        self.mails = Counter[str]()

    def __iter__(self) -> Iterator[Alert]:
        memo: dict[Hashable, Any] = {}
        with closing(sqlite3.connect(":memory:")) as database:
            box = Outbox(database, self._settings)
            for time in self._times:
                raised = rules.raised(Moment(self._store, self._settings, time, memo, is_past=True), replay=True)
                for alert in box.update(raised, time):
                    self.counts[alert.rule] += 1
                    yield alert
                for message in box.due(time):
                    self.mails["users" if message.user else "operators"] += 1
                    box.mark_sent(message, time)
