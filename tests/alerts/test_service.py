"""Rounds of the service, against a real SMTP server and a webhook's."""

import re
import sqlite3
import time
from contextlib import closing

import pytest

from batchscope.alerts import service
from batchscope.alerts.outbox import Outbox
from batchscope.consumers.nodes import NodeSink
from batchscope.query import alerts
from batchscope.query.viewer import ADMIN
from batchscope.runtime import database
from batchscope.runtime.settings import Settings
from batchscope.schemas.errors import WrongUsage
from batchscope.schemas.slurm_jobs import SlurmJobBatch, SlurmNode
from batchscope.stores.opening import open_store
from batchscope.stores.sqlite.store import SqliteStore
from tests.support.alerts import MailServer, webhook
from tests.support.jobs import load, slurm_job
from tests.support.stores import rest, search_store

NAME = "x\r\nBcc: eve@example.org\r\n.\r\n``` <!channel> @here \x1b[2J"


@pytest.fixture
def data(tmp_path):
    """Ana's and Ben's jobs idle now. Chen's failed last month, and were only just imported."""
    start = int(time.time()) // 60 * 60 - 7200
    with closing(database.connect(tmp_path / database.STORE_FILE)) as connection, connection:
        store = SqliteStore(connection)
        for job, user, name in (("7", "ana", NAME), ("8", "ben", "bens-job")):
            slurm_job(store, job, start=start, minutes=120, state="running", user=user, name=name)
            load(store, [("n1", 0, 1)], job, start=start, minutes=120)
        for job in range(100, 120):
            slurm_job(store, str(job), start=start - 30 * 86400, state="failed", user="chen")
    return tmp_path


@pytest.fixture
def mail():
    with closing(MailServer()) as server:
        yield server


def one_round(data, mail, **settings):
    usual = {"alert_smtp": mail.url, "alert_operators": ("ops@example.org",), "alert_user_mail": "on"}
    usual |= {"alert_mail_domain": "example.org", "alert_url": "https://pages.example.org/batchscope/"}
    return service.run(Settings(data=data, **usual | settings), once=True)


def test_mail_waits_for_its_server_and_each_user_hears_once_of_their_own(data, mail):
    assert not one_round(data, mail)
    with closing(open_store(Settings(data=data))) as store:
        assert sorted(alert.job for alert in alerts.raised(store, ADMIN)) == ["7", "8"]
    mail.start()
    assert one_round(data, mail, alert_user_gap_hours=0) and one_round(data, mail, alert_user_gap_hours=0)
    (to_ana, anas), (to_ben, bens) = mail.mails
    assert (to_ana, to_ben) == (["ana@example.org"], ["ben@example.org"])
    assert (anas["Subject"], anas["Bcc"]) == ("[batchscope] idle_cores", None)
    assert (anas["Auto-Submitted"], anas["Reply-To"]) == ("auto-generated", "ops@example.org")
    text = anas.get_content()
    assert "Job 7 (x Bcc: eve@example.org" in " ".join(text.split())
    assert "https://pages.example.org/batchscope/jobs/report?job=7&" in text
    assert "\x1b" not in text and "bens-job" not in text and "bens-job" in bens.get_content()


def test_a_store_that_is_locked_holds_up_no_mail_and_gets_the_alerts_later(data, mail):
    with closing(database.connect(data / database.STORE_FILE)) as writer:
        writer.execute("BEGIN IMMEDIATE")
        assert not one_round(data, mail.start())
    assert one_round(data, mail) and len(mail.mails) == 2
    with closing(open_store(Settings(data=data))) as store:
        assert len(list(alerts.raised(store, ADMIN))) == 2


def test_on_a_search_server_an_alert_is_stored_with_its_start_and_end(opensearch, prefix, tmp_path):
    settings, now = Settings(data=tmp_path, elasticsearch=opensearch.url, prefix=prefix), int(time.time())
    with search_store(opensearch.url, prefix) as store, closing(sqlite3.connect(":memory:")) as memory:
        rounds = service.Service(settings, Outbox(memory, settings))
        slurm_job(store)
        for at, state in ((now - 120, "down"), (now - 60, "down"), (now, "idle")):
            NodeSink(store).write([SlurmJobBatch("alpha", at, [], nodes=[SlurmNode(node="n1", state=state, cpus=8)])])
            rest(f"{opensearch.url}/{prefix}-*/_refresh", "POST")
            assert rounds.round(at)
        [alert] = alerts.ended(store, ADMIN, 0, 10)
        assert (alert.rule, alert.time, alert.ended_at) == ("node_down", now - 120, now)
        assert list(alerts.raised(store, ADMIN)) == []
        assert [alerts.service(store, at).is_running for at in (now + 60, now + 600)] == [True, False]


def test_a_rehearsal_reaches_the_operators_alone(data, mail):
    assert one_round(data, mail.start(), alert_user_mail="rehearsal")
    assert [to for to, _ in mail.mails] == [["ops@example.org"]] * 2
    assert mail.mails[0][1].get_content().startswith("A rehearsal. This would go to ana, at ana@example.org.")


@pytest.mark.parametrize(("reply", "later"), [("451 Try later", [["ana@example.org"]]), ("550 No such user", [])])
def test_one_refused_address_holds_up_nobody_else(data, mail, reply, later):
    mail.replies["ana@example.org"] = reply
    one_round(data, mail.start())
    mail.replies.clear()
    one_round(data, mail)
    assert [to for to, _ in mail.mails] == [["ben@example.org"], *later]


def test_a_password_is_not_sent_without_tls(data, mail, caplog):
    assert not one_round(data, mail.start(), alert_smtp=mail.url.replace("//", "//ops:hush@"))
    assert mail.mails == [] and "STARTTLS" in caplog.text and "hush" not in caplog.text


def test_the_webhook_gets_names_as_text_once_it_is_back(data, mail, caplog):
    with webhook() as chat:
        chat.status = 503
        assert not one_round(data, mail.start(), alert_webhook=chat.url)
        assert "status 503" in caplog.text and "hush" not in caplog.text
        chat.status = 200
        assert one_round(data, mail, alert_webhook=chat.url) and one_round(data, mail, alert_webhook=chat.url)
    [post] = chat.posts
    assert post["text"].count("```") == 4
    assert "&lt;!channel&gt;" in post["text"] and not re.search("<|@here", post["text"])


@pytest.mark.parametrize(
    ("settings", "fix"),
    [
        ({"alert_operators": ()}, "at least one address"),
        ({"alert_smtp": None}, "Set alert_smtp"),
        ({"alert_mail_domain": None}, "Set alert_mail_domain"),
    ],
)
def test_settings_that_cannot_deliver_are_refused(tmp_path, mail, settings, fix):
    with pytest.raises(WrongUsage, match=fix):
        one_round(tmp_path, mail, **settings)
