import sqlite3

from batchscope.alerts.outbox import Outbox
from batchscope.runtime.settings import Settings
from tests.support.alerts import alert

HOUR, DAY = 3600, 86400
MAIL = {"alert_smtp": "smtp://localhost", "alert_mail_domain": "example.org", "alert_user_mail": "on"}


def outbox(database=None, **settings):
    return Outbox(database or sqlite3.connect(":memory:"), Settings(**MAIL | settings))


def send(box, now, *alerts):
    """One round. Gives the jobs that each recipient was told of."""
    for each in alerts:
        each.time = each.time or now
    box.update(alerts, now)
    sent = {}
    for message in box.due(now):
        box.mark_sent(message, now)
        sent[message.recipient] = [each.job for each in message.alerts]
    return sent


def test_a_users_alerts_are_gathered_and_wait_for_the_gap_even_if_they_end():
    box = outbox()
    assert send(box, 60, alert(job="1"), alert(job="2"), alert("ben", "3")) == {
        "user ana": ["1", "2"],
        "user ben": ["3"],
    }
    assert send(box, HOUR, alert(job="1"), alert(job="4")) == {}
    assert send(box, DAY, alert(job="1"), alert(job="5")) == {}
    assert send(box, DAY + 60, alert(job="1"), alert(job="5")) == {"user ana": ["4", "5"]}
    assert send(box, 9 * DAY, alert(job="1")) == {}


def test_an_alert_that_comes_and_goes_is_told_once_a_day():
    box = outbox(alert_user_gap_hours=0)
    told = [hour for hour in range(1, 30) if send(box, hour * HOUR, *[alert()] * (hour % 2))]
    assert told == [1, 25]


def test_the_cap_delays_mail_and_the_operators_go_first():
    box, told = outbox(alert_mails_per_hour=200), []
    alerts = [alert(f"user{number}", str(number)) for number in range(500)] + [alert(None, "n1", "node_down")]
    for now in (60, HOUR, HOUR + 60, 2 * HOUR + 60, 3 * HOUR + 60):
        told.append(list(send(box, now, *alerts)))
    assert list(map(len, told)) == [200, 0, 200, 101, 0]
    assert told[0][0] == "operators"
    assert len({name for names in told for name in names}) == 501


def test_who_is_told():
    def recipients(*alerts, **settings):
        return sorted(send(outbox(**settings), 60, *alerts))

    assert Settings().alert_user_mail == "off"
    assert recipients(alert(), alert_user_mail="off") == recipients(alert(), alert_opt_out=("ana",)) == []
    assert recipients(alert(), alert_user_mail="rehearsal") == ["rehearsal ana"]
    assert recipients(alert(rule="failure_burst")) == ["operators", "user ana"]
    assert recipients(alert("ana@elsewhere.org, ben")) == []
    lab = alert(None, None, "weekly_digest", account="lab")
    assert recipients(lab, serve_leaders={"lab": ("lee",), "other": ("max",)}) == ["user lee"]


def test_what_waits_is_dropped_if_the_site_changes_its_mind():
    for change in ({"alert_opt_out": ("ana",)}, {"alert_user_mail": "off"}):
        database = sqlite3.connect(":memory:")
        outbox(database).update([alert(time=60)], 60)
        assert send(outbox(database, **change), 120, alert()) == {}


def test_a_first_start_mails_nobody_about_last_week():
    box = outbox()
    assert send(box, 9 * HOUR, alert(rule="weekly_digest", time=8 * HOUR)) == {}
    week = 7 * DAY + 8 * HOUR
    assert send(box, week + 60, alert(job="8", rule="weekly_digest", time=week)) == {"user ana": ["8"]}
