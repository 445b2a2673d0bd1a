"""Alerts as mail and as chat. What users wrote stays text in both."""

import hashlib
import re
import textwrap
from collections import Counter
from email.message import EmailMessage
from email.utils import formatdate

from batchscope.alerts.outbox import Message, address_of
from batchscope.query.jobs.views import moment
from batchscope.runtime.settings import Settings
from batchscope.schemas.alerts import Alert

MOST_IN_A_MAIL, MOST_IN_A_POST = 50, 10


def plain(text: str) -> str:
    """On one line, with nothing that a terminal or a header would act on."""
    return "".join(each if each.isprintable() else " " for each in text)


def link(alert: Alert, settings: Settings) -> str | None:
    return settings.alert_url.rstrip("/") + alert.path if settings.alert_url and alert.path else None


def mail(message: Message, settings: Settings) -> EmailMessage:
    user, alerts, made = message.user, message.alerts, EmailMessage()
    is_rehearsal = message.recipient.startswith("rehearsal ")
    # Only the rules' own names go into a header.
    counts = ", ".join(
        f"{rule} ({count})" if count > 1 else rule for rule, count in Counter(a.rule for a in alerts).items()
    )
    made["Subject"] = f"[batchscope{' rehearsal' * is_rehearsal}] {counts}"
    made["From"] = sender = settings.alert_from or settings.alert_operators[0]
    made["To"] = address_of(user, settings) if user and not is_rehearsal else ", ".join(settings.alert_operators)
    made["Reply-To"] = ", ".join(settings.alert_operators)
    made["Date"], made["Auto-Submitted"] = formatdate(), "auto-generated"
    # The same if it has to be sent again, so that a mail server can drop the repeat.
    digest = hashlib.sha256(ascii([message.recipient, *((a.key, a.time) for a in alerts)]).encode()).hexdigest()
    made["Message-ID"] = f"<{digest[:32]}@{sender.partition('@')[2]}>"

    parts = [paragraphs(alert, settings) for alert in alerts[:MOST_IN_A_MAIL]]
    if len(alerts) > MOST_IN_A_MAIL:
        parts.append(f"And {len(alerts) - MOST_IN_A_MAIL:,} more.")
    if user:
        parts.append("batchscope never changes or cancels a job. To get no more of these mails, reply and say so.")
    if user and is_rehearsal:
        parts.insert(
            0, f"A rehearsal. This would go to {plain(user)}, at {address_of(user, settings) or 'no known address'}."
        )
    made.set_content("\n\n".join(parts) + "\n")
    return made


def paragraphs(alert: Alert, settings: Settings) -> str:
    over = f", until {moment(alert.ended_at)}" if alert.ended_at and alert.rule != "weekly_digest" else ""
    place = f" in {alert.cluster}" if alert.cluster else ""
    lines = [plain(f"{alert.rule}: {_about(alert)}{place}, from {moment(alert.time)}{over} UTC")]
    lines += (
        textwrap.fill(plain(text), 76, initial_indent="  ", subsequent_indent="  ")
        for text in (alert.evidence, alert.cost)
        if text
    )
    # A command must stay on one line.
    lines += (f"  {plain(line)}" for line in (*alert.fix.split("\n"), link(alert, settings)) if line)
    return "\n".join(lines)


def chat(message: Message, settings: Settings) -> dict[str, str]:
    """Neither Slack nor Mattermost reads markup or mentions within a block of code."""
    parts = []
    for alert in message.alerts[:MOST_IN_A_POST]:
        lines = (_inert(text) for text in (_about(alert), alert.evidence, alert.cost, alert.fix) if text)
        head = f"*{alert.rule}*{' (over)' * bool(alert.ended_at)} {link(alert, settings) or ''}".strip()
        parts.append("\n".join([head, "```", *lines, "```"]))
    if len(message.alerts) > MOST_IN_A_POST:
        parts.append(f"And {len(message.alerts) - MOST_IN_A_POST:,} more. `batchscope alerts` lists them.")
    return {"text": "\n".join(parts)}


def _about(alert: Alert) -> str:
    return f"{alert.about} of {alert.user}" if alert.job and alert.user else alert.about


def _inert(text: str) -> str:
    escaped = plain(text)[:400].replace("`", "'").replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"@(?=channel|here|all|everyone)", "@\u200b", escaped)
