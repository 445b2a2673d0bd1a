"""The product's commands as real processes, and ways to wait for what they do."""

import os
import pwd
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress

import httpx
import pytest
from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource

from batchscope.runtime.kafka import client
from batchscope.runtime.kafka.reader import Reader
from batchscope.runtime.settings import Settings
from batchscope.schemas import topics

COMMAND = [sys.executable, "-m", "batchscope"]


def batchscope(*arguments, env=None, expect=0, cwd=None, stdin=None):
    """Run a command to its end. No command may ever end in a traceback."""
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        env={**os.environ, **(env or {})},
        cwd=cwd,
        input=stdin,
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == expect, done.stderr
    return done


def as_user(name):
    """What to put before a command. It keeps the right to read, since Python and the checkout may be in root's home."""
    if os.geteuid():
        pytest.skip("only root can act as another user")
    user = pwd.getpwnam(name)
    rights = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    return ["setpriv", f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups", *rights]


def eventually(check, seconds=90):
    """Repeat a function until its assertions hold, and return its result."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return check()
        except AssertionError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.5)


class Service:
    def __init__(self, arguments, env, log, program=None):
        self._log = log
        with log.open("w") as output:
            command = [*(program or COMMAND), *map(str, arguments)]
            self.process = subprocess.Popen(command, env={**os.environ, **env}, stdout=output, stderr=output)

    @property
    def log(self):
        return self._log.read_text()

    def wait_for(self, text, seconds=90):
        def logged():
            ended = self.process.poll() is not None
            if text not in self.log and ended:
                raise RuntimeError(f"it ended without saying {text!r}:\n{self.log}")
            assert text in self.log

        eventually(logged, seconds)

    def ask(self, path):
        """A probe or the metrics, of a service whose health_port is 0."""
        self.wait_for("Health and metrics on")
        return httpx.get(re.search(r"metrics on (http://[\d.:]+)", self.log)[1] + path, timeout=30)

    def stop(self):
        """SIGTERM must drain it, and end it with status 0."""
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(60) == 0, self.log
        assert "Traceback" not in self.log, self.log

    def kill(self):
        self.process.kill()
        self.process.wait()


class Deployment:
    """Commands that share a prefix, a cluster's name and some servers. Closing it ends them and cleans up."""

    def __init__(self, folder, prefix, **settings):
        self.folder, self.prefix = folder, prefix
        self._servers = settings
        quick = {"kafka_partitions": 3, "publish_seconds": 0.5, "kafka_session_seconds": 4}
        named = {"prefix": prefix, "cluster": prefix, **quick, **settings}
        self.env = {f"BATCHSCOPE_{name.upper()}": str(value) for name, value in named.items()}
        self.settings = Settings(**named)
        self._services = []

    def run(self, *arguments, env=None, **options):
        return batchscope(*arguments, env={**self.env, **(env or {})}, cwd=self.folder, **options)

    def start(self, *arguments, env=None, program=None):
        """Each service has a new data folder, unless its arguments name one."""
        own = self.folder / f"service-{len(self._services)}"
        all_env = {**self.env, "BATCHSCOPE_DATA": str(own), **(env or {})}
        self._services.append(Service(arguments, all_env, own.with_suffix(".log"), program))
        return self._services[-1]

    def records(self, topic):
        """All that a topic holds now, and that this release can read."""
        reader = Reader(self.settings, "test")
        name = topic.full_name(self.prefix)
        found = []
        for partition in range(self.settings.kafka_partitions):
            for messages in reader.read(name, partition, *reader.bounds(name, partition)):
                found += client.decode_all(((topic, message) for message in messages), self.settings, skip_newer=True)[
                    0
                ]
        reader.close()
        return found

    def progress(self, group, topic):
        """How many of a topic's messages a group has committed, and how many there are."""
        reader = Reader(self.settings, group)
        where = [(topic.full_name(self.prefix), partition) for partition in range(self.settings.kafka_partitions)]
        counts = sum(reader.committed(*place) for place in where), sum(reader.bounds(*place)[1] for place in where)
        reader.close()
        return counts

    def wait_until_read(self, group, *subscribed):
        def caught_up():
            for topic in subscribed:
                committed, written = self.progress(group, topic)
                assert committed == written, f"{group} lags on {topic.name}"

        eventually(caught_up)

    def limit_message_bytes(self, topic, limit):
        """Has the real broker reject what is larger."""
        admin = AdminClient(client.config(self.settings))
        entry = ConfigEntry("max.message.bytes", str(limit), incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource("topic", topic.full_name(self.prefix), incremental_configs=[entry])
        admin.incremental_alter_configs([resource])[resource].result()

        def in_force():
            assert admin.describe_configs([resource])[resource].result()["max.message.bytes"].value == str(limit)

        eventually(in_force)
        time.sleep(0.3)  # the open log learns of it just after the broker's metadata does

    def close(self):
        for service in self._services:
            service.kill()
            print(f"--- {' '.join(service.process.args[3:])}\n{service.log}")
        if "kafka" in self._servers:
            admin = AdminClient(client.config(self.settings))
            names = [topic.full_name(self.prefix) for topic in topics.ALL]
            for deleted in admin.delete_topics(names, request_timeout=3).values():
                with suppress(KafkaException):
                    deleted.result()
        if url := self._servers.get("elasticsearch"):
            for index in httpx.get(f"{url}/{self.prefix}-*/_alias").json():
                httpx.delete(f"{url}/{index}")
