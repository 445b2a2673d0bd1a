"""The pipeline through a real broker with TLS, SASL and its authorizer, with the ACLs that the manual lists."""

import re
import threading

import pytest
from confluent_kafka import Consumer

from batchscope.runtime import lifecycle
from batchscope.runtime.kafka import admin, client
from batchscope.runtime.kafka.publisher import Publisher
from batchscope.runtime.settings import Settings
from batchscope.schemas import codec, topics
from batchscope.schemas.dead_letters import DeadLetter
from batchscope.schemas.errors import Forbidden, Unavailable
from tests.conftest import running
from tests.support import captures
from tests.support.certificates import Authority
from tests.support.minutes import Sample, assert_same, batch_of, direct
from tests.support.processes import eventually
from tests.support.reading import query, render
from tests.support.release import release
from tests.support.secured import MARK, SecuredKafka, documented_acls, new_acls, released_acls, tls_proxy, variables
from tests.support.slurm_jobs import LISTINGS

pytestmark = pytest.mark.slow

ROLES = ("setup", "producer", "worker", "Elasticsearch consumer", "Graphite consumer", "doctor")


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with running(SecuredKafka(Authority(tmp_path_factory.mktemp("site")))) as server:
        yield server


@pytest.fixture
def site(broker, deploy):
    return deploy(kafka=broker.bootstrap, kafka_partitions=1)


def one_line(done):
    [line] = done.stderr.splitlines()
    assert MARK not in line + done.stdout
    return line


def test_the_whole_pipeline_runs_with_the_documented_rights(broker, deploy, opensearch, graphite, shared_data, prefix):
    site = deploy(kafka=broker.bootstrap, kafka_partitions=2, elasticsearch=opensearch.url, log_level="debug")

    def login(role):
        user = role.split()[0].lower()
        broker.grant(user, prefix, documented_acls(role))
        return broker.scram(user)

    profiles = sorted(shared_data.glob("slurm/profile/*/*.h5"))[:2]
    with tls_proxy(opensearch.url, broker.authority.issue("search"), [f"ApiKey {MARK}"]) as url:
        search = {"elasticsearch": url, "elasticsearch_ca": broker.authority.ca, "elasticsearch_api_key": MARK}
        runs = [site.run("setup", env=variables(login("setup") | search))]
        carbon = {"graphite": f"{graphite.host}:{graphite.pickle_port}", "backfill": "true"}
        services = [
            site.start("process", env=variables(login("worker"))),
            site.start("consume", "elasticsearch", env=variables(login("Elasticsearch consumer") | search)),
            site.start("consume", "graphite", env=variables(login("Graphite consumer") | carbon)),
        ]
        producer = variables(login("producer"))
        runs += [
            site.run("produce", "slurm", *profiles, LISTINGS / "sacct.finished.txt", env=producer),
            site.run("produce", "condor", shared_data / "condor/queue.long", env=producer),
            site.run("produce", "rocm", shared_data / "rocm/mi325x-torch-matmul", env=producer),
        ]
        store = ("--elasticsearch", opensearch.url, "--prefix", prefix)
        jobs = captures.jobs_by_user_and_status(shared_data / "condor/queue.json")
        minutes = direct(captures.task_samples(profiles, prefix), [("cluster",)])
        leaves = ("count", "min", "max", "sum", "total")

        def arrived():
            rows = query(store, "jobs.count", "--by", "user,status")
            assert {(row["user"], row["status"]): row["total"] for row in rows} == jobs
            found = {
                ((prefix,), row["time"], metric): tuple(map(row.get, leaves))
                for metric in {metric for _, _, metric in minutes}
                for row in query(store, metric, "--by", "cluster")
            }
            assert_same(found, minutes)
            assert query(store, "gpu.kernel_seconds")
            path, at = f"clusters.{prefix}.jobs.totals.idle.totals.count", rows[0]["time"]
            idle = sum(count for (_, status), count in jobs.items() if status == "idle")
            assert render(graphite, path, at - 60, at + 60).get(path) == {at: idle}

        eventually(arrived, 60)
        site.wait_until_read("process", topics.SAMPLES, topics.SLURM_JOBS)
        site.wait_until_read("elasticsearch", topics.STATISTICS, topics.LEDGER)
        for service in services:
            service.stop()
        runs.append(site.run("doctor", env=variables(login("doctor") | search)))
        assert runs[-1].stdout.endswith("Nothing to correct.\n")

    runs.append(site.run("tail", "statistics", env=variables(login("tail"))))
    assert len(runs[-1].stdout.splitlines()) == site.progress("tail", topics.STATISTICS)[1] > 0
    subscriber = Consumer(client.consumer_config(Settings(prefix=prefix, **login("subscriber")), "their-own"))
    subscriber.subscribe([topics.JOBS.full_name(prefix)])
    assert subscriber.poll(30).error() is None
    subscriber.commit(asynchronous=False, offsets=subscriber.position(subscriber.assignment()))
    subscriber.close()
    assert MARK not in "".join([*(run.stdout + run.stderr for run in runs), *(service.log for service in services)])


def test_faust_also_joins_with_a_certificate_and_with_plain(broker, site, prefix):
    admin.ensure_topics(site.settings)
    clear = {"kafka": broker.addresses["CLEAR"], "kafka_security": "sasl_plaintext", "kafka_ca": None}
    for user in ("CN=worker", "plain"):
        broker.grant(user, prefix, documented_acls("worker"))
    logins = (broker.mutual("worker"), broker.sasl(), broker.sasl() | clear)
    for worker in [site.start("process", env=variables(login)) for login in logins]:
        worker.wait_for("Working on")


def test_each_refusal_is_named_and_not_waited_for(broker, tmp_path):
    stranger = Authority(tmp_path)
    scram, mutual = broker.scram("alice"), broker.mutual("alice")
    foreign = dict(zip(("kafka_certificate", "kafka_key"), stranger.issue("alice"), strict=True))
    no_sasl = {"kafka_user": None, "kafka_password": None, "kafka_security": "ssl"}
    for given, expected in [
        (scram | {"kafka_password": f"{MARK}?"}, "refused the password of user alice"),
        (broker.sasl(password=f"{MARK}?"), "refused the password of user plain"),
        (scram | {"kafka_ca": stranger.ca}, f"not signed by the CA in {stranger.ca}"),
        (scram | {"kafka_ca": None}, "not signed by a CA that this system trusts"),
        (mutual | foreign, "wants a client certificate that it trusts"),
        (mutual | {"kafka_certificate": None, "kafka_key": None}, "client certificate that it trusts, and got none"),
        (scram | mutual | {"kafka_security": "sasl_ssl"}, "does not use SASL"),
        (scram | no_sasl, "wants SASL"),
        ({"kafka": scram["kafka"]}, "wants TLS"),
        ({"kafka": broker.bootstrap, "kafka_security": "ssl"}, "does not use TLS"),
        (
            scram | {"kafka": broker.addresses["CLEAR"], "kafka_security": "sasl_plaintext", "kafka_ca": None},
            "one that it offers: PLAIN",
        ),
    ]:
        with pytest.raises(Forbidden, match=expected) as raised:
            admin.ensure_topics(Settings(**given, kafka_timeout_seconds=1))
        assert MARK not in str(raised.value)


def test_services_end_with_one_line(broker, site, tmp_path):
    # Without the line in which a service says what it reads and writes.
    login = broker.scram("bob") | {"log_level": "warning"}
    wrong = variables(login | {"kafka_password": f"{MARK}?"})
    assert "refused the password" in one_line(site.run("process", env=wrong, expect=1))
    assert "refused the password" in one_line(site.run("consume", "graphite", env=wrong, expect=1))
    wrong = variables(login | {"kafka_ca": Authority(tmp_path).ca})
    assert "Check kafka_ca" in one_line(site.run("produce", "host", env=wrong, expect=1))


def test_a_password_that_is_changed_ends_the_running_services(broker, site, prefix, graphite):
    admin.ensure_topics(site.settings)
    broker.grant("carol", prefix, documented_acls("worker") + documented_acls("Graphite consumer"))
    env = variables(broker.scram("carol", "SCRAM-SHA-256") | {"graphite": f"{graphite.host}:{graphite.pickle_port}"})
    worker, consumer = site.start("process", env=env), site.start("consume", "graphite", env=env)
    worker.wait_for("Working on")
    consumer.wait_for("Reading")
    broker.scram("carol", "SCRAM-SHA-256", "another")
    for service in (consumer, worker):
        assert service.process.wait(45) == 1
        assert "refused the password of user carol" in service.log.splitlines()[-1]
        assert "Traceback" not in service.log


def test_no_right_of_a_worker_can_be_spared(broker, site, prefix, monkeypatch):
    from batchscope.processors.worker import app

    admin.ensure_topics(site.settings)
    acls = documented_acls("worker")
    # So that it gives up where it would wait.
    monkeypatch.setattr(lifecycle, "stopping", threading.Event())
    lifecycle.stopping.set()
    for number, (right, kind, name) in enumerate(acls):
        login = broker.scram(f"worker{number}")
        broker.grant(f"worker{number}", prefix, acls[:number] + acls[number + 1 :])
        ending = Unavailable if (right, kind, name) in new_acls("worker") else Forbidden
        with pytest.raises(ending, match=f"user worker{number} lacks the right {right} on {kind} {prefix}.{name}"):
            app.run(Settings(prefix=prefix, data=site.folder, **login))


def test_a_producer_needs_only_the_topics_that_it_sends_to(broker, site, prefix, shared_data):
    login, ads = broker.scram("dave"), shared_data / "condor/queue.long"
    broker.grant("dave", prefix, [("Write", "topic", "dead-letters"), ("Write", "topic", "slurm-jobs")])
    with pytest.raises(Forbidden, match="does not exist, and user dave lacks the right Create"):
        admin.ensure_topics(Settings(prefix=prefix, **login))
    with pytest.raises(Unavailable, match="does not exist"):
        admin.ensure_topics(Settings(prefix=prefix, kafka_create_topics=False, **login))
    admin.ensure_topics(site.settings)
    site.run("produce", "slurm", LISTINGS / "sacct.finished.txt", env=variables(login))
    lacking = f"user dave lacks the right Write on topic {prefix}.ads.v1"
    assert lacking in one_line(site.run("produce", "condor", ads, env=variables(login), expect=1))
    broker.grant("dave", prefix, [("Read", "topic", "ads")])
    assert lacking in one_line(site.run("produce", "condor", ads, env=variables(login), expect=1))


def test_under_the_first_releases_acls_services_name_the_new_rights_and_go_on_once_granted(
    broker, deploy, opensearch, graphite, prefix
):
    site = deploy(kafka=broker.bootstrap, kafka_partitions=1, elasticsearch=opensearch.url, health_port=0)
    users = {role: f"old-{role.split()[0].lower()}" for role in ROLES}

    def login(role, **more):
        broker.grant(users[role], prefix, released_acls(role))
        return variables(broker.scram(users[role]) | more)

    def named(role):
        return {f"{right} on {kind} {prefix}.{name}{'.v1' * (kind == 'topic')}" for right, kind, name in new_acls(role)}

    release("setup", env=site.env | login("setup"))
    carbon = f"{graphite.host}:{graphite.pickle_port}"
    unchanged = site.start("consume", "graphite", env=login("Graphite consumer", graphite=carbon))
    waiting = {
        "worker": site.start("process", env=login("worker")),
        "Elasticsearch consumer": site.start("consume", "elasticsearch", env=login("Elasticsearch consumer")),
    }
    site.run("produce", "slurm", LISTINGS / "sacct.finished.txt", env=login("producer"))
    unchanged.wait_for("Reading")
    for role, service in waiting.items():
        service.wait_for("Waiting for it")
        assert set(re.findall(r"\w+ on \w+ [\w.-]+", service.log)) == named(role)
        assert service.ask("/healthz").status_code == 200
        assert "new in this release" in service.ask("/readyz").text
        broker.grant(users[role], prefix, new_acls(role))

    def finds_no_topic():
        for role, service in waiting.items():
            assert f"does not exist, and user {users[role]} lacks the right Create" in service.ask("/readyz").text

    eventually(finds_no_topic)
    # The last is an administrator, who may do everything.
    runs = site.run("setup", env=login("setup")), site.run("doctor", env=login("doctor")), site.run("setup")
    for said in (run.stdout for run in runs):
        for role in waiting:
            assert set(re.findall(f"(?m)^ +{role}: (.*)", said)) == named(role)
    waiting["worker"].wait_for("Working on")
    waiting["Elasticsearch consumer"].wait_for("Reading")
    site.wait_until_read("process", topics.SLURM_JOBS)
    assert site.records(topics.JOBS)

    # The new rights also suffice for the replay, and for seeing that it is done.
    name, value = topics.SAMPLES.full_name(prefix), codec.encode(batch_of(Sample(("c",) * 5, 60, "task.rss_bytes", 1)))
    reason = "the schema fingerprint 0123456789abcdef is not this topic's"
    publisher = Publisher(site.settings, admin.ensure_topics(site.settings), retry=False)
    publisher.send(DeadLetter(f"topic {name}, partition 0, offset 0", reason, "Upgrade.", 60, name, b"c/c", value))
    publisher.confirm()
    waiting["worker"].wait_for("Messages: 1.")
    site.wait_until_read("upgrade", topics.DEAD_LETTERS)
    reader = variables(broker.scram("erin"))
    broker.grant("erin", prefix, [acl for acl in documented_acls("dead-letters") if "upgrade" not in acl])
    assert reason in site.run("dead-letters", env=reader).stdout
    broker.grant("erin", prefix, documented_acls("dead-letters"))
    assert site.run("dead-letters", env=reader).stdout == ""
    for service in (unchanged, *waiting.values()):
        service.stop()
